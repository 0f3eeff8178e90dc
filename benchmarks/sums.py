"""Time the secure sum beside Flower's SecAgg+, and the DAM codec beside NVFlare's."""

import argparse
import os
import timeit
from itertools import combinations
from pathlib import Path
from statistics import median

import numpy as np
from harness import require_private_network, run_peer

from coterie.crypto.secure_sum import Masks
from coterie.interop.dam.codec import Message, decode, encode


def seconds(work, repeat: int) -> float:
    return median(timeit.repeat(work, number=1, repeat=repeat))


def secure_sum(python: Path, sites: int = 5, size: int = 10_000_000) -> None:
    """As the peer is timed: every site in turn in one process, with no network."""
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

    theirs = run_peer(python, "flower_peer.py", "--clients", sites, "--params", size)
    ours, error = seconds(round_, 3), np.abs(round_() - np.sum(arrays, 0, np.float64)).max()
    ratio = theirs["round_s_serial"] / ours
    print(f"secure sum: Flower {theirs['round_s_serial']} s, Coterie {ours:.3f} s, {ratio:.1f}x")
    print(
        f"  largest error: Flower {theirs['max_abs_error']:.1e} (mean), Coterie {error:.1e} (sum)"
    )


def dam(python: Path) -> None:
    theirs = run_peer(python, "nvflare_peer.py", "--nodes", 16, "--repeats", 3)
    values = np.random.default_rng(0).normal(0, 100, theirs["values"])
    request = encode(Message(5, [values]))
    work = {
        "decode": lambda: decode(request).entries[0].copy(),
        "encode": lambda: encode(Message(6, [values]), Message(6, [np.zeros_like(values)])),
    }
    for step, task in work.items():
        ours, peer = 1e3 * seconds(task, 21), theirs["ms"][f"client_dam_{step}"]
        print(f"DAM {step}: NVFlare {peer} ms, Coterie {ours:.3f} ms, {peer / ours:.0f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flower-python", type=Path)
    parser.add_argument("--nvflare-python", type=Path)
    arguments = parser.parse_args()
    require_private_network()
    if arguments.flower_python:
        secure_sum(arguments.flower_python)
    if arguments.nvflare_python:
        dam(arguments.nvflare_python)
