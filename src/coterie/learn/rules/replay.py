"""Put new rows through the column rules that other rows went through."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from coterie.data.schema import find_column
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.rules import sql
from coterie.learn.rules.fitted import AnyRule, Derive, Drop, Rule, Select
from coterie.learn.rules.sheet import Sheet

Stored = Mapping[str, Any]  # a fitted rule as JSON


def validate(rules: Iterable[Stored]) -> tuple[dict[str, Any], ...]:
    """Rules that were read from a file, once they are seen to be whole and safe to run."""
    parsed = _parse(rules)
    for rule in parsed:
        if isinstance(rule, Derive):
            sql.columns_in(rule.sql)
    return stored(parsed)


def stored(rules: Iterable[Rule]) -> tuple[dict[str, Any], ...]:
    return tuple(rule.model_dump(mode="json", exclude_none=True) for rule in rules)


def replay_for_scoring(table: Table, rules: Sequence[Stored]) -> Table:
    """`table` after those of `rules` that it has not had yet. It keeps every row."""
    done = len(table.rules)
    if list(table.rules) != list(rules[:done]):
        raise CoterieError(
            "This table has been through other rules than the training rows had. Give the raw "
            "rows, or replay the fitted rules with `apply` rather than fitting them again."
        )
    if done == len(rules):
        return table
    pending = _parse(rules[done:])
    needed, inputs = _needed(pending)
    sheet = Sheet(_with_columns(table, inputs))
    for rule in needed:
        rule.apply(sheet)
    return sheet.finish(map(dict, rules[done:]))


def text_columns(rules: Iterable[Stored], afterwards: Iterable[str] = ()) -> set[str]:
    """The raw columns that were categories, given those that are so after the rules."""
    text = set(afterwards)
    for rule in reversed(_parse(rules)):
        text.difference_update(rule.writes(), rule.reads())
        text.update(name for name, kind in rule.reads().items() if kind == "text")
    return text


def raw_columns(rules: Iterable[Stored], afterwards: Iterable[str]) -> set[str]:
    """The raw columns that a table needs, to have the columns `afterwards` after the rules."""
    parsed = _parse(rules)
    written = {name for rule in parsed for name in rule.writes()}
    return _needed(parsed)[1] | (set(afterwards) - written)


def describe(rules: Iterable[Stored]) -> list[tuple[str, str, str]]:
    """For people: each rule's kind, its columns, and what it fitted."""
    return [rule.describe() for rule in _parse(rules)]


def _needed(rules: Sequence[Rule]) -> tuple[list[Rule], set[str]]:
    """The rules that bear on the result, and their inputs: a column dropped later may be absent."""
    live = {name for rule in rules for name in (*rule.reads(), *rule.writes())}
    live.update(name for rule in rules if isinstance(rule, Select) for name in rule.columns)
    needed = []
    for rule in reversed(rules):
        live = rule.kept(live)
        if not live.isdisjoint(rule.writes()):
            live.difference_update(rule.writes())
            live.update(rule.reads())
        elif rule.writes():
            read = set(rule.reads())
            rule = Drop(columns=list(read - rule.kept(read)))
        needed.append(rule)
    return needed[::-1], live


def _with_columns(table: Table, wanted: set[str]) -> Table:
    """`table` with its features spelled as the rules spell them."""
    names, features = table.schema.names, table.schema.features
    spelled = {}
    for name in sorted(wanted.difference(names)):
        try:
            found = find_column(name, [other for other in names if other not in wanted])
        except CoterieError as error:
            raise CoterieError(f"The rules need a column that is missing. {error}") from None
        if found in features:
            spelled[found] = name
    features = {spelled.get(name, name): kind for name, kind in features.items()}
    return Table.from_parts(
        table.frame.rename(spelled),
        table.schema.model_copy(update={"features": features}),
        {spelled.get(name, name): words for name, words in table.spellings.items()},
        table.rules,
    )


def _parse(rules: Iterable[Stored]) -> Sequence[Rule]:
    try:
        return _adapter().validate_python(list(rules))
    except ValidationError as error:
        first = error.errors()[0]
        raise CoterieError(
            f"Saved rule {int(first['loc'][0]) + 1} is damaged, or from a newer Coterie "
            f"({first['msg']}). Restore the file, or upgrade Coterie."
        ) from None


@cache
def _adapter() -> TypeAdapter[list[AnyRule]]:
    return TypeAdapter(list[AnyRule])
