"""How training is divided, and when the workers meet."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from coterie.settings import Settings

ACROSS_PARTIES = ("scheme", "balance", "weighting", "secure", "clip", "noise", "delta", "min_sites")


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
    on: Literal["local", "ray", "parties"]
    scheme: Literal["keep", "shuffle", "replicate_to_max", "subsample_to_min", "balance_to_avg"]
    balance: Literal[
        "spread", "none", "baseline", "cycle_min", "cycle_avg", "cycle_max", "scale_batch"
    ]
    weighting: bool | None
    secure: bool
    clip: float | None = Field(ge=1e-30, le=1e30)
    noise: float | None = Field(ge=1e-3, le=1e3)
    delta: float = Field(gt=0, lt=1)
    min_sites: int | None = Field(ge=2)

    @property
    def weighted(self) -> bool:
        """Whether a site counts for more if it has more rows."""
        if self.weighting is None:
            return self.combine != "sum" and not self.noise
        return self.weighting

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

    @model_validator(mode="after")
    def _safe_across_parties(self) -> Self:
        if self.on != "parties":
            return self
        opt_out = "or secure=False to show the listening site every push"
        if self.workers < 2:
            raise ValueError("training across parties needs at least two sites")
        if self.secure and self.sync != "bsp":
            raise ValueError(
                f"the secure sum needs every site in every round, so it cannot go with "
                f'"{self.sync}"; give sync="bsp", {opt_out}'
            )
        if self.secure and self.balance == "none" and self.every != "epoch":
            raise ValueError(
                'with balance="none" the largest site would be alone in an epoch\'s last sums; '
                f'give another balance, every="epoch", {opt_out}'
            )
        if not self.secure and (self.clip or self.noise or self.min_sites):
            raise ValueError("clip, noise and min_sites need the secure sum; leave out secure")
        if self.noise and not self.clip:
            raise ValueError("noise is a multiple of clip; give clip too")
        if self.noise and self.weighting:
            raise ValueError("noise is set for sites that count equally; leave out weighting")
        if (self.min_sites or 0) > self.workers:
            raise ValueError(f"there are only {self.workers} sites; lower min_sites")
        return self
