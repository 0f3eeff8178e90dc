"""What a user can set. Names and meanings are XGBoost's."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, Self

from pydantic import Field

from coterie.errors import CoterieError, suggestion
from coterie.learn.objectives import Logistic, MetricName, Objective, Softmax, SquaredError, Tweedie
from coterie.settings import Settings

ObjectiveName = Literal[
    "binary:logistic",
    "multi:softprob",
    "multi:softmax",
    "reg:squarederror",
    "count:poisson",
    "reg:gamma",
    "reg:tweedie",
]
Direction = Literal[-1, 0, 1]
MAX_DEPTH = 16


class BoostSettings(Settings):
    objective: ObjectiveName | None = None  # by default, what the label's values suggest
    n_estimators: int = Field(100, ge=1, le=100_000)
    max_depth: int = Field(5, ge=1, le=MAX_DEPTH)
    max_bin: int = Field(32, ge=2, le=256)
    learning_rate: float = Field(0.1, gt=0, le=1)
    reg_lambda: float = Field(1.0, gt=0)
    min_child_weight: float = Field(1.0, ge=0)
    gamma: float = Field(0.0, ge=0)
    max_delta_step: float | None = Field(None, ge=0)
    subsample: float = Field(1.0, gt=0, le=1)
    colsample_bytree: float = Field(1.0, gt=0, le=1)
    scale_pos_weight: float = Field(1.0, gt=0)
    tweedie_variance_power: float = Field(1.5, gt=1, lt=2)
    eval_metric: MetricName | None = None
    early_stopping_rounds: int | None = Field(None, ge=1)
    # By column, for whichever party has it; or by party and then column, which stays private.
    monotone_constraints: dict[str, Direction | dict[str, Direction]] = Field(default_factory=dict)
    shared: bool = False  # gradients, node membership and leaf weights are secret shares too
    seed: int = 0

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        if "reg_alpha" in values:  # its nearest spelling, reg_lambda, means something else
            raise CoterieError(f"{where}: there is no L1 penalty. Leave out reg_alpha.")
        return super().parse(values, where)

    def seen_by(self, party: str | None) -> Self:
        """Without any other party's private constraints."""
        kept = {
            key: value
            for key, value in self.monotone_constraints.items()
            if key == party or not isinstance(value, dict)
        }
        return self.model_copy(update={"monotone_constraints": kept})

    def require_parties(self, parties: Collection[str]) -> None:
        for name, value in self.monotone_constraints.items():
            if isinstance(value, dict) and name not in parties:
                advice = suggestion(name, parties)
                raise CoterieError(f"monotone_constraints: there is no party {name!r}. {advice}")

    def terms(self) -> dict[str, Any]:
        return self.seen_by(None).model_dump(mode="json")


def objective_of(name: ObjectiveName, settings: BoostSettings, classes: int = 0) -> Objective:
    powers = {"count:poisson": 1, "reg:gamma": 2, "reg:tweedie": settings.tweedie_variance_power}
    if name in powers:
        return Tweedie(powers[name])
    if name == "binary:logistic":
        return Logistic()
    return SquaredError() if name == "reg:squarederror" else Softmax(classes)
