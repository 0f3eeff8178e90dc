"""Score rows with a sealed model.

The label holder walks its trees, and fetches each partner's direction for a row by `crypto.lookup`.
Semi-honest. It learns which way each row goes at the splits on that row's own path. A partner
learns only how many rows there are: sizes depend on that and on how many nodes it owns.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import polars as pl

from coterie.arrays import Array, Flags, Floats, Ints, spans
from coterie.crypto import lookup
from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.model import LEAF, OWN, Forest, Part, Target
from coterie.learn.boost.objectives import OBJECTIVES
from coterie.learn.boost.splits import Splits
from coterie.learn.join import require_aligned
from coterie.learn.scores import Scores
from coterie.net.links import Links
from coterie.progress import track

_LANES = 1 << 16  # pairs of a tree and a row that are walked at once


class Directions(Protocol):
    def open_bits(self, wanted: Array, width: int) -> Flags: ...


def score(links: Links, table: Table, part: Part) -> Scores | None:
    """Scores at the label holder, and None at a partner."""
    links.agree({"step": "predict"})
    _require_one_model(links, part)
    values = part.splits.read(table)
    require_aligned(links, table)
    if not isinstance(part.held, Forest):
        owner = lookup.Owner(links.channels[part.manifest.label_holder])
        for directions in offers(part.splits, part.held, values):
            owner.open_bits(directions)
        return None
    assert part.manifest.target is not None
    partners = [lookup.Asker(links.channels[name]) for name in part.partners]
    margin = margins(part.manifest.target.start, part.splits, part.held, values, partners)
    return _scores(part.manifest.target, table, margin)


def margins(
    start: float, splits: Splits, forest: Forest, values: Floats, partners: Sequence[Directions]
) -> Floats:
    margin = np.full(values.shape[1], start)
    for trees, rows in _batches(len(forest.root), len(margin)):
        x, wins = values[:, rows], forest.wins[trees].max(axis=0)
        node = np.repeat(forest.root[trees], x.shape[1])
        for depth in range(forest.wins.shape[2]):
            owner, split = forest.owner[node], forest.split[node]
            left, ours = owner == LEAF, np.flatnonzero(owner == OWN)
            tested = x[splits.feature[split[ours]], ours % x.shape[1]]
            left[ours] = splits.go_left(split[ours], tested)
            for place, partner in enumerate(partners):
                wanted = np.where(owner == OWN + 1 + place, split, lookup.NOTHING)
                left |= partner.open_bits(wanted, int(wins[place, depth]))
            node = forest.left[node] + ~left
        for leaves in forest.value[node].reshape(-1, x.shape[1]):
            margin[rows] += leaves  # tree by tree, so that batching never changes a score
    return margin


def offers(splits: Splits, wins: Ints, values: Floats) -> Iterator[Flags]:
    """A partner's directions for every row at all of its splits, in the order of `margins`."""
    firsts = (np.cumsum(wins) - wins.ravel()).reshape(wins.shape)
    for trees, rows in _batches(len(wins), values.shape[1]):
        for counts, first in zip(wins[trees].T, firsts[trees].T, strict=True):
            slot, tree = np.nonzero(np.arange(counts.max())[:, None] < counts)
            which = first[tree] + slot
            table = np.zeros((counts.max(), len(counts), rows.stop - rows.start), np.bool_)
            table[slot, tree] = splits.go_left(which[:, None], values[splits.feature[which], rows])
            yield table.reshape(len(table), table.shape[1] * table.shape[2])


def _batches(trees: int, rows: int) -> Iterator[tuple[slice, slice]]:
    batches = [
        (some_trees, some_rows)
        for some_rows in spans(rows, _LANES)
        for some_trees in spans(trees, max(_LANES // rows, 1))
    ]
    return track(batches, "scoring")


def _require_one_model(links: Links, part: Part) -> None:
    manifest = part.manifest
    if (manifest.party, manifest.parties) != (links.name, links.parties):
        raise CoterieError(
            f"This is {manifest.party}'s part of a model of {', '.join(manifest.parties)}, but you "
            f"are {links.name} among {', '.join(links.parties)}. Load your own part, and keep the "
            "party names that the model was trained with."
        )
    ids = links.announce("model", manifest.model_id, str)
    if others := [party for party, model_id in ids.items() if model_id != manifest.model_id]:
        raise CoterieError(
            f"{' and '.join(others)} loaded part of a different model. All parts must come from "
            f"one training run; this one has model_id {manifest.model_id} in its manifest.json."
        )


def _scores(target: Target, table: Table, margin: Floats) -> Scores:
    label = truth = None
    if table.schema.label is not None:
        label = table.frame[table.schema.label]
        if target.classes is None:
            truth = labels.values(table)
        else:
            indices = labels.class_indices(table, target.classes)
            truth = np.where(indices < 0, np.nan, indices)
    prediction = OBJECTIVES[target.objective].predict(margin)
    ids = pl.DataFrame([table.frame[name] for name in table.schema.ids])
    return Scores(ids, target.objective, target.classes, prediction, label, truth)
