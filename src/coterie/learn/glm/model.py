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
from coterie.store.parts import damaged, load_part, save_part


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
        share, target = arrays.get("share", np.zeros(0)), manifest.target
        own = len(manifest.design.terms) + (target is not None)
        opened = arrays.get("opened")
        if manifest.layout == "horizontal":
            whole = target and opened is not None and opened.shape == (2, own)
        else:
            whole = share.shape == (sum(manifest.widths.values()),) and (
                target is None or len(target.alone or ()) == own
            )
        if (
            not whole
            or share.dtype != np.uint64
            or manifest.widths.get(manifest.party) != own
            or any(term.column >= len(manifest.design.columns) for term in manifest.design.terms)
        ):
            raise damaged(folder)
        return cls(manifest, share, opened)
