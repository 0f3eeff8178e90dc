"""Bytes and processor time of the private product alone, for full trees of depth 5.

python benchmarks/product_cost.py ROWS FEATURES TREES [--ray]
"""

import resource
import sys
import time
from contextlib import nullcontext
from functools import partial

import numpy as np

import coterie
from coterie.app.party import current_links
from coterie.app.simulation import simulate
from coterie.crypto import product
from coterie.crypto.indicators import Indicators
from coterie.learn.boost.choosing import Widths

CUTS, LEVELS = 31, (1, 2, 4, 8, 16)


def party(is_guest, rows, features, trees, on_ray):
    (channel,) = current_links().channels.values()
    rng, bits = np.random.default_rng(0), Widths.for_rows(rows).total
    if is_guest:
        words, node = rng.integers(0, 2**bits, rows), rng.integers(0, max(LEVELS), rows)
    else:
        feature, last = np.divmod(np.arange(features * CUTS), CUTS)
        codes = rng.integers(0, CUTS + 1, (features, rows), np.uint8)

    def mark():
        return np.array([time.perf_counter(), time.process_time(), channel.bytes_sent / 1e6])

    with coterie.on_ray() if on_ray else nullcontext():
        channel.exchange("nonce", np.zeros(1))
        start = mark()
        if is_guest:
            side = product.Guest(channel, rows, features * CUTS, bits)
            level = partial(side.node_shares, words=words, node=node)
        else:
            level = product.Host(channel, Indicators(codes, feature, 0 * last, last), bits).shares
        ready = mark()
        for count in LEVELS * trees:
            level(count)
            channel.exchange("nonce", np.zeros(1))  # as the circuit would, hold the guest back
        costs = "{:.3f} s, {:.3f} CPU s, {:.1f} MB sent"
        once, each = costs.format(*ready - start), costs.format(*(mark() - ready) / trees)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return f"once {once}; a tree {each}; peak {peak} MB"


if __name__ == "__main__":
    shape = *map(int, sys.argv[1:4]), "--ray" in sys.argv
    work = {name: partial(party, name == "guest", *shape) for name in ("guest", "host")}
    for name, report in simulate(work).items():
        print(f"{name}: {report}")
