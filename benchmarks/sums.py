"""Time the secure sum beside Flower's SecAgg+, and the DAM codec beside NVFlare's."""

import os
import timeit
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path
from statistics import median

import numpy as np
from harness import Figure, Options, apart

SITES = 5


def seconds(work, repeat: int) -> float:
    return median(timeit.repeat(work, number=1, repeat=repeat))


def secure_sum(size: int, sites: int = SITES) -> tuple[float, float]:
    """As the peer is timed: every site in turn in one process, with no network."""
    from coterie.crypto.secure_sum import Masks

    arrays = [
        np.random.default_rng(site).standard_normal(size, np.float32) for site in range(sites)
    ]

    def round_():
        keys = {pair: os.urandom(16) for pair in combinations(range(sites), 2)}
        exponent = int(np.frexp(max(max(a.max(), -a.min()) for a in arrays))[1])
        total = np.zeros(size, np.uint64)
        for site, array in enumerate(arrays):
            own = {str(sum(pair) - site): key for pair, key in keys.items() if site in pair}
            masks = Masks(str(site), own)
            total += masks.hide(array, exponent)
        return masks.decode(total, exponent)

    return seconds(round_, 3), float(np.abs(round_() - np.sum(arrays, 0, np.float64)).max())


def measure_sum(options: Options, _: Path) -> Iterator[Figure]:
    size = min(10_000_000, options.max_rows)
    found = options.peer("flower", "--clients", SITES, "--params", size)
    ((ours, error),) = apart(partial(secure_sum, size))
    peers = {"Flower": found["round_s_serial"]} if found else {}
    yield Figure("", "python", "round", ours, peers, {"largest_error": error})


def measure_dam(options: Options, _: Path) -> Iterator[Figure]:
    from coterie.interop.dam.codec import Message, decode, encode

    found = options.peer("nvflare", "--nodes", 16, "--repeats", 3)
    values = np.random.default_rng(0).normal(0, 100, found["values"] if found else 200_000)
    request = encode(Message(5, [values]))
    work = {
        "decode": lambda: decode(request).entries[0].copy(),
        "encode": lambda: encode(Message(6, [values]), Message(6, [np.zeros_like(values)])),
    }
    for step, task in work.items():
        peers = {"NVFlare": found["ms"][f"client_dam_{step}"] / 1e3} if found else {}
        yield Figure(step, "python", "buffer", seconds(task, 21), peers, {"values": len(values)})


BENCHMARKS = {"secure-sum": measure_sum, "dam": measure_dam}
