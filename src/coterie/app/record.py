"""run.json: what one party did in one run."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from coterie.errors import CoterieError, PeerError


class StepRecord(BaseModel):
    op: str
    seconds: float
    bytes_sent: int
    rows: int
    metrics: dict[str, int | float]
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    skipped: bool = False  # an earlier run finished it, and these are that run's figures


class Failure(BaseModel):
    party: str  # who failed
    step: str | None  # None outside any step
    message: str


class RunRecord(BaseModel):
    kind: Literal["run"] = "run"
    version: Literal[1] = 1
    status: Literal["running", "ok", "failed"] = "running"
    party: str
    parties: list[str]
    dealer: str | None = None
    job_digest: str
    started: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    steps: dict[str, StepRecord] = Field(default_factory=dict)  # the finished ones
    error: Failure | None = None

    def fail(self, error: BaseException, step: str | None) -> None:
        culprit = error.peer if isinstance(error, PeerError) else self.party
        self.status, self.error = (
            "failed",
            Failure(party=culprit, step=step, message=explain(error)),
        )


def explain(error: BaseException) -> str:
    match error:
        case CoterieError():
            return str(error)
        case KeyboardInterrupt():
            return "Interrupted."
        case OSError(filename=str(path), strerror=str(problem)):
            return f"{path}: {problem}."
        case MemoryError():
            return "Out of memory. Try fewer rows or columns."
        case _:
            return f"{type(error).__name__}: {error}"
