"""What a user can set. Names and meanings are XGBoost's."""

from typing import Literal

from pydantic import Field

from coterie.settings import Settings

ObjectiveName = Literal["binary:logistic", "reg:squarederror"]
MAX_DEPTH = 16


class BoostSettings(Settings):
    objective: ObjectiveName | None = None  # by default, logistic for a two-valued label
    n_estimators: int = Field(100, ge=1, le=100_000)
    max_depth: int = Field(5, ge=1, le=MAX_DEPTH)
    max_bin: int = Field(32, ge=2, le=256)
    learning_rate: float = Field(0.1, gt=0, le=1)
    reg_lambda: float = Field(1.0, gt=0)
    min_child_weight: float = Field(1.0, ge=0)
    gamma: float = Field(0.0, ge=0)
    seed: int = 0
