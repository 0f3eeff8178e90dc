"""Generalised linear models."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Self

import polars as pl

from coterie.app.api import Tables, at_each_party
from coterie.app.estimators.base import Estimator
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.columns import Column
from coterie.learn.glm import disclosure, scoring, training
from coterie.learn.glm.model import Part
from coterie.learn.glm.settings import GlmSettings
from coterie.learn.models import Inputs, Session
from coterie.learn.scores import Scores
from coterie.net.links import Links


class ConvergenceWarning(UserWarning):
    """A fit used up its iterations, or met collinear terms."""


class Glm(Estimator[GlmSettings, Part]):
    """A GLM: on secret shares, or of a horizontal table, whole at every site.

    Keywords are the keys of a `glm` step (`GlmSettings`).
    """

    _settings_type = GlmSettings

    @property
    def on_shares(self) -> bool:
        return not (self._parts and self.horizontal_)

    def require_contributions(self) -> None:
        if self.on_shares:
            super().require_contributions()
        raise CoterieError("A GLM has no contributions. Leave them out, and read its coefficients.")

    def check(self, party: str, table: Table) -> None:
        training.check(table, self.settings)

    def check_scoring(self, table: Table) -> None:
        scoring.check(table, self._view)

    def inputs(self, table: Table) -> Inputs:
        return scoring.read(self._view.manifest.prepared(table), self._view)

    def session(self, links: Links) -> Session:
        return scoring.Session(links, self._view)

    def scoring_disclosure(self, label_holder: bool) -> Disclosure:
        return disclosure.scoring(label_holder)

    def fit(self, tables: Tables) -> Self:
        self._parts = at_each_party(partial(training.train, settings=self.settings), tables)
        self._warn_of_left_out()
        if self.warning_:
            warnings.warn(self.warning_, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def family_(self) -> str:
        return self._view.manifest.family

    @property
    def n_iter_(self) -> int:
        """Iterations of IRLS, or epochs of SGD."""
        return self._view.manifest.iterations

    @property
    def converged_(self) -> bool:
        return self._view.manifest.converged

    @property
    def warning_(self) -> str | None:
        """The likely causes, if the fit did not converge, or could not use all of the terms."""
        if self._view.manifest.degenerate:
            return (
                "Some combination of terms hardly varies, so its effect was shrunk or lost. "
                "Columns may be collinear (harmless if they are exact copies; otherwise give "
                "their difference), one extreme value may dwarf a column, or a term may separate "
                "the labels."
            )
        if self.converged_:
            return None
        sgd = self._view.manifest.settings.solver == "sgd"
        spent = f"{self.n_iter_:,} {'epoch' if sgd else 'iteration'}{'s' * (self.n_iter_ != 1)}"
        causes = ["max_iter may be too low"]
        if sgd:
            causes.append("learning_rate may be too low to arrive or too high to settle")
        if self.family_ == "binomial":
            causes.append("the classes may be separable, which a larger alpha cures")
        else:
            causes.append("a few extreme rows may dominate, which a larger alpha tempers")
        return (
            f"The fit did not converge in {spent}, so the model may be far from the best one: "
            f"{'; '.join(causes[:-1])}; or {causes[-1]}."
        )

    @property
    def coefficients_(self) -> pl.DataFrame | None:
        """Of own terms, with standard errors and p-values. None unless `coefficients=True`.

        A model of a horizontal table always has coefficients, and needs that only for the rest.
        """
        return self._view.coefficients()

    @property
    def coefficients_by_party_(self) -> dict[str, pl.DataFrame | None]:
        """The same for each part held here: after a simulation, every party's."""
        return {name: part.coefficients() for name, part in self._parts.items()}

    @property
    def _columns(self) -> Sequence[Column]:
        return self._view.manifest.design.columns

    @staticmethod
    def _load_part(folder: Path) -> Part:
        return Part.load(folder)

    def _scorer(self, contributions: bool) -> Callable[..., Scores | None]:
        return scoring.score
