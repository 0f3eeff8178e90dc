"""What each party keeps of a model of shared trees."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from coterie.arrays import Flags, Words
from coterie.learn.boost.model import (
    Forest,
    Target,
    alone_arrays,
    checked_alone,
    read_splits,
    require_splits,
    require_target,
)
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.splits import Splits
from coterie.learn.columns import Column
from coterie.learn.models import ModelManifest
from coterie.learn.soundness import checking, require, require_arrays, require_manifest
from coterie.store.parts import load_part, save_part


class SharedTarget(Target):
    scale: float  # the unit of the leaves


class SharedManifest(ModelManifest):
    kind: Literal["shared-boost"] = "shared-boost"
    version: int = 1
    settings: BoostSettings
    columns: list[Column]
    target: SharedTarget | None


@dataclass(frozen=True)
class Trees:
    """Full trees, as one party knows them. The children of node i are 2i + 1 and 2i + 2."""

    splits: Splits  # our own, by tree and then node
    owned: Flags  # (trees, nodes): where they are
    leaves: Words  # (trees, nodes + 1): our share, which alone is uniformly random


@dataclass(frozen=True)
class Part:
    manifest: SharedManifest
    held: Trees
    alone: tuple[Splits, Forest] | None = None  # the label holder's model without any partner

    @property
    def trees(self) -> int:
        return len(self.held.leaves)

    def importances(self) -> dict[str, float]:
        """The number of splits on each own column. Nobody knows a gain."""
        return self.held.splits.by_column()

    def save(self, folder: Path) -> None:
        held = self.held.splits.arrays() | {"owned": self.held.owned, "leaves": self.held.leaves}
        save_part(folder, self.manifest, held | alone_arrays(self.alone))

    @classmethod
    def load(cls, folder: Path) -> "Part":
        manifest, arrays = load_part(folder, SharedManifest)
        columns, settings, target = manifest.columns, manifest.settings, manifest.target
        trees, leaves = settings.n_estimators, 2**settings.max_depth
        with checking(folder):
            require_manifest(manifest, columns, target is not None)
            held = Trees(read_splits(columns, arrays), arrays["owned"], arrays["leaves"])
            require_splits(held.splits)
            require_arrays(np.uint64, (trees, leaves), held.leaves)
            require_arrays(np.bool_, (trees, leaves - 1), held.owned)
            require(manifest.layout == "vertical", held.owned.sum() == len(held.splits))
            if target is None:
                return cls(manifest, held)
            require_target(target)
            require(len(target.start) == 1, np.isfinite(target.scale))
            return cls(manifest, held, checked_alone(columns, arrays, target, settings.max_depth))
