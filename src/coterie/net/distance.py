"""Whether a link is slow to answer, so that a protocol can trade work for fewer waits."""

import time

import numpy as np

from coterie.net.channel import Channel

_FAR = 0.008  # seconds for a round trip
_TRIPS = 6  # a busy machine can delay some


def is_far(channel: Channel) -> bool:
    """Both ends call this, and get the same answer."""
    quickest = np.inf
    for _ in range(_TRIPS):
        began = time.perf_counter()
        for _ in range(2):  # each exchange waits for one way
            channel.exchange("ping", np.zeros(1, np.uint8))
        quickest = min(quickest, time.perf_counter() - began)
    ours = quickest > _FAR
    return bool(channel.exchange("ping", np.array([ours], np.uint8))[0] and ours)
