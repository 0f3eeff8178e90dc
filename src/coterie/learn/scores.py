"""A model's answers for some rows, as the label holder gets them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from coterie.arrays import Array, Floats


@dataclass(frozen=True)
class Scores:
    ids: pl.DataFrame
    objective: str
    classes: list[str] | None  # the positive one last
    prediction: Floats  # the probability of the positive class, or a value
    label: pl.Series | None  # as the table holds it
    truth: Floats | None  # the label as a class index or a value; NaN where unknown

    def to_frame(self) -> pl.DataFrame:
        frame = self.ids
        for column in (pl.Series("prediction", self.prediction), self.label):
            if column is not None:
                name = column.name
                while name in frame.columns:
                    name += "_"
                frame = frame.with_columns(column.alias(name))
        return frame

    def probabilities(self) -> Floats:
        """(rows, classes)."""
        return np.column_stack([1 - self.prediction, self.prediction])

    def decisions(self) -> Array:
        """The likeliest class of each row, or its value."""
        if self.classes is None:
            return self.prediction
        return np.asarray(class_values(self.classes)[self.probabilities().argmax(axis=1)])


def class_values(classes: list[str]) -> Array:
    """Classes as the label held them: whole numbers, booleans or text."""
    if set(classes) == {"false", "true"}:
        return np.array([name == "true" for name in classes])
    numbers = pl.Series(classes).cast(pl.Int64, strict=False)
    return np.array(classes) if numbers.has_nulls() else numbers.to_numpy()
