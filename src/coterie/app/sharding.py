"""A party's own choice to work beyond one machine."""

from contextlib import AbstractContextManager
from importlib.util import find_spec

from coterie.errors import CoterieError


def on_ray(address: str | None = None) -> AbstractContextManager[None]:
    """Inside this block, this party's encryption and sums by bin run on its own Ray cluster.

    Without `address`, that is the Ray already in use, or a new one on this machine. Other parties
    are not told, and the model is the same.
    """
    require_ray()
    from coterie.interop.cluster import sharded

    return sharded(address)


def require_ray() -> None:
    if not find_spec("ray"):
        raise CoterieError('Ray is not installed. Install the extra: pip install "coterie[ray]".')
