"""Gradient-boosted trees."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import polars as pl

from coterie.app.api import Tables, at_each_party
from coterie.app.estimators.base import Estimator, Folder, saved_kind
from coterie.app.party import current_links
from coterie.data.output import write_atomically
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.boost import disclosure, scoring, training
from coterie.learn.boost.horizontal import training as horizontal_training
from coterie.learn.boost.horizontal.export import xgboost_document
from coterie.learn.boost.model import Part
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.shared import disclosure as shared_disclosure
from coterie.learn.boost.shared import scoring as shared_scoring
from coterie.learn.boost.shared import training as shared_training
from coterie.learn.boost.shared.model import Part as SharedPart
from coterie.learn.columns import Column
from coterie.learn.models import Inputs, Session
from coterie.learn.scores import Scores, side_by_side
from coterie.net.links import Links


class Boost(Estimator[BoostSettings, Part | SharedPart]):
    """Boosted trees, sealed or `shared`. Keywords are a `boost` step's keys (`BoostSettings`)."""

    _settings_type = BoostSettings

    @property
    def on_shares(self) -> bool:
        return isinstance(self._view, SharedPart) if self._parts else self.settings.shared

    def check(self, party: str, table: Table, validation: Table | None = None) -> None:
        self._require_can_validate(validation)
        if table.horizontal:
            horizontal_training.check(party, table, self.settings, validation)
        elif self.settings.shared:
            shared_training.check(party, table, self.settings)
        else:
            training.check(party, table, self.settings, validation)

    def check_scoring(self, table: Table) -> None:
        if isinstance(part := self._view, SharedPart):
            shared_scoring.check(table, part)
        else:
            scoring.check(table, part)

    def inputs(self, table: Table) -> Inputs:
        table = self._view.manifest.prepared(table)
        if isinstance(part := self._view, SharedPart):
            return shared_scoring.read(table, part)
        return scoring.read(table, part)

    def session(self, links: Links) -> Session:
        if isinstance(part := self._view, SharedPart):
            return shared_scoring.Session(links, part)
        return scoring.Session(links, part)

    def scoring_disclosure(self, label_holder: bool) -> Disclosure:
        state = shared_disclosure.scoring if self.on_shares else disclosure.scoring
        return state(label_holder)

    def fit(self, tables: Tables, validation: Tables | None = None) -> Self:
        """`validation` rows are measured after each round, and decide any early stopping."""
        self._require_can_validate(validation)
        own: dict[str, Any] = {}
        if validation is not None:
            single = isinstance(validation, Table)
            own["validation"] = {current_links().name: validation} if single else validation
        self._parts = at_each_party(partial(_train, settings=self.settings), tables, **own)
        self._warn_of_left_out()
        return self

    def contributions(self, tables: Tables) -> pl.DataFrame | None:
        """Ids, then parts that add up to each row's margin: the log-odds, the log or the value.

        They are `baseline`, each own column, each partner, and any `offset`. Each split on a row's
        path credits its column with the change in value from the node to its child.
        """
        scores = self.scores(tables, contributions=True)
        if scores is None or scores.contributions is None:
            return None
        return side_by_side([*scores.ids, *scores.contributions])

    def to_xgboost(self, path: Folder) -> None:
        """Write a model of a horizontal table as JSON for `xgboost.Booster(model_file=path)`."""
        if not self.horizontal_ or not isinstance(part := self._view, Part):
            raise CoterieError(
                "Only a model of a horizontal table is whole at one party, so only that exports."
            )
        text = json.dumps(xgboost_document(part), ensure_ascii=False)
        write_atomically(Path(path), text.encode(), private=True)

    @property
    def categories_(self) -> dict[str, list[str]]:
        """Of each own text column, the values that the model tells apart."""
        return {c.name: c.categories for c in self._columns if c.categories is not None}

    @property
    def history_(self) -> dict[str, list[float]]:
        """Each measure after each round, also those that early stopping dropped."""
        target = self._view.manifest.target
        return target.history if target else {}

    @property
    def importances_(self) -> dict[str, float]:
        """By own column: total gain at the label holder, else (or if shared) number of splits."""
        return self._view.importances()

    @property
    def partner_importances_(self) -> dict[str, float]:
        """Each partner's total gain. Of shared trees, nobody knows any."""
        return part.partner_importances() if isinstance(part := self._view, Part) else {}

    @property
    def n_trees_(self) -> int:
        return self._view.trees

    @property
    def n_rounds_(self) -> int | None:
        """How many rounds the model keeps; a round has a tree for each class, or just one."""
        target = self._view.manifest.target
        return self.n_trees_ // len(target.start) if target else None

    @property
    def _columns(self) -> Sequence[Column]:
        return self._view.manifest.columns

    @staticmethod
    def _load_part(folder: Path) -> Part | SharedPart:
        return (
            SharedPart.load(folder) if saved_kind(folder) == "shared-boost" else Part.load(folder)
        )

    def _scorer(self, contributions: bool) -> Callable[..., Scores | None]:
        if self.on_shares:
            return shared_scoring.score
        return partial(scoring.score, contributions=contributions)

    def _require_can_validate(self, validation: object) -> None:
        if self.settings.shared and validation is not None:
            raise CoterieError(
                "Shared trees take no `validation`, which would open scores after every tree. "
                "Leave it out, and score those rows once the model is trained."
            )


def _train(
    links: Links, table: Table, settings: BoostSettings, validation: Table | None = None
) -> Part | SharedPart:
    if table.horizontal:
        return horizontal_training.train(links, table, settings, validation)
    if settings.shared:
        return shared_training.train(links, table, settings)
    return training.train(links, table, settings, validation)
