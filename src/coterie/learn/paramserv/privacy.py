"""A sum of clipped pushes with Gaussian noise, and the privacy that such sums spend.

Source: the Gaussian mechanism, on whole sites' updates as in DP-FedAvg; dp-accounting does the
accounting. Semi-honest. Replacing all of one site's rows moves a sum by at most twice the clip.
Each site adds enough noise that the rest of it has the stated size for any one other site, which
knows its own part. Nothing is claimed from sampling. The analysis is for real numbers: the noise is
drawn in double precision, and each site rounds its noisy push to a fine grid.
"""

import math
from importlib.util import find_spec

import numpy as np
from scipy.special import ndtri

from coterie.arrays import Floats
from coterie.crypto.aes import Stream
from coterie.crypto.secure_sum import SecureSum
from coterie.errors import CoterieError

_GRID = 2.0**40  # steps up to the largest value that a site can give
_TAIL = 9  # no draw is further out, in standard deviations


def open_noisy_sum(
    sums: SecureSum, push: Floats, weight: float, clip: float, noise: float, sites: int
) -> Floats:
    """The scale comes from the options alone, as one from the data would give its size away."""
    if not math.isfinite(norm := float(np.linalg.norm(push))):
        raise CoterieError("A push is not finite. Lower the learning rate, or look at the rows.")
    values = push * (weight * clip / max(norm, clip))
    if noise:
        values += _normal(len(push)) * (noise * clip / math.sqrt(sites - 1))
    step = clip * (1 + _TAIL * noise) / _GRID
    return sums.open_total(np.rint(values / step).astype(np.int64)).astype(np.float64) * step


def require_accountant() -> None:
    if not find_spec("dp_accounting"):
        raise CoterieError(
            'noise needs an accountant. Install the extra: pip install "coterie[dp]".'
        )


def epsilon(noise: float, sums: int, delta: float) -> float:
    from dp_accounting import get_epsilon_gaussian

    # Gaussian mechanisms compose exactly into one, here for a sensitivity of two clips.
    return float(get_epsilon_gaussian(noise / 2 / math.sqrt(sums), delta))


def _normal(count: int) -> Floats:
    uniform = ((Stream.secret().words(count) >> np.uint64(12)) + 0.5) / 2.0**52
    return np.asarray(ndtri(uniform), np.float64)
