"""A table's labels, weights and offsets as the numbers that a learner fits."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from coterie.arrays import Flags, Floats
from coterie.data import labels
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.scores import Scores


@dataclass(frozen=True)
class Outcomes:
    y: Floats  # a class's index, or a value
    weight: Floats
    offset: Floats

    @classmethod
    def of(cls, table: Table, classes: list[str] | None, power: float | None) -> "Outcomes":
        """`power` is that of the variance, for a log link; else None."""
        labels.require_labels(table)
        y, weight, offset = _truth(table, classes), labels.weights(table), offsets(table, power)
        weight = np.ones(len(y)) if weight is None else weight
        if power is not None:
            _refuse(table, y < 0, "is negative", "Counts and amounts cannot be")
            _refuse(
                table, (y == 0) & (power == 2), "is 0", "Gamma needs amounts above 0; try Tweedie"
            )
        # A row with no exposure can only have the outcome 0, so it says nothing.
        idle = np.isneginf(offset)
        _refuse(table, idle & (y > 0), "is above 0 with no exposure", "That cannot happen")
        return cls(y, np.where(idle, 0, weight), np.where(idle, 0, offset))

    def require_variety(self, table: Table, classes: list[str] | None) -> None:
        counted = self.y[self.weight > 0]
        if not len(counted) or counted.min() == counted.max():
            raise CoterieError(
                f"The label {table.schema.label!r} has the same value in all {len(counted):,} "
                "rows, so there is nothing to learn. Check the column, and the rows that are left."
            )
        if classes and len(unseen := np.setdiff1d(np.arange(len(classes)), counted)):
            raise CoterieError(
                f"All rows of class {classes[int(unseen[0])]!r} have weight 0. Remove those rows."
            )

    @staticmethod
    def require_offset(table: Table, expected: bool) -> None:
        if (labels.offsets(table) is not None) != expected:
            raise CoterieError(
                f"The model is trained {'with' if expected else 'without'} an `offset` or "
                f"`exposure`, but this table names {'none' if expected else 'one'}. "
                "Give both tables the same settings."
            )


def offsets(table: Table, power: float | None) -> Floats:
    if table.schema.exposure is not None and power is None:
        raise CoterieError(
            "`exposure` needs a model with a log link: Poisson, Gamma or Tweedie. "
            "Choose one of those, or name the column as `weight` or `offset`."
        )
    found = labels.offsets(table)
    return np.zeros(len(table)) if found is None else found


def scoring_offsets(table: Table, expected: bool, power: float | None) -> Floats:
    Outcomes.require_offset(table, expected)
    return offsets(table, power)


def as_scores(
    table: Table, objective: str, classes: list[str] | None, power: float | None, prediction: Floats
) -> Scores:
    label = None if table.schema.label is None else table.frame[table.schema.label]
    return Scores(
        pl.DataFrame([table.frame[name] for name in table.schema.ids]),
        objective,
        classes,
        prediction,
        label,
        truth=None if label is None else _truth(table, classes),
        weight=labels.weights(table),
        power=power,
    )


def _truth(table: Table, classes: list[str] | None) -> Floats:
    if classes is None:
        return labels.values(table)
    indices = labels.class_indices(table, classes)
    return np.where(indices < 0, np.nan, indices)


def _refuse(table: Table, wrong: Flags, problem: str, why: str) -> None:
    if wrong.any():
        raise CoterieError(
            f"The label {table.schema.label!r} {problem} in {wrong.sum():,} rows, first at "
            f"{table.place(int(wrong.argmax()))}. {why}. Correct or remove those rows."
        )
