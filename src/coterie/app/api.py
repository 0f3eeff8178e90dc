"""Each step of a job as one call.

Inside `coterie.connect`, give a call your own table, and every party makes the same call. To
simulate, give it a dict of every party's table: each party then runs in a process of its own.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from coterie.app.party import current_links
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn import join
from coterie.learn import split as splitting
from coterie.learn.scores import Scores

if TYPE_CHECKING:
    from coterie.learn.metrics import Evaluation

T = TypeVar("T")
Tables = Table | Mapping[str, Table]


def at_each_party(work: Callable[..., T], tables: Tables, **own: Mapping[str, Any]) -> dict[str, T]:
    """Call work(links, table) for the parties that this process speaks for: its own, or all
    simulated ones. Each keyword maps parties to an argument that only that party gets."""

    def task(name: str, table: Table) -> Callable[[], T]:
        for what, values in own.items():
            if name not in values:
                raise CoterieError(
                    f"There is a {what} for {' and '.join(values)} here, but none for {name}. Load "
                    "the right one, and keep the party names that it was made with."
                )
        return partial(_linked, work, table, **{what: values[name] for what, values in own.items()})

    if isinstance(tables, Table):
        name = current_links().name
        return {name: task(name, tables)()}
    if not isinstance(tables, Mapping) or not all(isinstance(t, Table) for t in tables.values()):
        raise CoterieError(
            "Give a coterie.Table, such as Table(frame, id='phone', label='default'), or to "
            "simulate, a dict with one for each party."
        )
    from coterie.app.simulation import simulate

    return simulate({name: task(name, table) for name, table in tables.items()})


@overload
def psi(tables: Table) -> Table: ...
@overload
def psi(tables: Mapping[str, Table]) -> dict[str, Table]: ...
def psi(tables: Tables) -> Tables:
    """The rows whose ids all parties hold, in the same order everywhere."""
    return _shaped_like(tables, at_each_party(join.join, tables))


@overload
def split(tables: Table, test: float = ..., seed: int = ...) -> tuple[Table, Table]: ...
@overload
def split(
    tables: Mapping[str, Table], test: float = ..., seed: int = ...
) -> tuple[dict[str, Table], dict[str, Table]]: ...
def split(tables: Tables, test: float = 0.2, seed: int = 0) -> tuple[Any, Any]:
    """Training rows and test rows; `test` is the share of the latter."""
    settings = splitting.SplitSettings.parse({"test": test, "seed": seed}, "split")
    pairs = at_each_party(partial(splitting.split, settings=settings), tables)
    train, held_out = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    return _shaped_like(tables, train), _shaped_like(tables, held_out)


def evaluate(scores: Scores | None) -> "Evaluation | None":
    """How well scores fit their labels. A partner has no scores, and gets None."""
    if scores is None:
        return None
    from coterie.learn.metrics import evaluate_scores

    return evaluate_scores(scores)


def _linked(work: Callable[..., T], table: Table, **arguments: Any) -> T:
    return work(current_links(), table, **arguments)


def _shaped_like(tables: Tables, results: dict[str, T]) -> T | dict[str, T]:
    return next(iter(results.values())) if isinstance(tables, Table) else results
