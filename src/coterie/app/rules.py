"""The steps that fit rules, and the one that replays them, each as one call.

They take tables as the calls in `api` do. A party's own settings are given as they are inside
`coterie.connect`, and as a dict by party when simulating. Each fitting call returns the new table
and the `Rules` that `apply` replays; when simulating, a dict of each.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from typing import Any, Self

from pydantic import Field

from coterie.app.api import Simulated, Tables, at_each_party, data_tables, shaped_like
from coterie.data.table import Table
from coterie.errors import CoterieError, suggestion
from coterie.learn import woe as evidence
from coterie.learn.join import require_vertical
from coterie.learn.rules import recipes, replay_for_scoring
from coterie.learn.rules.rows import ClassShares, Filter, FilterSettings, Sample, SampleSettings
from coterie.learn.rules.saved import Rules
from coterie.learn.rules.sheet import Names
from coterie.net.links import Links
from coterie.settings import Settings

Fitted = tuple[Any, Any]  # a table and its rules, or a dict of each by party
RuleList = Sequence[Mapping[str, Any]]
Saved = Rules | str | PathLike[str]


class RuleSettings(Settings):
    rules: list[dict[str, Any]] = Field(default_factory=list)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        parsed = super().parse(values, where)
        recipes.parse(parsed.rules, where)
        return parsed


class Condition(Settings):
    where: str | None = None


class Chosen(Settings):
    columns: Names | None = None


def prepare(tables: Tables, rules: RuleList | Mapping[str, RuleList]) -> Fitted:
    """Fit and apply column rules in order, such as {"rule": "fill", "method": "median"}.

    It sends nothing, so it needs no connection.
    """
    own = _own(tables, "prepare", RuleSettings, rules=rules)
    if not isinstance(tables, Table):
        return _unzip(tables, {p: prepare(t, own[p].rules) for p, t in data_tables(tables).items()})
    require_vertical(tables)  # or each site would fit other rules
    table = recipes.prepare(tables, recipes.parse(own.rules, "prepare"))
    return table, Rules(columns=table.rules)


def filter(
    tables: Tables, where: str | Mapping[str, str] | None = None, *, by_label: bool = False
) -> Fitted:
    """Keep the rows that meet every party's own SQL condition."""
    settings = FilterSettings.parse({"by_label": by_label}, "filter")
    own = _own(tables, "filter", Condition, where=where)
    return _together(partial(_filter, settings=settings), tables, own)


def sample(tables: Tables, shares: Mapping[Any, Any] | None = None, **settings: Any) -> Fitted:
    """Keep a `share` of the rows, or a number of `rows`. With `by_label`, the label holder may
    give `shares` by class."""
    parsed = SampleSettings.parse(settings, "sample")
    own = _own(tables, "sample", ClassShares, shares=shares)
    return _together(partial(_sample, settings=parsed), tables, own)


def woe(
    tables: Tables,
    columns: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    **settings: Any,
) -> Fitted:
    """Measure columns against the label, and select or encode them (see `WoeSettings`).

    The rules also hold the findings: `iv`, `partner_iv` and `woe_table()`.
    """
    parsed = evidence.WoeSettings.parse(settings, "woe")
    own = _own(tables, "woe", Chosen, columns=columns)
    return _together(partial(_woe, settings=parsed), tables, own)


def apply(rules: Saved | Mapping[str, Saved], tables: Tables) -> Any:
    """Replay fitted rules, or those saved in a folder, on other rows. When simulating, `{party}`
    in a folder's name stands for each party's. Only a filter or sample needs a connection."""
    if isinstance(tables, Table):
        own = _load(rules)
        if own.rows is None:
            return replay_for_scoring(tables, own.columns)
        return _together(_apply, tables, own)[0]
    held = data_tables(tables)
    if isinstance(rules, str | PathLike):
        rules = {party: fspath(rules).replace("{party}", party) for party in held}
    if not isinstance(rules, Mapping) or not held.keys() <= rules.keys():
        raise CoterieError(f"Give apply a dict with the rules of each of {', '.join(held)}.")
    loaded = {party: _load(rules[party]) for party in held}
    if all(own.rows is None for own in loaded.values()):
        return shaped_like(tables, {party: apply(loaded[party], held[party]) for party in held})
    return _together(_apply, tables, loaded)[0]


def _filter(links: Links, table: Table, own: Condition, settings: FilterSettings) -> Fitted:
    rule = Filter.fit(table, own.where, settings)
    return _apply(links, table, Rules(columns=table.rules, rows=rule))


def _sample(links: Links, table: Table, own: ClassShares, settings: SampleSettings) -> Fitted:
    rule = Sample(**dict(settings), shares=own.shares)
    return _apply(links, table, Rules(columns=table.rules, rows=rule))


def _woe(links: Links, table: Table, own: Chosen, settings: evidence.WoeSettings) -> Fitted:
    return evidence.woe(links, table, settings, own.columns)


def _apply(links: Links, table: Table, own: Rules) -> Fitted:
    if own.rows is None:
        raise CoterieError("The parties' rules come from different steps. Give all the same one's.")
    return own.rows.run(links, replay_for_scoring(table, own.columns)), own


def _load(rules: object) -> Rules:
    if isinstance(rules, str | PathLike):
        return Rules.load(rules)
    if not isinstance(rules, Rules):
        raise CoterieError("Give apply the rules that a step returned, or their folder, first.")
    return rules


def _own(tables: Tables, call: str, kind: type[Settings], **setting: Any) -> Any:
    """One setting of a party's own, parsed; when simulating, a dict of every party's."""
    ((key, value),) = setting.items()

    def parse(given: Any, where: str) -> Settings:
        return kind.parse({} if given is None else {key: given}, where)

    if isinstance(tables, Table):
        return parse(value, call)
    tables = data_tables(tables)
    by_party = value if isinstance(value, Mapping) else dict.fromkeys(tables, value)
    for party in by_party.keys() - tables.keys():
        raise CoterieError(
            f"{call}: `{key}` goes by party here, and there is no party {party!r}. "
            + suggestion(str(party), tables)
        )
    return {party: parse(by_party.get(party), f"{call}.{party}") for party in tables}


def _together(work: Callable[..., Fitted], tables: Tables, own: Any) -> Fitted:
    if isinstance(tables, Table):
        return next(iter(at_each_party(partial(work, own=own), tables).values()))
    return _unzip(tables, at_each_party(work, tables, own=own))


def _unzip(before: Simulated, pairs: Mapping[str, Fitted]) -> Fitted:
    tables, rules = ({party: pair[side] for party, pair in pairs.items()} for side in (0, 1))
    return shaped_like(before, tables), rules
