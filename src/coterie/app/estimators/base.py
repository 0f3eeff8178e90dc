"""What every estimator does alike: parameters, predictions, saving and loading."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from pydantic import ValidationError

from coterie.app.api import Tables, at_each_party, data_tables
from coterie.arrays import Array, Floats
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.columns import Column
from coterie.learn.models import Inputs, Session
from coterie.learn.rules.replay import raw_columns, text_columns
from coterie.learn.scores import Scores, class_values, stacked
from coterie.net.links import Links
from coterie.settings import Settings
from coterie.store.manifest import FILE_NAME, Manifest

Folder = str | PathLike[str]


class ModelPart(Protocol):
    @property
    def manifest(self) -> Any:
        """A `ModelManifest` with `settings`, and a `target` at the label holder."""

    def save(self, folder: Path) -> None: ...


S = TypeVar("S", bound=Settings)
P = TypeVar("P", bound=ModelPart)


class Estimator(ABC, Generic[S, P]):
    """Predictions go to the label holder; at a partner, the same calls take part and return None.

    After a simulation, an estimator holds every party's part, and shows the label holder's view.
    A model of a horizontal table is whole at every site, and scores without any connection.
    """

    _settings_type: type[S]

    def __init__(self, **params: Any) -> None:
        self.settings = self._settings_type.parse(params, type(self).__name__)
        self._parts: dict[str, P] = {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.settings)

    def set_params(self, **params: Any) -> Self:
        self.settings = self.settings.parse(self.get_params() | params, type(self).__name__)
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params())

    def __repr__(self) -> str:
        changed = self.settings.model_dump(exclude_defaults=True).items()
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in changed)})"

    @property
    @abstractmethod
    def on_shares(self) -> bool:
        """Whether the model is secret shares, so that training and scoring use any dealer."""

    @abstractmethod
    def check(self, party: str, table: Table) -> None:
        """Raise what `fit` would about this party's own table, without any link."""

    @abstractmethod
    def check_scoring(self, table: Table) -> None:
        """Raise what `scores` would about this party's own table, without any link."""

    @abstractmethod
    def scoring_disclosure(self, label_holder: bool) -> Disclosure: ...

    @abstractmethod
    def inputs(self, table: Table) -> Inputs:
        """This party's raw rows, after its rules, as a `session` takes them."""

    @abstractmethod
    def session(self, links: Links) -> Session:
        """Set up with the other parties once, to score many batches."""

    def require_contributions(self) -> None:
        if self.on_shares:
            raise CoterieError(
                "A model on shares has no contributions, since only whole scores are opened. "
                "Leave them out, or train boosted trees without `shared`."
            )

    def scores(self, tables: Tables, contributions: bool = False) -> Scores | None:
        """Predictions with their ids and labels, for `evaluate` or `to_frame`."""
        holder = self._view.manifest.label_holder
        if contributions:
            self.require_contributions()
        if self.horizontal_:
            alone = partial(self._scorer(contributions), Links(holder, {}), part=self._view)
            if isinstance(tables, Table):
                return alone(tables)
            by_site = {site: alone(table) for site, table in data_tables(tables).items()}
            return stacked({site: scores for site, scores in by_site.items() if scores})
        return at_each_party(self._scorer(contributions), tables, part=self._parts).get(holder)

    def predict(self, tables: Tables) -> Array | None:
        scores = self.scores(tables)
        return scores.decisions() if scores else None

    def predict_proba(self, tables: Tables) -> Floats | None:
        """(rows, classes), in the order of `classes_`."""
        scores = self.scores(tables)
        if scores and scores.classes is None:
            raise CoterieError(f"A {scores.objective} model has no classes. Call predict instead.")
        return scores.probabilities() if scores else None

    def save(self, folder: Folder) -> None:
        """Write this party's part to `folder`; after a simulation, each party's to folder/NAME."""
        if len(self._parts) <= 1:
            return self._view.save(Path(folder))
        for name, part in self._parts.items():
            part.save(Path(folder, name))
        return None

    @classmethod
    def load(cls, folder: Folder | Mapping[str, Folder]) -> Self:
        """Read what `save` wrote, or for a simulation, each party's folder."""
        if isinstance(folder, Mapping):
            folders = [Path(path) for path in folder.values()]
        elif Path(folder, FILE_NAME).exists():
            folders = [Path(folder)]
        else:
            folders = [path.parent for path in Path(folder).glob(f"*/{FILE_NAME}")]
        parts = [cls._load_part(path) for path in folders or [Path(folder)]]  # type: ignore[arg-type]
        model = cls(**dict(parts[0].manifest.settings))
        model._parts = {part.manifest.party: part for part in parts}
        return model

    @property
    def manifest_(self) -> Any:
        """What this party's manifest.json holds."""
        return self._view.manifest

    @property
    def raw_columns_(self) -> set[str]:
        """Own raw columns that the rules and the model read."""
        return raw_columns(self._view.manifest.rules, (column.name for column in self._columns))

    @property
    def horizontal_(self) -> bool:
        return bool(self._view.manifest.layout == "horizontal")

    @property
    def left_out_(self) -> str | None:
        """A sentence on any columns that this site trained without."""
        if not (names := self._view.manifest.left_out):
            return None
        return (
            "Too few sites have values in these columns for sums to hide them, so the values were "
            f"left out of training: {', '.join(names)}."
        )

    def _warn_of_left_out(self) -> None:
        if self.left_out_:
            warnings.warn(self.left_out_, stacklevel=3)

    @property
    def holds_label_(self) -> bool:
        return self._view.manifest.target is not None

    @property
    def classes_(self) -> Array | None:
        target = self._view.manifest.target
        return class_values(target.classes) if target and target.classes else None

    @property
    def text_columns_(self) -> set[str]:
        """Own raw columns that were categories in training, to read as text in new files."""
        categories = [column.name for column in self._columns if column.categories is not None]
        return text_columns(self._view.manifest.rules, categories)

    @property
    @abstractmethod
    def _columns(self) -> Sequence[Column]: ...

    @staticmethod
    @abstractmethod
    def _load_part(folder: Path) -> P: ...

    @abstractmethod
    def _scorer(self, contributions: bool) -> Callable[..., Scores | None]:
        """What each party calls with its links, table and `part`."""

    @property
    def _view(self) -> P:
        if not self._parts:
            raise CoterieError("This model is not trained yet. Call fit or load first.")
        return max(self._parts.values(), key=lambda part: part.manifest.target is not None)


def saved_kind(folder: Path) -> str | None:
    """None if the manifest is unreadable, which loading then explains."""
    try:
        return Manifest.model_validate_json((folder / FILE_NAME).read_bytes()).kind
    except (OSError, ValidationError):
        return None
