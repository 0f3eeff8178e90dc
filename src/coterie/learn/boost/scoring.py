"""Score rows with a sealed model.

The label holder walks its trees, and fetches each partner's direction for a row by `crypto.lookup`.
Semi-honest. It learns which way each row goes at the splits on that row's own path. A partner
learns only how many rows there are: sizes depend on that and on how many nodes it owns.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from coterie.arrays import Floats
from coterie.crypto import lookup
from coterie.data.table import Table
from coterie.learn.boost.model import Forest, Part, Target
from coterie.learn.boost.settings import objective_of
from coterie.learn.boost.walk import Walker, offers, walk
from coterie.learn.models import Inputs, begin_scoring
from coterie.learn.outcomes import as_scores, scoring_offsets
from coterie.learn.scores import Scores, side_by_side
from coterie.net.links import Links


class Session:
    def __init__(self, links: Links, part: Part) -> None:
        self._part, manifest = part, part.manifest
        if isinstance(part.held, Forest):
            self._walker = Walker(part.splits, part.held)
            self._partners = [lookup.Asker(links.channels[name]) for name in manifest.partners]
        else:
            self._owner = lookup.Owner(links.channels[manifest.label_holder])

    def warm_up(self) -> None:
        if not self._part.manifest.target:
            self._owner.open_bits(np.zeros((1, 1), np.bool_))
            return
        for partner in self._partners:
            partner.open_bits(np.array([lookup.NOTHING]), 1)

    def predict(self, inputs: Inputs, credit: Floats | None = None) -> Floats | None:
        part, target = self._part, self._part.manifest.target
        if not isinstance(forest := part.held, Forest):
            for directions in offers(part.splits, forest, inputs.values):
                self._owner.open_bits(directions)
            return None
        assert target
        margin = np.array(target.start)[:, None] + inputs.offset
        self._walker.walk(inputs.values, self._partners, margin, credit)
        if len(inputs) == 1:  # NumPy would add up a lone row's classes in another order
            margin = np.tile(margin, 2)
        return objective_of(target.objective, part.manifest.settings).predict(margin)[: len(inputs)]


def read(table: Table, part: Part) -> Inputs:
    """`table` has been through the model's rules."""
    values = part.splits.read(table)
    if (target := part.manifest.target) is None:
        return Inputs(values, np.zeros(len(table)))
    power = objective_of(target.objective, part.manifest.settings).power
    return Inputs(values, scoring_offsets(table, target.has_offset, power))


def score(links: Links, table: Table, part: Part, contributions: bool = False) -> Scores | None:
    """Scores at the label holder, and None at a partner."""
    manifest, target = part.manifest, part.manifest.target
    table = begin_scoring(links, manifest, table)
    inputs, credit = read(table, part), None
    sources = [column.name for column in manifest.columns] + manifest.partners
    if target and contributions:
        credit = np.zeros((len(target.start), len(sources), len(table)))
    if (prediction := Session(links, part).predict(inputs, credit)) is None:
        return None

    forest = part.held
    assert target and isinstance(forest, Forest)
    objective, offset = objective_of(target.objective, manifest.settings), inputs.offset
    del inputs  # the model alone reads its own
    alone = np.array(target.start)[:, None] + offset
    if part.alone:
        walk(*part.alone, part.alone[0].read(table), [], alone)
    return replace(
        as_scores(table, target.objective, target.classes, objective.power, prediction),
        alone=objective.predict(alone) if part.alone else None,
        contributions=None if credit is None else _named(target, forest, sources, credit, offset),
    )


def check(table: Table, part: Part) -> None:
    """Raise what `score` would about this party's own table."""
    table = part.manifest.prepared(table)
    inputs = read(table, part)
    if part.alone:
        part.alone[0].read(table)
    if target := part.manifest.target:
        power = objective_of(target.objective, part.manifest.settings).power
        as_scores(table, target.objective, target.classes, power, inputs.offset)


def _named(
    target: Target, forest: Forest, sources: list[str], credit: Floats, offset: Floats
) -> pl.DataFrame:
    baselines = target.start + forest.value[forest.root].reshape(-1, len(credit)).sum(axis=0)
    columns = []
    for output, (baseline, parts) in enumerate(zip(baselines, credit, strict=True)):
        prefix = f"{target.classes[output]}: " if target.classes and len(credit) > 1 else ""
        named = [("baseline", np.full(len(offset), baseline)), *zip(sources, parts, strict=True)]
        named += [("offset", offset)] if target.has_offset else []
        columns += [pl.Series(prefix + name, values) for name, values in named]
    return side_by_side(columns)
