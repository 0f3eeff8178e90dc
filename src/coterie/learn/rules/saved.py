"""What a step fitted at one party, as its owner keeps it."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import BaseModel, Field, model_validator

from coterie.data.output import write_atomically
from coterie.errors import CoterieError
from coterie.learn.rules.replay import validate
from coterie.learn.rules.rows import Filter, Sample
from coterie.store.manifest import FILE_NAME, Manifest, read_manifest

_SUBFOLDER = "rules"


class Evidence(BaseModel):
    """One column against the label. The lists go by bin, starting with that of missing values."""

    column: str
    iv: float
    bins: list[str]
    rows: list[int]
    positives: list[int] | None = None  # these two only where label counts are known
    woe: list[float] | None = None
    kept: bool = True

    @model_validator(mode="after")
    def _one_for_each_bin(self) -> Self:
        lists = self.rows, self.positives, self.woe
        if any(values is not None and len(values) != len(self.bins) for values in lists):
            raise ValueError("the lists differ in length")
        if not all(0 <= count < 2**63 for count in [*self.rows, *(self.positives or ())]):
            raise ValueError("a count is out of range")
        return self


class Rules(Manifest):
    kind: Literal["rules"] = "rules"
    version: int = 1
    columns: tuple[dict[str, Any], ...]  # every column rule since the raw data, in order
    rows: Annotated[Filter | Sample, Field(discriminator="rule")] | None = None  # this step's own
    evidence: list[Evidence] = Field(default_factory=list)  # from a woe step, as is the next
    partner_iv: dict[str, list[float]] = Field(default_factory=dict)

    @property
    def iv(self) -> dict[str, float]:
        """The information value of each own column."""
        return {found.column: found.iv for found in self.evidence}

    def woe_table(self) -> pl.DataFrame:
        """A row for each bin that holds any rows."""
        schema = {"column": str, "bin": str, "rows": int, "positives": int, "woe": float}
        rows = [
            (e.column, name, size, e.positives and e.positives[at], e.woe and e.woe[at])
            for e in self.evidence
            for at, (name, size) in enumerate(zip(e.bins, e.rows, strict=True))
            if size
        ]
        return pl.DataFrame(rows, schema, orient="row")

    def save(self, folder: str | PathLike[str]) -> None:
        """Write folder/rules/manifest.json, for its owner's eyes only."""
        text = self.model_dump_json(indent=2) + "\n"
        write_atomically(Path(folder, _SUBFOLDER, FILE_NAME), text.encode(), private=True)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Read what `save` or a step wrote; `folder` may also be its subfolder."""
        inner = Path(folder, _SUBFOLDER)
        rules = read_manifest(inner if inner.is_dir() else Path(folder), cls)
        try:
            return rules.model_copy(update={"columns": validate(rules.columns)})
        except CoterieError as error:
            raise CoterieError(f"{folder}: {error}") from None
