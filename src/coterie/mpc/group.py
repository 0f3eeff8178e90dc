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

    def combine(self, tag: str, share: Array, how: np.ufunc) -> Array:
        """Every party learns all shares, combined. Only for values under a fresh, uniform mask.

        All take their peers in name order, so that no cycle of waiting can form.
        """
        total = share
        for channel in self.channels.values():
            theirs = channel.exchange(tag, share)
            total = how(theirs, total, out=theirs)
        return total
