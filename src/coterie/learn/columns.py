"""A raw column as a model knows it: numbers, or text with a fixed list of categories."""

import numpy as np
import polars as pl
from pydantic import BaseModel

from coterie.arrays import Floats
from coterie.data.table import Table

MAX_CATEGORIES = 254  # with "missing" and "any other", a byte


class Column(BaseModel):
    name: str
    categories: list[str] | None  # commonest first; None for numbers

    @classmethod
    def of(cls, table: Table, name: str) -> "Column":
        if table.schema.features[name] == "number":
            return cls(name=name, categories=None)
        counts = table.texts(name).drop_nulls().alias("value").value_counts()
        # A value that occurs once only names its row.
        ranked = counts.filter(pl.col("count") > 1).sort("count", "value", descending=[True, False])
        return cls(name=name, categories=ranked["value"].head(MAX_CATEGORIES).to_list())

    def values(self, table: Table) -> Floats:
        """Numbers, or places in `categories` (its length for any other text). NaN is missing."""
        if self.categories is None:
            return table.numbers(self.name)
        texts = table.texts(self.name)
        places = texts.cast(pl.Enum(self.categories), strict=False).to_physical()
        known = places.cast(pl.Float64).fill_null(len(self.categories)).to_numpy()
        return np.where(texts.is_null().to_numpy(), np.nan, known)
