"""How training is divided, and when the workers meet."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from coterie.settings import Settings


class Options(Settings):
    workers: int = Field(ge=1)
    sync: Literal["bsp", "asp", "sbp"]
    backups: int | None = Field(ge=0)
    every: Literal["batch", "epoch"] | int
    combine: Literal["gradients", "sum", "models"]
    partition: Literal["contiguous", "round_robin", "random", "overlap"]
    batch_size: int = Field(ge=1)
    epochs: int = Field(ge=1)
    seed: int = Field(ge=0)
    patience: int | None = Field(ge=1)
    on: Literal["local", "ray"]

    @property
    def quorum(self) -> int:
        """The pushes that end a synchronous round."""
        if self.sync != "sbp":
            return self.workers
        return self.workers - (1 if self.backups is None else self.backups)

    @field_validator("every", mode="before")
    @classmethod
    def _known_period(cls, every: Any) -> Any:
        if every in ("batch", "epoch") or (hasattr(every, "__index__") and every >= 1):
            return every
        raise ValueError('give "batch", "epoch" or a number of batches, 1 or more')

    @model_validator(mode="after")
    def _possible_backups(self) -> Self:
        if self.backups and self.sync != "sbp":
            raise ValueError('backup workers need sync="sbp"')
        if self.quorum < 1:
            raise ValueError("every worker would be a backup; give more workers or fewer backups")
        return self
