"""The steps that a party computes alone, each as one call.

They send nothing, so they need no connection. Like the other calls, they take your own table, or
a dict of every party's. A partner has no scores, and gets None for None.
"""

from collections.abc import Mapping
from typing import Any, overload

from coterie.app.api import Simulated, data_tables
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.scorecard import Scorecard, ScorecardSettings, make_scorecard
from coterie.learn.scores import Scores
from coterie.learn.stability import Stability, StabilitySettings, of_scores, of_tables
from coterie.learn.summary import Summary, summarise


@overload
def summary(tables: Table) -> Summary: ...
@overload
def summary(tables: Simulated) -> dict[str, Summary]: ...
def summary(tables: Any) -> Any:
    """Counts, moments, quantiles and the commonest categories of each column."""
    if isinstance(tables, Mapping):
        return {party: summary(table) for party, table in data_tables(tables).items()}
    if not isinstance(tables, Table):
        raise CoterieError("Give summary a coterie.Table, or a dict with one for each party.")
    return summarise(tables)


@overload
def stability(reference: Table, current: Table, **settings: Any) -> Stability: ...
@overload
def stability(
    reference: Simulated, current: Simulated, **settings: Any
) -> dict[str, Stability]: ...
@overload
def stability(
    reference: Scores | None, current: Scores | None, **settings: Any
) -> Stability | None: ...
def stability(reference: Any, current: Any, **settings: Any) -> Any:
    """The population stability index of each column, or of scores, in `bins` (10) quantiles."""
    parsed = StabilitySettings.parse(settings, "stability")
    match reference, current:
        case None, None:
            return None
        case Table(), Table():
            return of_tables(reference, current, parsed)
        case Scores(), Scores():
            return of_scores(reference, current, parsed)
        case {}, {} if reference.keys() == current.keys():
            held = data_tables(current).items()
            return {name: stability(reference[name], table, **settings) for name, table in held}
    raise CoterieError(
        "Give stability two of a kind: each a coterie.Table, a dict with one for each of the same "
        "parties, or the result of a model's `scores`."
    )


def scorecard(scores: Scores | None, **settings: Any) -> Scorecard | None:
    """Each row's points: `base_points` (600) at `base_odds` (50) to 1 against the positive class,
    and `pdo` (20) more each time those odds double. Also takes `favours`, `min_points` and
    `max_points`."""
    parsed = ScorecardSettings.parse(settings, "scorecard")
    if scores is None:
        return None
    if not isinstance(scores, Scores):
        raise CoterieError("Give scorecard the result of a model's `scores`, not of `predict`.")
    return make_scorecard(scores, parsed)
