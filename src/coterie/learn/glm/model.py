"""What each party keeps of a GLM."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy.special import ndtr

from coterie.arrays import Floats, Words
from coterie.learn.design import Design
from coterie.learn.glm.settings import FamilyName, GlmSettings
from coterie.learn.models import ModelManifest
from coterie.learn.soundness import checking, distinct, require, require_arrays, require_manifest
from coterie.store.parts import load_part, save_part

_MOST_DEVIATIONS = 2**16  # no value among n is more than √n standard deviations from their mean


class Target(BaseModel):
    """What only the label holder knows of the task."""

    classes: list[str] | None
    start: float
    scale: float
    has_offset: bool
    alone: list[float] | None  # its own columns' fit without any partner's; None if horizontal


class GlmManifest(ModelManifest):
    kind: Literal["glm"] = "glm"
    version: int = 1
    settings: GlmSettings
    family: FamilyName
    widths: dict[str, int]  # terms by party (a site lists itself); the intercept leads the holder's
    design: Design
    iterations: int
    converged: bool
    degenerate: bool  # some combination of terms was too faint to fit
    target: Target | None


@dataclass(frozen=True)
class Part:
    """A model of a horizontal table has an empty `share`, and every coefficient in `opened`."""

    manifest: GlmManifest
    share: Words  # of every party's coefficients: alone, it is uniformly random
    opened: Floats | None  # as `inference.open_coefficients` gives them

    def coefficients(self) -> pl.DataFrame | None:
        if self.opened is None:
            return None
        design, (values, errors) = self.manifest.design, self.opened.copy()
        names, spreads = design.names, [term.spread for term in design.terms]
        if target := self.manifest.target:
            names, spreads = ["(intercept)", *names], [1.0, *spreads]
            values[0] += target.start
        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = 2 * ndtr(-np.abs(values / errors))
        numbers = {
            "coefficient": values / spreads,
            "standard_error": errors / spreads,
            "standardised": values,
            "p_value": p_values,
        }
        return pl.DataFrame({"term": pl.Series(names, dtype=pl.String)} | numbers).fill_nan(None)

    def save(self, folder: Path) -> None:
        opened = {} if self.opened is None else {"opened": self.opened}
        save_part(folder, self.manifest, {"share": self.share} | opened)

    @classmethod
    def load(cls, folder: Path) -> "Part":
        manifest, arrays = load_part(folder, GlmManifest)
        design, target, widths = manifest.design, manifest.target, manifest.widths
        own, opened = len(design.terms) + (target is not None), arrays.get("opened")
        vertical = manifest.layout == "vertical"
        with checking(folder):
            require_manifest(manifest, design.columns, target is not None)
            _require_terms(design, vertical)
            require(widths[manifest.party] == own, min(widths.values()) >= 0)
            require({*widths} == {*manifest.parties} or not vertical)
            require_arrays(np.uint64, (sum(widths.values()) if vertical else 0,), arrays["share"])
            if opened is not None or not vertical:
                require_arrays(np.float64, (2, own), arrays["opened"])
                require(np.isfinite(arrays["opened"][0]))
            if target:
                _require_target(target, manifest.family)
                require(len(target.alone or ()) == own if vertical else target.alone is None)
            return cls(manifest, arrays["share"], opened)


def _require_terms(design: Design, vertical: bool) -> None:
    for term in design.terms:
        categories = design.columns[term.column].categories or []
        require(term.kind != "category" or term.category < len(categories))
        farthest = max(term.high - term.mean, term.mean - term.low)
        require(not vertical or farthest <= _MOST_DEVIATIONS * term.spread)
    require(np.isfinite([(t.mean, t.spread, t.low, t.high) for t in design.terms]))


def _require_target(target: Target, family: FamilyName) -> None:
    classes = target.classes or []
    require(np.isfinite([target.start, target.scale, *(target.alone or ())]), target.scale > 0)
    require(
        distinct(classes), len(classes) == 2 if family == "binomial" else target.classes is None
    )
