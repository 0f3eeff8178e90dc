"""Train a model: agree on roles, then boost at the label holder and help at each partner."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost.boosting import boost
from coterie.learn.boost.features import Features, constraints, held_constraints
from coterie.learn.boost.model import BoostManifest, Part, tally
from coterie.learn.boost.sealed import SealedHost, SealedPartner
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.task import Task
from coterie.learn.join import require_aligned
from coterie.learn.models import begin_training, checkpoints_for, prepared_like
from coterie.net.links import Links, in_parallel


def train(
    links: Links, table: Table, settings: BoostSettings, validation: Table | None = None
) -> Part:
    links.agree(terms(table, settings, validation))
    require_early_stopping_rows(settings, validation)
    _require_constrained_columns(links, table, settings)
    identity = begin_training(links, table)
    if validation is not None:
        require_aligned(links, validation)
        validation = prepared_like(table, validation)
    task = Task.of(table, validation, settings) if links.name == identity["label_holder"] else None
    checkpoints = checkpoints_for(links, settings, table, validation)
    own = Features(links.name, table, validation, settings)
    manifest = partial(
        BoostManifest, **identity, settings=settings.seen_by(links.name), columns=own.splits.columns
    )
    if task is None:
        own.require_few_candidates()
        wins = SealedHost(links.channels[identity["label_holder"]], own, settings).help(checkpoints)
        return Part(manifest(target=None), *tally(wins, own.splits, settings.max_depth))

    # The model without partners is trained on the side, since we often wait for them.
    with ThreadPoolExecutor(1) as pool:
        alone = pool.submit(boost, task, own, [], settings, history=False)
        meet = partial(
            SealedPartner, rows=len(table), outputs=len(task.target.start), done=checkpoints.done
        )
        partners = in_parallel(meet, list(links.channels.values()))
        splits, forest, history = boost(task, own, partners, settings, checkpoints)
    for partner in partners:
        partner.keep(len(forest.root))
    target = task.target.model_copy(update={"history": history})
    return Part(manifest(target=target), splits, forest, alone.result()[:2])


def check(party: str, table: Table, settings: BoostSettings, validation: Table | None) -> None:
    """Raise what `train` would about this party's own tables."""
    require_early_stopping_rows(settings, validation)
    constraints(party, table, settings)
    if validation is not None:
        validation = prepared_like(table, validation)
    if table.schema.label is not None:
        Task.of(table, validation, settings)


def terms(table: Table, settings: BoostSettings, validation: Table | None) -> dict[str, object]:
    given = {"layout": table.schema.layout, "validation": validation is not None}
    return {"step": "boost", **given, **settings.terms()}


def require_early_stopping_rows(settings: BoostSettings, validation: Table | None) -> None:
    if settings.early_stopping_rounds and validation is None:
        raise CoterieError(
            "early_stopping_rounds needs rows to measure on. Name a `validation` table."
        )


def _require_constrained_columns(links: Links, table: Table, settings: BoostSettings) -> None:
    """A column that is named for all parties must be someone's, so each says which it has."""
    settings.require_parties(links.parties)
    if not (named := settings.seen_by(None).monotone_constraints):
        return
    held = links.announce("constraints", held_constraints(table, settings), list[str])
    for name in named:
        if not any(name in names for names in held.values()):
            raise CoterieError(
                f"monotone_constraints: no party has a column {name!r}. Check its spelling."
            )
