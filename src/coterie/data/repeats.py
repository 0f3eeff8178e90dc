"""Make one row of those that share an id."""

from collections.abc import Mapping

import polars as pl

from coterie.data.schema import Combination


def kept_rows(ids: pl.DataFrame, duplicates: str) -> pl.Series:
    """The numbers of the rows that stay, in the file's order."""
    key = pl.struct(pl.all())
    stays = {"first": key.is_first_distinct(), "last": key.is_last_distinct()}
    return ids.select(stays.get(duplicates, key.is_unique()).arg_true()).to_series()


def combined(frame: pl.DataFrame, ids: list[str], ways: Mapping[str, Combination]) -> pl.DataFrame:
    """In each named column, every row gets the figure for all the rows with its id."""

    def figure(name: str, way: Combination) -> pl.Expr:
        cells = pl.col(name)
        if way == "count":
            return cells.count().cast(pl.Float64)
        # The sum of nothing but blanks is unknown, not 0.
        return pl.when(cells.count() > 0).then(getattr(cells, way)()).fill_nan(None)

    return frame.with_columns(figure(name, way).over(ids).alias(name) for name, way in ways.items())
