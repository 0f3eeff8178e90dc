"""What a user can set."""

from typing import Literal

from pydantic import Field

from coterie.settings import Settings

FamilyName = Literal["binomial", "gaussian", "poisson", "gamma", "tweedie"]


class GlmSettings(Settings):
    family: FamilyName | None = None  # by default, what the label's values suggest
    power: float = Field(1.5, gt=1, lt=2)  # of Tweedie's variance
    solver: Literal["irls", "sgd"] = "irls"
    max_iter: int | None = Field(None, ge=1, le=10_000)  # 50 iterations, or 10 epochs
    tol: float = Field(1e-7, ge=1e-10, le=1)
    alpha: float | None = Field(None, ge=0)  # by default tiny, whatever the label's unit
    batch_size: int = Field(1024, ge=1, le=16_384)
    learning_rate: float = Field(0.1, gt=0, le=100)
    coefficients: bool = False  # open to each party its own, with their standard errors
    seed: int = 0

    @property
    def iterations(self) -> int:
        return self.max_iter or (50 if self.solver == "irls" else 10)
