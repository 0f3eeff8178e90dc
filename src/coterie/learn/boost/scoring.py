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
from coterie.learn.boost.walk import offers, walk
from coterie.learn.models import begin_scoring
from coterie.learn.outcomes import Outcomes, as_scores, offsets
from coterie.learn.scores import Scores, side_by_side
from coterie.net.links import Links


def score(links: Links, table: Table, part: Part, contributions: bool = False) -> Scores | None:
    """Scores at the label holder, and None at a partner."""
    manifest, target = part.manifest, part.manifest.target
    table = begin_scoring(links, manifest, table)
    values = part.splits.read(table)
    if not isinstance(forest := part.held, Forest):
        owner = lookup.Owner(links.channels[manifest.label_holder])
        for directions in offers(part.splits, forest, values):
            owner.open_bits(directions)
        return None

    assert target
    objective = objective_of(target.objective, manifest.settings)
    Outcomes.require_offset(table, target.has_offset)
    offset = offsets(table, objective.power)
    margin = np.array(target.start)[:, None] + offset
    alone = margin.copy()
    sources = [column.name for column in manifest.columns] + manifest.partners
    credit = np.zeros((len(margin), len(sources), len(table))) if contributions else None
    partners = [lookup.Asker(links.channels[name]) for name in manifest.partners]
    walk(part.splits, forest, values, partners, margin, credit)
    if part.alone:
        walk(*part.alone, part.alone[0].read(table), [], alone)

    prediction = objective.predict(margin)
    return replace(
        as_scores(table, target.objective, target.classes, objective.power, prediction),
        alone=objective.predict(alone) if part.alone else None,
        contributions=None if credit is None else _named(target, forest, sources, credit, offset),
    )


def check(table: Table, part: Part) -> None:
    """Raise what `score` would about this party's own table."""
    table = part.manifest.prepared(table)
    part.splits.read(table)
    if part.alone:
        part.alone[0].read(table)
    if target := part.manifest.target:
        power = objective_of(target.objective, part.manifest.settings).power
        Outcomes.require_offset(table, target.has_offset)
        as_scores(table, target.objective, target.classes, power, offsets(table, power))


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
