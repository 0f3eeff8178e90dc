"""What a user says about a table, and the role that gives each of its columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from coterie.errors import CoterieError, suggestion
from coterie.settings import Settings

Kind = Literal["number", "text"]
Layout = Literal["vertical", "horizontal"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Combination = Literal["sum", "mean", "min", "max", "count"]

MAX_COLUMNS = 20_000
MAX_ROWS = 200_000_000
AMOUNTS = ("weight", "offset", "exposure")  # numbers that go with the label, and are no features


class TableSettings(Settings):
    id: str | list[str] | None = Field(default=None, min_length=1)  # a DistData has its own
    layout: Layout = "vertical"  # parties have the same rows; or if horizontal, the same columns
    label: str | None = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    columns: list[str] | None = None
    drop: list[str] = Field(default_factory=list)
    rows: int | None = Field(default=None, gt=0)
    positive: str | bool | int | None = None
    text: list[str] = Field(default_factory=list)
    duplicates: Literal["refuse", "first", "last", "drop", "keep"] = "refuse"
    combine: dict[str, Combination] = Field(default_factory=dict)
    key_file: str | None = None  # of encrypted record files, from their folder
    party: str | None = None  # whose slice of a DistData
    data_folder: str | None = None  # where a DistData's uri starts, from the JSON's folder
    missing: list[str] | None = None  # cells of a CSV file that count as blank
    encoding: str = "utf-8"
    separator: str | None = Field(default=None, pattern=r"^[\t !#-~]$")
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None

    @property
    def ids(self) -> list[str]:
        return [self.id] if isinstance(self.id, str) else self.id or []

    @field_validator("columns", "drop", "text", "missing", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, names: object) -> object:
        return [names] if isinstance(names, str) else names

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError('expected an encoding such as "cp1252" or "utf-16"') from None
        return name

    @model_validator(mode="after")
    def _combining_leaves_one_row(self) -> Self:
        if self.combine and self.duplicates not in ("first", "last"):
            raise ValueError(
                '`combine` needs duplicates = "first" or "last", to say which row gives the other '
                "columns"
            )
        return self


class Reading(TableSettings):
    """A user's settings, and what the caller knows from a model or from another table."""

    known_text: list[str] = Field(default_factory=list)  # like `text`, but they may be absent


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    ids: list[str]
    features: dict[str, Kind]
    layout: Layout = "vertical"
    label: str | None = None
    positive: str | None = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    combine: dict[str, str] = Field(default_factory=dict)  # how repeated ids' values were merged

    @property
    def names(self) -> list[str]:
        """Every column, in the order of a table's frame."""
        amounts = (getattr(self, role) for role in AMOUNTS)
        return _named(*self.ids, *self.features, *amounts, self.label)


@dataclass(frozen=True)
class Roles:
    """The settings' column names as the data spells them."""

    ids: list[str]
    features: list[str]
    label: str | None
    amounts: dict[str, str]  # by role
    text: set[str]
    numbers: frozenset[str] = frozenset()  # features that are declared to be no text

    @property
    def names(self) -> list[str]:
        return _named(*self.ids, *self.features, *self.amounts.values(), self.label)


def _named(*names: str | None) -> list[str]:
    return [name for name in dict.fromkeys(names) if name is not None]


def assign_roles(header: Sequence[str], settings: Reading) -> Roles:
    """Columns with no name, such as a saved index or a spreadsheet's margin, get no role."""
    names = [name for name in header if name]

    def find(key: str, wanted: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(find_column(name, names, key) for name in wanted))

    ids = find("id", settings.ids)
    label = None if settings.label is None else find_column(settings.label, names, "label")
    if label in ids:
        raise CoterieError(f"Column {label!r} is both the id and the label; change one of them.")
    if label is None and settings.positive is not None:
        raise CoterieError("`positive` is set but there is no `label`; name the label column.")
    amounts = {
        role: find_column(name, names, role)
        for role in AMOUNTS
        if (name := getattr(settings, role)) is not None
    }
    for role, name in amounts.items():
        if name in (*ids, label):
            other = "label" if name == label else "id"
            raise CoterieError(f"Column {name!r} is both the {other} and the {role}; change one.")
    kept = set(names if settings.columns is None else find("columns", settings.columns))
    kept -= {*ids, label, *amounts.values(), *find("drop", settings.drop)}
    features = [name for name in names if name in kept]
    known = set(map(fold, settings.known_text))
    text = {*find("text", settings.text), *(name for name in features if fold(name) in known)}
    roles = Roles(ids, features, label, amounts, text)

    counts = Counter(names)
    for name in roles.names:
        if counts[name] > 1:
            raise CoterieError(f"Two columns are named {name!r}; rename one, or `drop` both.")
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            raise CoterieError(f"Polars takes the name {name!r} for a pattern; rename that column.")
    return roles


def find_column(name: str, names: Sequence[str], key: str | None = None) -> str:
    """The column called `name`, else the only one that differs just in case or outer spaces."""
    if name in names:
        return name
    alike = list(dict.fromkeys(other for other in names if fold(other) == fold(name)))
    if len(alike) == 1:
        return alike[0]
    asked = f"{name!r} (named in `{key}`)" if key else repr(name)
    if alike:
        raise CoterieError(f"Column {asked} could be any of {alike}; spell it exactly.")
    raise CoterieError(f"The table has no column {asked}. {suggestion(name, names)}")


def fold(name: str) -> str:
    return normalize("NFC", name).strip().casefold()


def check_size(*, rows: int = 0, columns: int = 0) -> None:
    if columns > MAX_COLUMNS:
        raise CoterieError(
            f"The table has {columns:,} columns and the limit is {MAX_COLUMNS:,}; export fewer."
        )
    if rows > MAX_ROWS:
        raise CoterieError(f"The table has more than {MAX_ROWS:,} rows; set `rows` to take fewer.")
