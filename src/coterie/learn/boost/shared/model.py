"""What each party keeps of a model of shared trees."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from coterie.arrays import Flags, Words
from coterie.learn.boost.model import Forest, Target, alone_arrays, read_alone, read_splits
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.boost.splits import Splits
from coterie.learn.columns import Column
from coterie.learn.models import ModelManifest
from coterie.store.parts import damaged, load_part, save_part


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
        trees, leaves = manifest.settings.n_estimators, 2**manifest.settings.max_depth
        try:
            held = Trees(read_splits(manifest.columns, arrays), arrays["owned"], arrays["leaves"])
            alone = read_alone(manifest.columns, arrays) if manifest.target else None
            held.splits.by_column()  # fails if the arrays and the columns do not fit together
        except (KeyError, IndexError, TypeError, ValueError):
            raise damaged(folder) from None
        if (
            (held.leaves.dtype, held.leaves.shape) != (np.dtype(np.uint64), (trees, leaves))
            or (held.owned.dtype, held.owned.shape) != (np.dtype(np.bool_), (trees, leaves - 1))
            or held.owned.sum() != len(held.splits)
        ):
            raise damaged(folder)
        return cls(manifest, held, alone)
