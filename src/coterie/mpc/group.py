"""The parties that hold shares of the same values."""

from collections.abc import Mapping

import numpy as np

from coterie.arrays import Array
from coterie.net.channel import Channel


class Group:
    def __init__(self, channels: Mapping[str, Channel], first: bool) -> None:
        """Exactly one party is `first`: it holds the public constants."""
        self.channels, self.first = dict(sorted(channels.items())), first

    def public(self, values: Array) -> Array:
        return values if self.first else np.zeros_like(values)

    def combine(self, tag: str, share: Array, how: np.ufunc, values: int | None = None) -> Array:
        """Every party learns all shares, combined. It is an opening unless they are masked.

        All take their peers in name order, so that no cycle of waiting can form.
        """
        total = share
        for channel in self.channels.values():
            theirs = channel.exchange(tag, share, values=values)
            total = how(theirs, total, out=theirs)
        return total
