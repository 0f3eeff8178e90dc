"""Train shared trees: agree on the task, then every party runs the same loop on its shares.

Semi-honest. All are told the loss, and what `sums` and `contest` open. Message sizes depend on the
settings, the loss and the numbers of rows and candidates, and on nothing else.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from coterie.arrays import Floats
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.boosting import boost
from coterie.learn.boost.features import Features
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.shared.contest import MAX_PARTIES, NOT_OURS, Contest
from coterie.learn.boost.shared.grower import Grower
from coterie.learn.boost.shared.model import Part, SharedManifest, SharedTarget, Trees
from coterie.learn.boost.shared.sums import LeftSums, open_counts
from coterie.learn.boost.shared.units import MARGIN_BITS, SUM_BITS, Inputs
from coterie.learn.boost.shared.walk import sum_of_leaves
from coterie.learn.boost.task import Task
from coterie.learn.boost.training import terms
from coterie.learn.models import begin_training, checkpoints_for
from coterie.mpc import functions
from coterie.mpc.engines import engine_for
from coterie.mpc.fixed import BITS, Shared, clip, stack
from coterie.net.links import Links
from coterie.progress import track
from coterie.store.checkpoints import Checkpoints

MAX_DEPTH = 12  # trees are full, so each level doubles the work
_LOGISTIC, _SQUARED = "binary:logistic", "reg:squarederror"
_FLATTEST = 2.0**-14  # added to p(1 - p), so that G / H stays in range
_SURE = 16  # a logistic margin beyond which fixed point sees no change


def train(links: Links, table: Table, settings: BoostSettings) -> Part:
    links.agree(terms(table, settings, None))
    _require_supported(settings)
    if len(links.parties) > MAX_PARTIES:
        raise CoterieError(f"Shared trees take at most {MAX_PARTIES} parties. Leave some out.")
    identity = begin_training(links, table)
    task = _task(table, settings) if links.name == identity["label_holder"] else None
    own = Features(links.name, table, None, settings)
    own.require_few_candidates()
    inputs = Inputs.of(task, settings) if task else Inputs.zeros(len(table))
    logistic, checkpoints = _open_loss(links, task), checkpoints_for(links, settings, table)

    with ThreadPoolExecutor(1) as pool:
        alone = pool.submit(boost, task, own, [], settings) if task else None
        trees = _boost(links, own, own.splits.read(table), inputs, logistic, settings, checkpoints)
    target = SharedTarget(**task.target.model_dump(), scale=inputs.scale) if task else None
    manifest = SharedManifest(
        **identity, settings=settings.seen_by(links.name), columns=own.splits.columns, target=target
    )
    return Part(manifest, trees, alone.result()[:2] if alone else None)


def check(party: str, table: Table, settings: BoostSettings) -> None:
    """Raise what `train` would about this party's own table."""
    _require_supported(settings.seen_by(party))
    if table.schema.label is not None:
        _task(table, settings)


def _boost(
    links: Links,
    own: Features,
    values: Floats,
    inputs: Inputs,
    logistic: bool,
    settings: BoostSettings,
    checkpoints: Checkpoints,
) -> Trees:
    counts = open_counts(links, own.matrix)
    if not any(counts.values()):
        raise CoterieError(
            "No party has a column with two different values, so there is nothing to split on. "
            "Check each table's `columns`."
        )
    engine = engine_for(links)
    contest = Contest(engine, links.name, counts, inputs)
    grower = Grower(own.matrix, LeftSums(links, own.matrix, counts), contest, settings)
    y, margin = engine.private(inputs.y, MARGIN_BITS), engine.private(inputs.margin, MARGIN_BITS)
    chosen = np.zeros((settings.n_estimators, 2**settings.max_depth - 1), np.int64)
    leaves = np.zeros((len(chosen), 2**settings.max_depth), np.uint64)
    if saved := checkpoints.saved:
        chosen[:], leaves[:] = saved["chosen"], saved["leaves"]
        margin = Shared(engine, saved["margin"], margin.bits)

    def trees(which: slice) -> Trees:
        owned = chosen[which] != NOT_OURS
        return Trees(own.splits.take(chosen[which][owned]), owned, leaves[which])

    for tree in track(range(checkpoints.done, len(chosen)), "growing trees"):
        if tree:
            margin += sum_of_leaves(engine, trees(slice(tree - 1, tree)), values)
        weight = engine.private(inputs.weight * own.sampled_rows(tree), SUM_BITS)
        derivatives = (_logistic if logistic else _squared)(y, margin, weight)
        chosen[tree], steps = grower.grow(derivatives, own.permitted(tree)[0])
        leaves[tree] = steps.words
        checkpoints.after(
            tree + 1, partial(dict, chosen=chosen, leaves=leaves, margin=margin.words)
        )
    return trees(slice(None))


def _logistic(y: Shared, margin: Shared, weight: Shared) -> Shared:
    p = functions.sigmoid(clip(margin.rescale(BITS), -_SURE, _SURE))
    return stack([p - y, p * (1 - p) + _FLATTEST]).exactly_times(weight).rescale(SUM_BITS)


def _squared(y: Shared, margin: Shared, weight: Shared) -> Shared:
    return stack([(margin - y).exactly_times(weight).rescale(SUM_BITS), weight])


def _open_loss(links: Links, task: Task | None) -> bool:
    """Every party learns whether the loss is logistic."""
    ours = task is not None and task.target.objective == _LOGISTIC
    return any(links.announce("logistic", ours, bool).values())


def _task(table: Table, settings: BoostSettings) -> Task:
    task = Task.of(table, None, settings)
    _require_supported(settings.model_copy(update={"objective": task.target.objective}))
    return task


def _require_supported(settings: BoostSettings) -> None:
    if settings.objective not in (None, _LOGISTIC, _SQUARED):
        raise CoterieError(
            f"Shared trees fit {_LOGISTIC} and {_SQUARED}, not {settings.objective}. "
            "Name one of those as the `objective`, or set shared = false."
        )
    for name in ("monotone_constraints", "early_stopping_rounds", "eval_metric", "max_delta_step"):
        if getattr(settings, name):
            raise CoterieError(
                f"Shared trees do not support {name}. Leave it out, or set shared = false."
            )
    if settings.max_depth > MAX_DEPTH:
        raise CoterieError(
            f"Shared trees are always full, so max_depth can be at most {MAX_DEPTH}. Lower it."
        )
