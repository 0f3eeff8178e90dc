"""Train on a horizontal table: agree on bins, then every site runs the label holder's loop.

Semi-honest. Besides what `sites` and `levels` open, all learn for each column whether it has gaps
or rare text, the sums behind the starting value, and under early stopping, whether each round
improved the measure over all sites. A site's own measures stay with it.
"""

import hashlib
from functools import partial

import numpy as np

from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.binning import MAX_BINS, Bins
from coterie.learn.boost.boosting import boost
from coterie.learn.boost.features import Features, constraints, held_constraints
from coterie.learn.boost.horizontal.levels import open_root
from coterie.learn.boost.model import BoostManifest, Part
from coterie.learn.boost.settings import BoostSettings, objective_of
from coterie.learn.boost.task import Task
from coterie.learn.boost.training import require_early_stopping_rows, terms
from coterie.learn.models import checkpoints_for, prepared_like
from coterie.learn.outcomes import Outcomes
from coterie.learn.sites.edges import open_edges
from coterie.learn.sites.meeting import Meeting, meet, require_crowd
from coterie.net.links import Links


class _SiteBins(Bins):
    @property
    def gap_range(self) -> tuple[int, int, float, float]:
        """Unlisted text goes where missing values go, as it must in XGBoost."""
        if (categories := self.column.categories) is None:
            return super().gap_range
        return 1, len(categories), 0, len(categories) - 1


def train(
    links: Links, table: Table, settings: BoostSettings, validation: Table | None = None
) -> Part:
    links.agree(terms(table, settings, validation))
    check(links.name, table, settings, validation)
    validation = None if validation is None else prepared_like(table, validation)
    checkpoints = checkpoints_for(links, settings, table, validation)
    sites = meet(links, table)
    table = sites.table
    task = Task.of(table, validation, settings, sites)
    own = Features(links.name, table, validation, settings, _open_bins(sites, table, settings))
    own.require_few_candidates()
    widen = partial(open_root, sites=sites)
    splits, forest, history = boost(task, own, [], settings, checkpoints, widen)
    shape = np.concatenate([forest.owner, splits.feature, splits.high]).tobytes()
    links.agree({"the trees' digest": hashlib.sha256(shape).hexdigest()})
    target = task.target.model_copy(update={"history": history})
    manifest = BoostManifest(
        **sites.identity, settings=settings, columns=sites.columns, target=target
    )
    return Part(manifest, splits, forest)


def check(party: str, table: Table, settings: BoostSettings, validation: Table | None) -> None:
    """Raise what `train` would about this site's own tables, which may well lack a class."""
    require_early_stopping_rows(settings, validation)
    if settings.shared:
        raise CoterieError(
            "Every site gets the whole model of a horizontal table, so it cannot be shared. "
            "Leave out `shared`."
        )
    if stray := sorted(settings.monotone_constraints.keys() - held_constraints(table, settings)):
        raise CoterieError(
            f"monotone_constraints: there is no column {stray[0]!r}. On a horizontal table, name "
            "the columns themselves, which all sites share."
        )
    constraints(party, table, settings)
    require_crowd(table)
    for rows in table, *([] if validation is None else [prepared_like(table, validation)]):
        labels.require_labels(rows)
        labels.weights(rows)
        Outcomes.require_offset(rows, labels.offsets(table) is not None)
        if settings.objective and settings.objective.startswith(("reg", "count")):
            Outcomes.of(rows, None, objective_of(settings.objective, settings).power)


def _open_bins(sites: Meeting, table: Table, settings: BoostSettings) -> list[Bins]:
    numbers = (table.numbers(c.name) for c in sites.columns if c.categories is None)
    edges = iter(open_edges(sites.pool, numbers, min(settings.max_bin, MAX_BINS), sites.rows))
    own = np.zeros(len(sites.columns), np.bool_)
    for index, column in enumerate(sites.columns):
        values = column.values(table)
        listed = ~np.isnan(values) if column.categories is None else values < len(column.categories)
        own[index] = not listed.all()
    return [
        _SiteBins(column, next(edges), gaps, 0)
        if column.categories is None
        else _SiteBins(column, np.zeros(0), gaps, len(column.categories) + gaps)
        for column, gaps in zip(sites.columns, sites.pool.open_any(own).tolist(), strict=True)
    ]
