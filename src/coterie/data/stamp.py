"""What a saved table's Parquet file says about itself, wherever it is copied to."""

from typing import Any, BinaryIO, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from coterie.errors import CoterieError

_KEY, _VERSION = "coterie", 1


class Stamp(BaseModel):
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")

    version: int = _VERSION
    rules: tuple[dict[str, Any], ...] = ()  # applied already
    text: list[str] = Field(default_factory=list)  # categories, even if they look like numbers
    combine: dict[str, str] = Field(default_factory=dict)

    def to_metadata(self) -> dict[str, str]:
        return {_KEY: self.model_dump_json()}

    @classmethod
    def read(cls, file: BinaryIO) -> Self:
        """Empty if another program wrote the file. Leaves `file` at its start."""
        content = pl.read_parquet_metadata(file).get(_KEY, "{}")
        file.seek(0)
        try:
            if (stamp := cls.model_validate_json(content)).version <= _VERSION:
                return stamp
        except ValidationError:
            pass
        raise CoterieError(
            "This table was saved by a newer Coterie, or its metadata is damaged. "
            "Upgrade Coterie, or run the step that wrote it again."
        )
