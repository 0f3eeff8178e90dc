"""Points on a credit scale, from binary scores. The label holder computes them alone."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from coterie.arrays import Floats
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.metrics.common import ratio
from coterie.learn.scores import Scores, side_by_side
from coterie.settings import Settings

MOST_BANDS = 16  # give or take one
BASELINE, LIMITS = "baseline", "limits"


class ScorecardSettings(Settings):
    base_points: float = Field(default=600, ge=-1e9, le=1e9)
    base_odds: float = Field(default=50, gt=0)  # of the favoured class, at `base_points`
    pdo: float = Field(default=20, ge=1e-3, le=1e9)  # the points that double those odds
    favours: Literal["negative", "positive"] = "negative"  # the class that high points speak for
    min_points: float | None = None
    max_points: float | None = None

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        low, high = self.min_points, self.max_points
        if low is not None and high is not None and low >= high:
            raise ValueError("min_points must be below max_points")
        return self

    @property
    def slope(self) -> float:
        """Points for each unit of the positive class's log-odds."""
        return self.pdo / math.log(2) * (1 if self.favours == "positive" else -1)

    @property
    def at_even_odds(self) -> float:
        return self.base_points - self.pdo * math.log2(self.base_odds)


@dataclass(frozen=True)
class Scorecard:
    ids: pl.DataFrame
    points: Floats
    bands: pl.DataFrame  # the highest first
    parts: pl.DataFrame | None  # columns that add up to `points`

    def to_frame(self) -> pl.DataFrame:
        parts = [] if self.parts is None else self.parts.get_columns()
        named = (part.alias(f"points_{part.name}") for part in parts)
        return side_by_side([*self.ids, pl.Series("points", self.points), *named])


def disclosure(label_holder: bool) -> Disclosure:
    if label_holder:
        return Disclosure(hidden=("The points and their scale: you compute them alone.",))
    return Disclosure()


def make_scorecard(scores: Scores, settings: ScorecardSettings) -> Scorecard:
    if scores.classes is None or scores.prediction.ndim != 1:
        raise CoterieError(
            f"Points need the odds of two classes, but these scores are from {scores.objective}. "
            "Train a binary model, or leave out the scorecard."
        )
    free = settings.at_even_odds + settings.slope * _log_odds(scores)
    points = np.clip(free, settings.min_points, settings.max_points)
    parts = None
    if scores.contributions is not None:
        columns = [
            part * settings.slope + (settings.at_even_odds if part.name == BASELINE else 0)
            for part in scores.contributions
        ]
        if (settings.min_points, settings.max_points) != (None, None):
            columns.append(pl.Series(LIMITS, points - free))
        parts = side_by_side(columns)
    return Scorecard(scores.ids, points, _bands(points, scores, settings), parts)


def _log_odds(scores: Scores) -> Floats:
    from scipy.special import expit, logit

    if scores.contributions is None:
        least = np.finfo(np.float64).eps  # a probability that rounded to 0 or 1 still gets points
        return np.asarray(logit(scores.prediction.clip(least, 1 - least)))
    total = scores.contributions.sum_horizontal(ignore_nulls=False).to_numpy()
    adds_up = np.isfinite(total).all() and np.allclose(expit(total), scores.prediction, atol=1e-6)
    if BASELINE not in scores.contributions or not adds_up:
        raise CoterieError(
            "The contributions and their baseline do not add up to the scores. "
            "Score the rows again, and pass the result on unchanged."
        )
    return total


def _bands(points: Floats, scores: Scores, settings: ScorecardSettings) -> pl.DataFrame:
    """Even bands that start at the base points, a power of two of doublings wide."""
    doublings = max(np.ptp(points) / settings.pdo / MOST_BANDS, 1 / 4)
    width = settings.pdo * 2 ** math.ceil(math.log2(doublings))
    steps = np.floor((points - settings.base_points) / width + 1e-9).astype(np.int64)
    band = steps.max() - steps
    starts = settings.base_points + width * (steps.max() - np.arange(band.max() + 1.0))
    weight = np.ones(len(points)) if scores.weight is None else scores.weight

    def total(amount: Floats | float) -> Floats:
        return np.bincount(band, weight * amount).astype(np.float64)

    size = total(1)
    bands = {
        "from": starts,
        "below": starts + width,
        "rows": np.bincount(band),
        "share": ratio(size, size.sum()),
        "cumulative_share": ratio(size.cumsum(), size.sum()),
        "predicted_rate": ratio(total(scores.prediction), size),
    }
    if scores.truth is not None:
        positives, negatives = total(1.0 * (scores.truth == 1)), total(1.0 * (scores.truth == 0))
        bands |= {
            "actual_rate": ratio(positives, positives + negatives),
            "cumulative_rate": ratio(positives.cumsum(), (positives + negatives).cumsum()),
            "share_of_positives": ratio(positives, positives.sum()),
            "share_of_negatives": ratio(negatives, negatives.sum()),
        }
    return pl.DataFrame(bands)
