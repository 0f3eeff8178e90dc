"""A model's answers for some rows, as the label holder gets them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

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


def stacked(by_site: Mapping[str, Scores]) -> Scores:
    """Sites' scores, one site after another, with its name before the ids."""
    parts = list(by_site.values())
    named = [
        side_by_side([pl.repeat(site, len(part.ids), eager=True).alias("site"), *part.ids])
        for site, part in by_site.items()
    ]
    joined: dict[str, object] = {"ids": pl.concat(named, how="diagonal")}
    if any(part.weight is not None for part in parts):
        parts = [replace(p, weight=np.ones(len(p.ids))) if p.weight is None else p for p in parts]
    for field in "prediction", "truth", "weight", "contributions", "label":
        values = [getattr(part, field) for part in parts]
        if any(value is None for value in values):
            joined[field] = None
        elif field == "label":
            frames = [label.to_frame(values[0].name) for label in values]
            joined[field] = pl.concat(frames, how="vertical_relaxed").to_series()
        else:
            joined[field] = (pl.concat if field == "contributions" else np.concatenate)(values)
    return replace(parts[0], **joined)  # type: ignore[arg-type]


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
