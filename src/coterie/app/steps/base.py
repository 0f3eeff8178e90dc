"""What a kind of step provides: its settings, its inputs and outputs, a check and a run."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar

from coterie.app.report.figures import Figure
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.settings import Settings


class Kind(StrEnum):
    """What flows between steps. The values are words for messages."""

    TABLE = "a table"
    MODEL = "a model"
    SCORES = "scores"


@dataclass(frozen=True)
class Seat:
    """Who checks a step, and among whom."""

    party: str
    parties: tuple[str, ...]


@dataclass(frozen=True)
class Preview:
    """What a party knows of a step's input before any link is opened."""

    label_holder: bool
    table: Table | None = None  # the party's own table that the input comes from
    columns: tuple[str, ...] = ()  # of a model: the party's own columns that it reads


@dataclass(frozen=True)
class Result:
    outputs: tuple[Any, ...]  # in the order of `Step.gives`
    rows: int
    metrics: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    figures: tuple[Figure, ...] = ()


class Step(Settings):
    """The fields are the step's keys in a job file. All parties must agree on them."""

    op: ClassVar[str]
    title: ClassVar[str]
    takes: ClassVar[dict[str, Kind]]  # the fields that name an input
    gives: ClassVar[dict[str, Kind]]  # by what follows the step's name: "" or, say, ".train"

    @abstractmethod
    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        """Raise on any local problem. Returns a preview of the outputs, and what the step tells."""

    @abstractmethod
    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        """Do the step with the other parties, and write its files and manifest into `folder`."""

    def options(self) -> dict[str, Any]:
        """The settings other than inputs, as the step's Python call takes them."""
        return self.model_dump(exclude=set(self.takes))

    def inputs(self) -> dict[str, str]:
        """What each input key names. An optional one may be left out."""
        return {key: name for key in self.takes if (name := getattr(self, key)) is not None}

    def terms(self) -> dict[str, Any]:
        """What all parties compare. A step with settings of one party's own leaves them out."""
        return self.model_dump(mode="json")
