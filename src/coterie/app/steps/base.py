"""What a kind of step provides: its settings, its inputs and outputs, a check and a run."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import PrivateAttr

from coterie.app.report.figures import Figure
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError, suggestion
from coterie.learn.rules.saved import Rules
from coterie.settings import Settings

if TYPE_CHECKING:
    from coterie.app.estimators import Estimator


class Kind(StrEnum):
    """What flows between steps. The values are words for messages."""

    TABLE = "a table"
    MODEL = "a model"
    SCORES = "scores"
    RULES = "fitted rules"


@dataclass(frozen=True)
class Seat:
    """Who checks a step, and among whom."""

    party: str
    parties: tuple[str, ...]  # those with data


@dataclass(frozen=True)
class Preview:
    """What a party knows of a step's input before any link is opened."""

    label_holder: bool
    table: Table | None = None  # the party's own table that the input comes from, after any rules
    model: "Estimator[Any, Any] | None" = None  # a saved one, or untrained if there is a `table`
    rules: Rules | None = None  # saved ones, or those of a dry run

    @property
    def horizontal(self) -> bool:
        return self.table is not None and self.table.horizontal


@dataclass(frozen=True)
class Result:
    outputs: tuple[Any, ...]  # in the order of `Step.gives`
    rows: int
    metrics: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    figures: tuple[Figure, ...] = ()
    warnings: tuple[str, ...] = ()  # notes that nobody should miss


class Step(Settings):
    """The fields are the step's keys in a job file. All parties must agree on them."""

    op: ClassVar[str]
    title: ClassVar[str]
    takes: ClassVar[dict[str, Kind]]  # the fields that name an input
    gives: ClassVar[dict[str, Kind]]  # by what follows the step's name: "" or, say, ".train"
    needs_vertical: ClassVar[bool] = False
    # What a party may set in [steps.NAME.PARTY]. No dump of the step holds it, so it is never sent.
    own_settings: ClassVar[type[Settings] | None] = None

    _own: dict[str, Settings] = PrivateAttr(default_factory=dict)

    @classmethod
    def from_section(cls, section: Mapping[str, Any], where: str, parties: Collection[str]) -> Self:
        if cls.own_settings is None:
            return cls.parse(section, where)
        shared, own = {}, {}
        for key, value in section.items():
            if key in parties and isinstance(value, dict):
                own[key] = cls.own_settings.parse(value, f"{where}.{key}")
            elif key in cls.model_fields:
                shared[key] = value
            elif key in cls.own_settings.model_fields or key in parties:
                raise CoterieError(
                    f"{where}.{key}: a party's own settings go in a section of its own, such as "
                    f"[{where}.{key if key in parties else next(iter(parties))}]."
                )
            else:
                known = [*parties, *cls.model_fields, *cls.own_settings.model_fields]
                raise CoterieError(f"{where}: unknown key {key!r}. {suggestion(key, known)}")
        step = cls.parse(shared, where)
        step._own = own
        return step

    def own(self, party: str) -> Any:
        """The party's `own_settings`, which are the defaults if it has no section."""
        assert self.own_settings is not None
        return self._own.get(party) or self.own_settings()

    @property
    def on_shares(self) -> bool:
        """Whether the step uses any dealer. So does one that takes a model which did."""
        return False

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
