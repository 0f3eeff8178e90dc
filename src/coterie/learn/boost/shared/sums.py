"""Sums of shared rows over the left side of every party's candidates.

Semi-honest. A party sums its own share over its own candidates in the clear, and every other
party's share by `crypto.product`. So no dense matrix of candidates exists anywhere, even with a
dealer. The one opening is each party's number of candidates.
"""

from itertools import permutations
from typing import Annotated

import numpy as np
from pydantic import Field

from coterie.arrays import Ints, Words, spans
from coterie.crypto import product
from coterie.crypto.indicators import Indicators
from coterie.crypto.vectors import LANES
from coterie.mpc.fixed import Shared
from coterie.mpc.matrix import blocks
from coterie.net.links import Links


def open_counts(links: Links, own: Indicators) -> dict[str, int]:
    count = Annotated[int, Field(ge=0, le=product.MAX_COLUMNS)]
    return links.announce("candidates", len(own), count)


class LeftSums:
    def __init__(self, links: Links, own: Indicators, counts: dict[str, int]) -> None:
        self._own, self._us = own, links.name
        self._blocks, self.candidates = blocks(counts), sum(counts.values())
        # All parties take the pairs in the same order, so that no cycle of waiting can form.
        self._sides: list[tuple[str, product.Host | product.Guest]] = []
        for owner, other in permutations(links.parties, 2):
            if counts[owner] and links.name == owner:
                self._sides.append((owner, product.Host(links.channels[other], own, 64)))
            elif counts[owner] and links.name == other:
                guest = product.Guest(links.channels[owner], own.rows, counts[owner], 64)
                self._sides.append((owner, guest))

    def of(self, rows: Shared) -> Shared:
        """(..., rows) to (..., candidates)."""
        vectors = rows.words.reshape(-1, self._own.rows).view(np.int64)
        sums = np.zeros((len(vectors), self.candidates), np.uint64)
        for owner, side in self._sides:
            sums[:, self._blocks[owner]] += (
                side.shares(len(vectors))
                if isinstance(side, product.Host)
                else side.shares(len(vectors), lambda which, part: vectors[which, part])
            )
        for which in spans(len(vectors), LANES):
            sums[which, self._blocks[self._us]] += self._in_the_clear(vectors[which])
        return Shared(rows.engine, sums.reshape(*rows.shape[:-1], -1), rows.bits)

    def _in_the_clear(self, vectors: Ints) -> Words:
        histogram = self._own.empty_histogram()
        self._own.add_rows(0, vectors, histogram)
        return self._own.range_sums(histogram).T[: len(vectors)].view(np.uint64)
