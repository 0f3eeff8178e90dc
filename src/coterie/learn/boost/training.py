"""Train a model: agree on roles, then boost at the label holder and help at each partner."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from coterie.arrays import Floats, Ints
from coterie.crypto.aes import derive_key
from coterie.crypto.product import MAX_COLUMNS
from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.binning import Candidates
from coterie.learn.boost.grower import Partner, grow
from coterie.learn.boost.model import OWN, BoostManifest, Forest, Part, Target
from coterie.learn.boost.objectives import OBJECTIVES
from coterie.learn.boost.sealed import SealedHost, SealedPartner, Win
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.splits import Splits
from coterie.learn.join import require_aligned
from coterie.net.links import Links
from coterie.progress import track


class _Role(BaseModel):
    has_label: bool
    nonce: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


def train(links: Links, table: Table, settings: BoostSettings) -> Part:
    links.agree({"step": "boost", **settings.model_dump()})
    label_holder, model_id = _roles(links, table)
    require_aligned(links, table)
    own = Candidates.of(table, settings.max_bin)
    manifest = partial(
        BoostManifest,
        model_id=model_id,
        party=links.name,
        parties=links.parties,
        label_holder=label_holder,
        settings=settings,
        columns=own.splits.columns,
    )
    if links.name == label_holder:
        target, y = read_target(table, settings)
        partners = [SealedPartner(channel, len(table)) for channel in links.channels.values()]
        splits, forest = boost(target, y, own, partners, settings)
        return Part(manifest(target=target), splits, forest)

    if len(own.matrix) > MAX_COLUMNS:
        raise CoterieError(
            f"These columns make {len(own.matrix):,} candidate splits, and the limit is "
            f"{MAX_COLUMNS:,}. Lower max_bin, or drop columns."
        )
    host = SealedHost(links.channels[label_holder], own.matrix)
    trees = track(range(settings.n_estimators), "growing trees")
    wins = [host.help_grow(settings.max_depth) for _ in trees]
    return Part(manifest(target=None), *tally(wins, own, settings))


def boost(
    target: Target, y: Floats, own: Candidates, partners: Sequence[Partner], settings: BoostSettings
) -> tuple[Splits, Forest]:
    """The label holder's loop. It logs the loss in `target.history`."""
    objective, trees = OBJECTIVES[target.objective], []
    margin = np.full(len(y), target.start)
    losses = target.history.setdefault(f"train {objective.metric}", [])
    for _ in track(range(settings.n_estimators), "growing trees"):
        tree, values = grow(*objective.derivatives(y, margin), own.matrix, partners, settings)
        trees.append(tree)
        margin += values
        losses.append(objective.loss(y, margin))
    forest = Forest.of(trees)
    ours = forest.owner == OWN  # these number candidates so far; keep only the ones in use
    renumbered = np.where(ours, np.cumsum(ours) - 1, forest.split)
    return own.splits.take(forest.split[ours]), replace(forest, split=renumbered)


def tally(wins: list[list[Win]], own: Candidates, settings: BoostSettings) -> tuple[Splits, Ints]:
    """A partner's splits, and how many it has at each tree and depth."""
    counts = np.zeros((len(wins), settings.max_depth), np.int64)
    for tree, won in enumerate(wins):
        np.add.at(counts[tree], [win.depth for win in won], 1)
    chosen = np.array([win.candidate for won in wins for win in won], np.int64)
    return own.splits.take(chosen), counts


def read_target(table: Table, settings: BoostSettings) -> tuple[Target, Floats]:
    labels.require_labels(table)
    classes, name = labels.classes(table), table.schema.label
    two_valued = classes is not None and len(classes) == 2
    single = classes is not None and len(classes) == 1
    objective = settings.objective or ("binary:logistic" if two_valued else "reg:squarederror")
    if single:
        raise CoterieError(
            f"The label {name!r} has the same value in all {len(table):,} training rows, so there "
            "is nothing to learn. Check the column, and the rows that the join kept."
        )
    if objective == "reg:squarederror":
        classes, y = None, labels.values(table)
    elif classes is not None and two_valued:
        y = labels.class_indices(table, classes).astype(np.float64)
    else:
        found = "many" if classes is None else f"{len(classes)}: {', '.join(classes[:5])}"
        raise CoterieError(
            f"binary:logistic needs a label with two values, but {name!r} has {found}. "
            "Mend the column, or choose another objective."
        )
    start = OBJECTIVES[objective].start(y)
    return Target(objective=objective, classes=classes, start=start, history={}), y


def _roles(links: Links, table: Table) -> tuple[str, str]:
    """The label holder, and a fresh id for the model."""
    ours = _Role(has_label=table.schema.label is not None, nonce=secrets.token_hex(16))
    roles = links.announce("role", ours, _Role)
    holders = [party for party, role in roles.items() if role.has_label]
    if len(holders) != 1:
        found = f"{' and '.join(holders)} do" if holders else "none does"
        raise CoterieError(
            f"Exactly one party must name a label to train on, but {found}. "
            "Set `label` in the table of that party alone."
        )
    return holders[0], derive_key("model", *(r.nonce.encode() for r in roles.values())).hex()
