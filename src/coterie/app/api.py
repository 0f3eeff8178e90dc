"""Each step of a job as one call.

Inside `coterie.connect`, give a call your own table, and every party makes the same call. To
simulate, give it a dict of every party's table: each party then runs in a process of its own.
There, `DEALER` in place of a table adds a dealer, and is passed on in any tables returned.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from coterie.app.party import current_links, serve, with_dealer
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn import join
from coterie.learn import split as splitting
from coterie.learn.scores import Scores

if TYPE_CHECKING:
    from coterie.learn.correlation import Correlation
    from coterie.learn.metrics import Evaluation


class Role(Enum):
    DEALER = "dealer"


DEALER = Role.DEALER
T = TypeVar("T")
Entry = TypeVar("Entry", bound=Table | Role)
Simulated = Mapping[str, Table | Role]
Tables = Table | Simulated


def at_each_party(work: Callable[..., T], tables: Tables, **own: Mapping[str, Any]) -> dict[str, T]:
    """Call work(links, table) for the parties that this process speaks for: its own, or all
    simulated ones with data. Each keyword maps parties to an argument that only that party gets."""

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
    from coterie.app.simulation import simulate

    held = data_tables(tables)
    if len(tables) < 2:
        raise CoterieError("A simulation needs at least two parties. Give a table for each.")
    if len(tables) - len(held) > 1 or len(held) < 2:
        raise CoterieError(
            "Give coterie.DEALER for one party only, beside two or more with tables."
        )
    dealer = next(iter(tables.keys() - held.keys()), None)
    tasks = {name: partial(_served, task(name, table), dealer) for name, table in held.items()}
    results = simulate({**tasks, dealer: serve} if dealer else tasks)  # type: ignore[dict-item]
    return {name: results[name] for name in held}


def data_tables(tables: Simulated) -> dict[str, Table]:
    """A simulation's tables by party, without any dealer."""
    if not isinstance(tables, Mapping) or not all(
        isinstance(entry, Table | Role) for entry in tables.values()
    ):
        raise CoterieError(
            "Give a coterie.Table, such as Table(frame, id='phone', label='default'), or to "
            "simulate, a dict with one for each party."
        )
    return {name: table for name, table in tables.items() if isinstance(table, Table)}


def shaped_like(tables: Tables, results: Mapping[str, Table]) -> Any:
    """New tables in the form of the old: a party's own, or a dict that keeps any dealer."""
    return next(iter(results.values())) if isinstance(tables, Table) else {**tables, **results}


@overload
def psi(tables: Table) -> Table: ...
@overload
def psi(tables: Mapping[str, Entry]) -> dict[str, Entry]: ...
def psi(tables: Tables) -> Any:
    """The rows whose ids all parties hold, in the same order everywhere."""
    return shaped_like(tables, at_each_party(join.join, tables))


@overload
def split(tables: Table, test: float = ..., seed: int = ...) -> tuple[Table, Table]: ...
@overload
def split(
    tables: Mapping[str, Entry], test: float = ..., seed: int = ...
) -> tuple[dict[str, Entry], dict[str, Entry]]: ...
def split(tables: Tables, test: float = 0.2, seed: int = 0) -> tuple[Any, Any]:
    """Training rows and test rows; `test` is the share of the latter."""
    settings = splitting.SplitSettings.parse({"test": test, "seed": seed}, "split")
    pairs = at_each_party(partial(splitting.split, settings=settings), tables)
    train, held_out = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    return shaped_like(tables, train), shaped_like(tables, held_out)


@overload
def correlation(tables: Table, vif: bool = ...) -> "Correlation": ...
@overload
def correlation(tables: Simulated, vif: bool = ...) -> dict[str, "Correlation"]: ...
def correlation(tables: Tables, vif: bool = True) -> Any:
    """How own terms correlate with every party's, and their variance inflation factors."""
    from coterie.learn.correlation import CorrelationSettings, correlate

    settings = CorrelationSettings.parse({"vif": vif}, "correlation")
    found = at_each_party(partial(correlate, settings=settings), tables)
    return found.popitem()[1] if isinstance(tables, Table) else found


def evaluate(scores: Scores | None) -> "Evaluation | None":
    """How well scores fit their labels. A partner has no scores, and gets None."""
    if scores is None:
        return None
    from coterie.learn.metrics import evaluate_scores

    return evaluate_scores(scores)


def _linked(work: Callable[..., T], table: Table, **arguments: Any) -> T:
    return work(current_links(), table, **arguments)


def _served(task: Callable[[], T], dealer: str | None) -> T:
    with with_dealer(dealer):
        return task()
