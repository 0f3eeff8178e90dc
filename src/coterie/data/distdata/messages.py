"""DistData's protobuf messages in their JSON form, in both dialects and both styles of key."""

import json
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from coterie.errors import CoterieError

INDIVIDUAL, VERTICAL, REPORT = "sf.table.individual", "sf.table.vertical", "sf.report"
SCORE = "pred"  # the column of a prediction, which SecretFlow lists among the labels
MAX_BYTES = 1 << 26
_PICKLED = ("sf.model.", "sf.rule.", "sf.checkpoint.", "sf.serving.")
_TYPES = {"str", "bool", "int", "float", "float16", "float32", "float64"}
_TYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None}
        return given


class DataRef(Message):
    uri: str = ""
    party: str = ""
    format: str = ""
    null_strs: list[str] = []


class TableSchema(Message):
    ids: list[str] = []
    features: list[str] = []
    labels: list[str] = []
    id_types: list[str] = []
    feature_types: list[str] = []
    label_types: list[str] = []

    @property
    def types(self) -> dict[str, str]:
        names = self.ids + self.features + self.labels
        return dict(zip(names, self.id_types + self.feature_types + self.label_types, strict=True))

    @model_validator(mode="after")
    def _typed(self) -> Self:
        for role in "id", "feature", "label":
            if len(getattr(self, f"{role}s")) != len(getattr(self, f"{role}_types")):
                raise ValueError(f"the {role}s and their types differ in number")
        if unknown := set(self.types.values()) - _TYPES:
            raise ValueError(f"unknown column type {min(unknown)!r}")
        return self


class Section(Message):
    """A report's tab, div, child, table or list of descriptions."""

    name: str = ""
    divs: list["Section"] = []
    children: list["Section"] = []
    div: "Section | None" = None
    table: "Section | None" = None
    descriptions: "Section | None" = None
    headers: list[dict[str, Any]] = []
    rows: list[dict[str, Any]] = []
    items: list[dict[str, Any]] = []


class Meta(Message):
    """The fields of every message that `meta` may hold; the DistData's type says which apply."""

    type_url: str = Field("", alias="@type")
    individual: TableSchema | None = Field(None, alias="schema")
    schemas: list[TableSchema] = []
    line_count: int = 0  # unknown unless positive
    attributes: dict[str, str] = {}
    public_info: str = ""
    tabs: list[Section] = []


class DistData(Message):
    version: str = ""
    name: str = ""
    type: str = Field(pattern=r"^sf\.[\w.]+$")
    meta: Meta = Field(default_factory=lambda: Meta.model_validate({}))
    data_refs: list[DataRef] = []

    @property
    def is_table(self) -> bool:
        return self.type in (INDIVIDUAL, VERTICAL)

    @property
    def is_pickled(self) -> bool:
        return self.type.startswith(_PICKLED)

    @property
    def schemas(self) -> list[TableSchema]:
        """A table's, in the order of `data_refs`."""
        if self.type == VERTICAL:
            return self.meta.schemas
        return [self.meta.individual] if self.meta.individual else []

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.is_table and not 0 < len(self.schemas) == len(self.data_refs):
            raise ValueError("a table needs one schema for each of its dataRefs")
        if self.is_table and len({ref.party for ref in self.data_refs}) < len(self.data_refs):
            raise ValueError("a party has two slices")
        return self

    def public_info(self) -> dict[str, Any]:
        """What a model says of itself, from under however many layers of JSON text."""
        info: Any = self.meta.attributes.get("public_info", self.meta.public_info)
        with suppress(ValueError, RecursionError):
            while isinstance(info, str) or (isinstance(info, dict) and "public_info" in info):
                info = json.loads(info) if isinstance(info, str) else info["public_info"]
        return info if isinstance(info, dict) else {}

    def retraining(self) -> str:
        return (
            f"This is a SecretFlow {self.type}. Its files are Python pickles, which can run any "
            "code when loaded, so Coterie never opens them. Retrain it from the same tables, which "
            "Coterie reads as they are; `coterie inspect` shows its columns and settings."
        )


def is_json(path: Path) -> bool:
    """Whether a file starts as a JSON object does."""
    with path.open("rb") as file:
        start = b"".join(file.read(1024).removeprefix(BOM_UTF8).split())
    return start.startswith((b'{"', b"{}"))


def read_distdata(path: Path) -> DistData:
    if path.stat().st_size > MAX_BYTES:
        raise CoterieError(f"This JSON is over {MAX_BYTES >> 20} MiB, too large for a DistData.")
    try:
        found = DistData.model_validate_json(path.read_bytes().removeprefix(BOM_UTF8))
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")])
        raise CoterieError(
            f"This is not a valid DistData JSON ({problem}). Export it again; "
            "if it holds rows, save them as CSV or Parquet."
        ) from None
    if found.version.partition(".")[0] not in ("", "0", "1"):
        raise CoterieError(
            f"This is version {found.version!r} of DistData, and this Coterie reads version 1. "
            "Upgrade Coterie."
        )
    return found


def refuse_pickled(path: Path) -> None:
    """Explain, if a path given for a model or rules is the description of SecretFlow's."""
    try:
        found = read_distdata(path) if path.is_file() else None
    except (OSError, CoterieError):
        return
    if found and found.is_pickled:
        raise CoterieError(f"{path}: {found.retraining()}")
