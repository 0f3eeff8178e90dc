"""A record file's header: a u64 length, then JSON with the schema and the list of pages."""

import mmap
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from coterie.data.blocks import Field
from coterie.errors import CoterieError

PREFIX = 8  # bytes of the length before the header, and before each record
MAX_HEADER_SIZE = 128 << 20

Count = Annotated[int, pydantic.Field(ge=0, lt=1 << 48)]
Size = Annotated[int, pydantic.Field(ge=0, lt=1 << 32)]
ColumnName = Annotated[str, pydantic.Field(pattern=r"^[0-9A-Za-z_]+$")]
TypeName = Literal["int32", "int64", "float32", "float64", "string", "bytes"]


def damaged(path: Path, place: str, problem: str) -> CoterieError:
    return CoterieError(f"{path} is damaged at {place}: {problem}. Copy or write it again.")


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True)


class ColumnType(_Model):
    type: TypeName
    shape: list[int] | None = None  # at most one size is -1

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.shape is None:
            return self
        if self.type in ("string", "bytes"):
            raise ValueError("only numbers take a shape")
        known = [size for size in self.shape if size != -1]
        if len(self.shape) - len(known) > 1 or min(known, default=1) < 1:
            raise ValueError("a shape has positive sizes and at most one -1")
        if len(self.shape) > 31 or prod(known) >= 1 << 32:
            raise ValueError("the shape is too large")
        return self

    @pydantic.model_serializer
    def _without_absent_shape(self) -> dict[str, Any]:
        return {"type": self.type} | ({} if self.shape is None else {"shape": self.shape})

    @property
    def is_blob(self) -> bool:
        return self.shape is not None or self.type == "bytes"

    @property
    def field(self) -> Field:
        if self.type in ("string", "bytes"):
            return Field(str if self.type == "string" else bytes)
        return Field(np.dtype(self.type), tuple(None if n < 0 else n for n in self.shape or ()))


class Schema(_Model):
    desc: str = ""
    blob_fields: list[str]
    columns: dict[ColumnName, ColumnType] = pydantic.Field(alias="schema", min_length=1)

    @classmethod
    def of(cls, columns: dict[str, ColumnType], desc: str = "") -> Self:
        blobs = sorted(name for name, column in columns.items() if column.is_blob)
        return cls(desc=desc, blob_fields=blobs, schema=columns)

    @pydantic.field_validator("columns")
    @classmethod
    def _in_stored_order(cls, columns: dict[str, ColumnType]) -> dict[str, ColumnType]:
        return dict(sorted(columns.items()))

    @model_validator(mode="after")
    def _check_blobs(self) -> Self:
        if self.blob_fields != [name for name, column in self.columns.items() if column.is_blob]:
            raise ValueError("blob_fields does not match the columns")
        return self


class IndexField(_Model):
    index_field: str
    schema_id: int = 0


class RowGroup(_Model):
    id: Count
    offset: Size


class Page(_Model):
    page_id: Count
    shard_id: Count
    page_type: Literal["BLOB_DATA", "RAW_DATA"]
    page_type_id: int  # of a blob page: its row group
    start_row_id: Count
    end_row_id: Count
    row_group_ids: list[RowGroup]
    page_size: Size  # bytes used


class Header(_Model):
    version: Literal["2.0", "3.0"]  # 3.0 compresses arrays of integers
    header_size: Size
    page_size: Size
    schemas: list[Schema] = pydantic.Field(alias="schema", min_length=1, max_length=1)
    index_fields: list[IndexField] | None = None
    page: list[Page] | None
    shard_addresses: list[str] = pydantic.Field(min_length=1)
    shard_id: Count
    compression_size: int = 0
    statistics: Any = None

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        if self.shard_id >= len(self.shard_addresses):
            raise ValueError("shard_id is beyond shard_addresses")
        if any("\0" in name or len(name) > 4096 for name in self.shard_addresses):
            raise ValueError("shard_addresses holds something other than file names")
        for number, page in enumerate(self.pages):
            if page.page_id != number:
                raise ValueError(f"page {number} is numbered {page.page_id}")
            if page.page_size > self.page_size:
                raise ValueError(f"page {number} is larger than the page size")
        return self

    @property
    def columns(self) -> dict[str, ColumnType]:
        """In the order in which they are stored."""
        return self.schemas[0].columns

    @property
    def blob_fields(self) -> list[str]:
        return self.schemas[0].blob_fields

    @property
    def description(self) -> str:
        return self.schemas[0].desc

    @property
    def indexed(self) -> list[str]:
        return [entry.index_field for entry in self.index_fields or ()]

    @property
    def pages(self) -> list[Page]:
        return self.page or []

    @property
    def rows(self) -> int:
        return max((p.end_row_id for p in self.pages if p.page_type == "BLOB_DATA"), default=0)

    def page_start(self, page_id: int) -> int:
        return self.header_size + self.page_size * page_id

    def to_bytes(self) -> bytes:
        """The start of the file, with every key. It must fit in `header_size`."""
        text = self.model_dump_json(by_alias=True).encode()
        return len(text).to_bytes(PREFIX, "little") + text


def parse_header(data: bytes | memoryview | mmap.mmap, path: Path) -> Header:
    """The header at the start of a file's plain bytes."""
    end = PREFIX + int.from_bytes(data[:PREFIX], "little")
    if end > MAX_HEADER_SIZE or bytes(data[PREFIX : PREFIX + 1]) != b"{":
        raise CoterieError(
            f"{path} has no MindRecord header at byte 0. "
            "Give a data file (not its .db index), and check that it is whole."
        )
    if end > len(data):
        raise damaged(path, f"byte {len(data)}", "the file ends inside its header")
    try:
        header = Header.model_validate_json(bytes(data[PREFIX:end]), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(["the header", ".".join(map(str, first["loc"]))[:100]]).strip()
        raise damaged(path, place, first["msg"].removeprefix("Value error, ")) from None
    if end > header.header_size:
        raise damaged(path, "the header", "it is longer than header_size")
    return header


def read_header(path: Path) -> Header:
    """The header of a file that is not encrypted."""
    try:
        with path.open("rb") as file:
            prefix = file.read(PREFIX)
            length = int.from_bytes(prefix, "little")
            length = min(length, path.stat().st_size) if length < MAX_HEADER_SIZE else 0
            return parse_header(prefix + file.read(length), path)
    except OSError as error:
        raise CoterieError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
