"""Models with scikit-learn's manners. They take tables as the calls in `api` do."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import polars as pl

from coterie.app.api import Tables, at_each_party
from coterie.app.party import current_links
from coterie.arrays import Array, Floats
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.boost import scoring, training
from coterie.learn.boost.model import Part
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.scores import Scores, class_values, side_by_side
from coterie.store.manifest import FILE_NAME

Folder = str | PathLike[str]


class Boost:
    """Sealed gradient-boosted trees. Keywords are the keys of a `boost` step (`BoostSettings`).

    Predictions go to the label holder; at a partner, the same calls take part and return None.
    After a simulation, this object holds every party's part, and shows the label holder's view.
    """

    def __init__(self, **params: Any) -> None:
        self.settings = BoostSettings.parse(params, "Boost")
        self._parts: dict[str, Part] = {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.settings)

    def set_params(self, **params: Any) -> Self:
        self.settings = BoostSettings.parse(self.get_params() | params, "Boost")
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params())

    def __repr__(self) -> str:
        changed = self.settings.model_dump(exclude_defaults=True)
        return f"Boost({', '.join(f'{key}={value!r}' for key, value in changed.items())})"

    def check(self, party: str, table: Table, validation: Table | None = None) -> None:
        """Raise what `fit` would about this party's own tables, without any link."""
        training.check(party, table, self.settings, validation)

    def check_scoring(self, table: Table) -> None:
        """Raise what `scores` would about this party's own table, without any link."""
        scoring.check(table, self._view)

    def fit(self, tables: Tables, validation: Tables | None = None) -> Self:
        """`validation` rows are measured after each round, and decide any early stopping."""
        own: dict[str, Any] = {}
        if validation is not None:
            single = isinstance(validation, Table)
            own["validation"] = {current_links().name: validation} if single else validation
        self._parts = at_each_party(partial(training.train, settings=self.settings), tables, **own)
        return self

    def scores(self, tables: Tables, contributions: bool = False) -> Scores | None:
        """Predictions with their ids and labels, for `evaluate` or `to_frame`."""
        holder = self._view.manifest.label_holder
        work = partial(scoring.score, contributions=contributions)
        return at_each_party(work, tables, part=self._parts).get(holder)

    def contributions(self, tables: Tables) -> pl.DataFrame | None:
        """Ids, then parts that add up to each row's margin: the log-odds, the log or the value.

        They are `baseline`, each own column, each partner, and any `offset`. Each split on a row's
        path credits its column with the change in value from the node to its child.
        """
        scores = self.scores(tables, contributions=True)
        if scores is None or scores.contributions is None:
            return None
        return side_by_side([*scores.ids, *scores.contributions])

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
            folders = [path.parent for path in Path(folder).glob(f"*/{FILE_NAME}")] or [
                Path(folder)
            ]
        parts = [Part.load(path) for path in folders]
        model = cls(**dict(parts[0].manifest.settings))
        model._parts = {part.manifest.party: part for part in parts}
        return model

    @property
    def holds_label_(self) -> bool:
        return self._view.manifest.target is not None

    @property
    def classes_(self) -> Array | None:
        target = self._view.manifest.target
        return class_values(target.classes) if target and target.classes else None

    @property
    def history_(self) -> dict[str, list[float]]:
        """Each measure after each round, also those that early stopping dropped."""
        target = self._view.manifest.target
        return target.history if target else {}

    @property
    def importances_(self) -> dict[str, float]:
        """By own column: total gain at the label holder, and number of splits at a partner."""
        return self._view.importances()

    @property
    def partner_importances_(self) -> dict[str, float]:
        """Each partner's total gain."""
        return self._view.partner_importances()

    @property
    def n_trees_(self) -> int:
        return self._view.trees

    @property
    def n_rounds_(self) -> int | None:
        """How many rounds the model keeps; a round has a tree for each class, or just one."""
        target = self._view.manifest.target
        return self.n_trees_ // len(target.start) if target else None

    @property
    def _view(self) -> Part:
        if not self._parts:
            raise CoterieError("This model is not trained yet. Call fit or load first.")
        return max(self._parts.values(), key=lambda part: part.manifest.target is not None)
