"""What each party keeps of a boosted model."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from coterie.arrays import Array, Floats, Ints
from coterie.learn.boost.settings import BoostSettings, ObjectiveName
from coterie.learn.boost.splits import Column, Splits
from coterie.store.parts import PartManifest, damaged, load_part, save_part

LEAF, OWN = -1, 0  # a node's owner; partners are 1, 2, ... in name order


@dataclass
class Tree:
    """A tree as it grows. `wins` (partners, depths) counts the nodes that each partner won."""

    wins: Ints
    levels: list[tuple[Floats, Ints, Ints, Floats]] = field(default_factory=list)

    def add_level(self, value: Floats, owner: Ints, split: Ints, gain: Floats) -> None:
        self.levels.append((value, owner, np.where(owner == LEAF, 0, split), gain))

    def add_leaves(self, value: Floats) -> None:
        leaves = np.full(len(value), LEAF)
        self.add_level(value, leaves, leaves, np.zeros(len(value)))


@dataclass(frozen=True)
class Forest:
    """The label holder's trees. Nodes are in level order, tree after tree."""

    root: Ints  # (trees,)
    wins: Ints  # (trees, partners, depths)
    value: Floats  # what a row gets if it ends here
    owner: Ints
    split: Ints  # one of our splits, or a place among those the owner won at this tree and depth
    gain: Floats
    left: Ints  # the right child follows it; a leaf points to itself

    @classmethod
    def of(cls, trees: list[Tree]) -> "Forest":
        levels = [level for tree in trees for level in tree.levels]
        value, owner, split, gain = map(np.concatenate, zip(*levels, strict=True))
        sizes = np.array([sum(len(level[0]) for level in tree.levels) for tree in trees])
        # Before a node's children come the children of all earlier nodes, and all roots so far.
        divided = owner != LEAF
        left = 2 * (np.cumsum(divided) - 1) + np.repeat(np.arange(len(trees)) + 1, sizes)
        left = np.where(divided, left, np.arange(len(owner)))
        wins = np.array([tree.wins for tree in trees])
        return cls(np.cumsum(sizes) - sizes, wins, value, owner, split, gain, left)


class Target(BaseModel):
    """What only the label holder knows of the task."""

    objective: ObjectiveName
    classes: list[str] | None
    start: float
    history: dict[str, list[float]]


class BoostManifest(PartManifest):
    kind: Literal["boost"] = "boost"
    version: int = 1
    label_holder: str
    settings: BoostSettings
    columns: list[Column]
    target: Target | None


@dataclass(frozen=True)
class Part:
    manifest: BoostManifest
    splits: Splits  # this party's own, by tree and then depth
    held: Forest | Ints  # a partner holds only how many nodes it won: (trees, depths)

    @property
    def trees(self) -> int:
        return len(self.held.root if isinstance(self.held, Forest) else self.held)

    @property
    def partners(self) -> list[str]:
        return [party for party in self.manifest.parties if party != self.manifest.label_holder]

    def importances(self) -> dict[str, float]:
        """By own column: total gain at the label holder, and number of splits at a partner."""
        gains = self.held.gain[self.held.owner == OWN] if isinstance(self.held, Forest) else None
        totals = np.bincount(self.splits.feature, gains, len(self.splits.columns))
        return {c.name: float(total) for c, total in zip(self.splits.columns, totals, strict=True)}

    def partner_importances(self) -> dict[str, float]:
        if not isinstance(forest := self.held, Forest):
            return {}
        partners = enumerate(self.partners, OWN + 1)
        return {name: float(forest.gain[forest.owner == who].sum()) for who, name in partners}

    def save(self, folder: Path) -> None:
        held = vars(self.held) if isinstance(self.held, Forest) else {"wins": self.held}
        save_part(folder, self.manifest, self.splits.arrays() | held)

    @classmethod
    def load(cls, folder: Path) -> "Part":
        manifest, arrays = load_part(folder, BoostManifest)
        try:
            splits = Splits(manifest.columns, *_pick(arrays, Splits))
            held = Forest(*_pick(arrays, Forest)) if manifest.target else arrays["wins"]
            part = cls(manifest, splits, held)
            part.importances()  # fails if the arrays and the columns do not fit together
        except (KeyError, IndexError, TypeError, ValueError):
            raise damaged(folder) from None
        return part


def _pick(arrays: dict[str, Array], kind: type) -> list[Array]:
    return [arrays[item.name] for item in fields(kind) if item.name != "columns"]
