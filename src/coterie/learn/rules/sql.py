"""Polars SQL expressions that see one row at a time, and nothing else.

The text is vetted before Polars parses it, since parsing a subquery can already open a file. Only
plain tokens and listed functions pass, so no comment or exotic quoting can hide anything.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from coterie.data.schema import find_column
from coterie.errors import CoterieError, suggestion

MAX_LENGTH = 10_000

FUNCTIONS = """
    abs sign ceil ceiling floor round trunc sqrt cbrt exp ln log log2 log10 log1p pow power mod div
    pi sin cos tan asin acos atan atan2 radians degrees least greatest coalesce ifnull nullif if
    cast try_cast date_part lower upper initcap trim ltrim rtrim length char_length left right
    substr substring replace reverse concat concat_ws split_part strpos starts_with ends_with
    regexp_like
"""
_FUNCTIONS = FUNCTIONS.split()
_BEFORE_BRACKETS = {*_FUNCTIONS, "and", "or", "not", "in", "between", "like", "ilike", "from"}
_BEFORE_BRACKETS |= {"case", "when", "then", "else"}
_BEYOND_THE_ROW = re.compile(
    r"select|with|values|table|over|from|current_(date|time|timestamp)|localtime(stamp)?"
)
_TOKEN = re.compile(
    r"""(?:(?:'[^']*')+|(?:"[^"]*")+"""
    r"""|(?:[^\W\d]\w*+|(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?\d++)?+(?!\w))(?!['"]|&)"""
    r"|(?!--|/\*)[-+*/%<>=!|~(),:])\s*"
)


def columns_in(sql: str) -> list[str]:
    """The names that `sql` reads, as it spells them. Raises unless it is safe to evaluate."""
    return list(dict.fromkeys(_parse(sql).meta.root_names()))


def evaluate(sql: str, columns: Mapping[str, pl.Series], rows: int) -> pl.Series:
    named = {name: columns[find_column(name, list(columns))] for name in columns_in(sql)}
    frame = pl.DataFrame(named or {"row": pl.zeros(rows, eager=True)})
    if rows == 1:  # Polars divides a lone value in another way, which can differ in the last digit
        frame = pl.concat([frame, frame.clear(1)])
    with _explaining(sql):
        return frame.rechunk().with_columns(result=_parse(sql))["result"].head(rows)


def _parse(sql: str) -> pl.Expr:
    previous = ""
    for token in _tokens(sql):
        if _BEYOND_THE_ROW.fullmatch(token) and (previous, token) != ("distinct", "from"):
            raise CoterieError(
                f"{token.upper()} is not allowed in {sql!r}: an expression sees one row, and no "
                "other rows, files or clock. If that is a column's name, put it in double quotes."
            )
        if token == "(" and re.match(r"""[^\W\d]|["']""", previous):
            _require_function(previous, sql)
        previous = token
    with _explaining(sql):
        expression = pl.sql_expr(sql)
    if not expression.meta.eq(expression.meta.undo_aliases()):  # as in "debt income"
        raise CoterieError(f"{sql!r} ends in a stray name. Add the missing operator, or remove it.")
    return expression


def _require_function(name: str, sql: str) -> None:
    if name not in _BEFORE_BRACKETS:
        raise CoterieError(
            f"{name}() is not allowed in {sql!r}: only functions of a single row are. "
            f"{suggestion(name, _FUNCTIONS)}"
        )


def _tokens(sql: str) -> Iterator[str]:
    if len(sql) > MAX_LENGTH:
        raise CoterieError(f"An expression is over {MAX_LENGTH:,} characters long. Split it.")
    text, at = sql.strip(), 0
    while at < len(text):
        if not (token := _TOKEN.match(text, at)):
            raise CoterieError(
                f"Cannot read {sql!r} from {text[at : at + 20]!r} on. Put text in single quotes "
                "and unusual column names in double quotes, and leave out comments."
            )
        yield token[0].rstrip().lower()
        at = token.end()


@contextmanager
def _explaining(sql: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        problem = str(error).partition("\n")[0].rstrip(".")
        raise CoterieError(f"Cannot evaluate {sql!r}: {problem}. Correct the expression.") from None
