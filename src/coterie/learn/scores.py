"""A model's answers for some rows, as the label holder gets them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from coterie.arrays import Array, Floats


@dataclass(frozen=True)
class Scores:
    """`prediction` is a value, the positive class's probability, or for a multiclass objective
    every class's: (rows, classes)."""

    ids: pl.DataFrame
    objective: str
    classes: list[str] | None  # of two, the positive one last
    prediction: Floats
    label: pl.Series | None = None  # as the table holds it
    truth: Floats | None = None  # the label as a class index or a value; NaN where unknown
    weight: Floats | None = None
    power: float | None = None  # of the variance: 1 for Poisson, 2 for Gamma, between for Tweedie
    alone: Floats | None = None  # the prediction of the same model without any partner
    contributions: pl.DataFrame | None = None  # on the link scale; see `Boost.contributions`

    def to_frame(self) -> pl.DataFrame:
        columns = [pl.Series("prediction", self.prediction)]
        if self.classes and self.prediction.ndim == 2:
            columns = [pl.Series("prediction", self.classes).gather(self.prediction.argmax(axis=1))]
            named = zip(self.classes, self.prediction.T, strict=True)
            columns += [pl.Series(f"probability_{name}", column) for name, column in named]
        return side_by_side([*self.ids, *columns, *([] if self.label is None else [self.label])])

    def probabilities(self) -> Floats:
        """(rows, classes)."""
        if self.prediction.ndim == 2:
            return self.prediction
        return np.column_stack([1 - self.prediction, self.prediction])

    def decisions(self) -> Array:
        """The likeliest class of each row, or its value."""
        if self.classes is None:
            return self.prediction
        return np.asarray(class_values(self.classes)[self.probabilities().argmax(axis=1)])


def side_by_side(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """A frame in which a name that is taken already gets trailing underscores."""
    named: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        while name in named:
            name += "_"
        named[name] = column
    return pl.DataFrame(named)


def class_values(classes: list[str]) -> Array:
    """Classes as the label held them: whole numbers, booleans or text."""
    if set(classes) == {"false", "true"}:
        return np.array([name == "true" for name in classes])
    numbers = pl.Series(classes).cast(pl.Int64, strict=False)
    return np.array(classes) if numbers.has_nulls() else numbers.to_numpy()
