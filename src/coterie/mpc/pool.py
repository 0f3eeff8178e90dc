"""Answer questions about sums over all sites, opening no more than the number of sites calls for.

Semi-honest. Among three or more sites a question opens the sum behind it, by `crypto.secure_sum`;
`open_any` opens only whether any site, and any other than oneself, has a flag.
Between two, a sum would give away the other's input. Their inputs already are additive shares of
it, so `open_at_least` and `open_any` compute on those shares and open only the answer.
"""

import numpy as np

from coterie.arrays import Flags, Floats, Ints
from coterie.crypto.secure_sum import SecureSum
from coterie.mpc.engines import engine_for
from coterie.mpc.fixed import Shared
from coterie.net.links import Links

COARSE = 16


class Pool(SecureSum):
    """All sites make the same calls, with the same shapes. A site alone is the plain twin."""

    def __init__(self, links: Links) -> None:
        super().__init__(links)
        self.engine = engine_for(links) if len(links.parties) == 2 else None

    def open_at_least(self, counts: Ints, limit: Ints | int, bound: int) -> Flags:
        """Whether each sum reaches its public limit, from which it is at most `bound` away."""
        if self.engine is None:
            return np.asarray(self.open_total(counts) >= limit)
        excess = Shared(self.engine, counts.astype(np.int64).view(np.uint64), 0) - limit
        reached = excess.at_least(0, within=bound.bit_length())[0]
        return self.engine.gates.open_to_all(f"{self._subject}flags", reached)

    def open_positive(self, value: float) -> bool:
        """Whether the sum is above 0. The largest value's size opens too, as in `open_sizes`."""
        (exponent,) = self.open_sizes(np.array([abs(value)]))
        units = np.rint(np.ldexp([value], 48 - exponent)).astype(np.int64)
        with self.about("gain"):
            return bool(self.open_at_least(units, 1, bound=1 << 50)[0])

    def open_sizes(self, sizes: Floats) -> Ints:
        """Exponents of 2 that bound every site's `sizes`, and by no more than `COARSE` times."""
        return self.open_exponents(sizes, COARSE.bit_length() - 1)

    def open_any(self, flags: Flags) -> Flags:
        if self.engine is None:
            return super().open_any(flags)
        return self.open_at_least(flags.astype(np.int64), 1, bound=1)
