"""What each party keeps of a boosted model."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from coterie.arrays import Array, Floats, Ints
from coterie.learn.boost.settings import BoostSettings, ObjectiveName
from coterie.learn.boost.splits import Splits
from coterie.learn.columns import Column
from coterie.learn.models import ModelManifest
from coterie.learn.soundness import checking, distinct, require, require_arrays, require_manifest
from coterie.store.parts import load_part, save_part

LEAF, OWN = -1, 0  # a node's owner; partners are 1, 2, ... in name order
_ALONE = "alone."


@dataclass
class Tree:
    """A tree as it grows. `wins` (partners, depths) counts the nodes that each partner won."""

    wins: Ints
    levels: list[tuple[Floats, Floats, Ints, Ints, Floats]] = field(default_factory=list)

    def add_level(
        self, value: Floats, cover: Floats, owner: Ints, split: Ints, gain: Floats
    ) -> None:
        self.levels.append((value, cover, owner, np.where(owner == LEAF, 0, split), gain))

    def add_leaves(self, value: Floats, cover: Floats) -> None:
        leaves = np.full(len(value), LEAF)
        self.add_level(value, cover, leaves, leaves, np.zeros(len(value)))


@dataclass(frozen=True)
class Forest:
    """The label holder's trees. Nodes are in level order, tree after tree."""

    root: Ints  # (trees,)
    wins: Ints  # (trees, partners, depths)
    value: Floats  # what a row gets if it ends here
    cover: Floats  # the hessians of the training rows that came here
    owner: Ints
    split: Ints  # one of our splits, or a place among those the owner won at this tree and depth
    gain: Floats
    left: Ints  # the right child follows it; a leaf points to itself

    @classmethod
    def of(cls, trees: list[Tree]) -> "Forest":
        levels = [level for tree in trees for level in tree.levels]
        value, cover, owner, split, gain = map(np.concatenate, zip(*levels, strict=True))
        sizes = np.array([sum(len(level[0]) for level in tree.levels) for tree in trees])
        # Before a node's children come the children of all earlier nodes, and all roots so far.
        divided = owner != LEAF
        left = 2 * (np.cumsum(divided) - 1) + np.repeat(np.arange(len(trees)) + 1, sizes)
        left = np.where(divided, left, np.arange(len(owner)))
        wins = np.array([tree.wins for tree in trees])
        return cls(np.cumsum(sizes) - sizes, wins, value, cover, owner, split, gain, left)

    def trees(self) -> list[Tree]:
        """What `of` makes this forest from."""
        arrays = self.value, self.cover, self.owner, self.split, self.gain
        nodes = zip(*(np.split(array, self.root[1:]) for array in arrays), strict=True)
        return [Tree(wins, [tree]) for wins, tree in zip(self.wins, nodes, strict=True)]


@dataclass(frozen=True)
class Win:
    """A node that a partner won."""

    depth: int
    candidate: int


def tally(trees: list[list[Win]], candidates: Splits, depths: int) -> tuple[Splits, Ints]:
    """A partner's splits, and how many it has at each tree and depth."""
    counts = np.zeros((len(trees), depths), np.int64)
    for tree, wins in enumerate(trees):
        for win in wins:
            counts[tree, win.depth] += 1
    chosen = np.array([win.candidate for wins in trees for win in wins], np.int64)
    return candidates.take(chosen), counts


class Target(BaseModel):
    """What only the label holder knows of the task."""

    model_config = ConfigDict(ser_json_inf_nan="constants")  # a site with one class has no AUC

    objective: ObjectiveName
    classes: list[str] | None
    start: list[float]  # for each output
    has_offset: bool
    history: dict[str, list[float]] = {}


class BoostManifest(ModelManifest):
    kind: Literal["boost"] = "boost"
    version: int = 1
    settings: BoostSettings
    columns: list[Column]
    target: Target | None


@dataclass(frozen=True)
class Part:
    manifest: BoostManifest
    splits: Splits  # this party's own, by tree and then depth
    held: Forest | Ints  # a partner holds only how many nodes it won: (trees, depths)
    alone: tuple[Splits, Forest] | None = None  # the label holder's model without any partner

    @property
    def trees(self) -> int:
        return len(self.held.root if isinstance(self.held, Forest) else self.held)

    def importances(self) -> dict[str, float]:
        """By own column: total gain at the label holder, and number of splits at a partner."""
        gains = self.held.gain[self.held.owner == OWN] if isinstance(self.held, Forest) else None
        return self.splits.by_column(gains)

    def partner_importances(self) -> dict[str, float]:
        if not isinstance(forest := self.held, Forest):
            return {}
        partners = enumerate(self.manifest.partners, OWN + 1)
        return {name: float(forest.gain[forest.owner == who].sum()) for who, name in partners}

    def save(self, folder: Path) -> None:
        held = vars(self.held) if isinstance(self.held, Forest) else {"wins": self.held}
        save_part(folder, self.manifest, self.splits.arrays() | held | alone_arrays(self.alone))

    @classmethod
    def load(cls, folder: Path) -> "Part":
        manifest, arrays = load_part(folder, BoostManifest)
        columns, depth, target = manifest.columns, manifest.settings.max_depth, manifest.target
        with checking(folder):
            require_manifest(manifest, columns, target is not None)
            splits = read_splits(columns, arrays)
            require_splits(splits)
            if target is None:
                wins = arrays["wins"]
                require(wins.ndim == 2, wins.size)
                _require_wins(wins, (len(wins), depth))
                require(wins.sum() == len(splits))
                return cls(manifest, splits, wins)
            forest = read_forest(arrays)
            require_target(target)
            require_forest(splits, forest, target, len(manifest.partners), depth)
            alone = checked_alone(columns, arrays, target, depth) if manifest.partners else None
            return cls(manifest, splits, forest, alone)


def require_target(target: Target) -> None:
    classes, kind = target.classes or [], target.objective.partition(":")[0]
    require(distinct(classes), np.isfinite(target.start))
    if kind == "multi":
        require(len(target.start) == len(classes) >= 2)
    else:
        require(len(target.start) == 1)
        require(len(classes) == 2 if kind == "binary" else target.classes is None)


def require_splits(splits: Splits) -> None:
    shape = (splits.feature.size,)
    require_arrays(np.int64, shape, splits.feature)
    require_arrays(np.float64, shape, splits.low, splits.high)
    require_arrays(np.bool_, shape, splits.missing)
    require(splits.feature >= 0, splits.feature < len(splits.columns))


def require_forest(
    splits: Splits, forest: Forest, target: Target, partners: int, depth: int
) -> None:
    """Every node is reached once, within `depth` steps, and its split exists."""
    trees, size, owner, split = forest.root.size, forest.owner.size, forest.owner, forest.split
    require_arrays(np.int64, (trees,), forest.root)
    require_arrays(np.int64, (size,), owner, split, forest.left)
    require_arrays(np.float64, (size,), forest.value, forest.cover, forest.gain)
    _require_wins(forest.wins, (trees, partners, depth))
    require(trees, trees % len(target.start) == 0, np.isfinite(forest.value))
    require(owner >= LEAF, owner <= partners, split >= 0, split[owner == OWN] < len(splits))
    require(forest.left[owner == LEAF] == np.flatnonzero(owner == LEAF))
    nodes, tree, reached = forest.root, np.arange(trees), np.zeros(size, np.int64)
    for level in range(depth + 1):
        require(nodes >= 0, nodes < size)
        np.add.at(reached, nodes, 1)
        require(reached[nodes] == 1)
        divided = owner[nodes] != LEAF
        nodes, tree = nodes[divided], tree[divided]
        if (theirs := owner[nodes] > OWN).any():
            where = tree[theirs], owner[nodes[theirs]] - 1, level
            require(split[nodes[theirs]] < forest.wins[where])
        nodes, tree = np.append(forest.left[nodes], forest.left[nodes] + 1), np.tile(tree, 2)
    require(not len(nodes), reached)


def _require_wins(wins: Ints, shape: tuple[int, ...]) -> None:
    require_arrays(np.int64, shape, wins)
    require(wins >= 0, wins <= 2 ** np.arange(shape[-1]))


def checked_alone(
    columns: list[Column], arrays: dict[str, Array], target: Target, depth: int
) -> tuple[Splits, Forest]:
    splits, forest = read_alone(columns, arrays)
    require_splits(splits)
    require_forest(splits, forest, target, 0, depth)
    return splits, forest


def alone_arrays(alone: tuple[Splits, Forest] | None) -> dict[str, Array]:
    arrays = alone[0].arrays() | vars(alone[1]) if alone else {}
    return {_ALONE + name: array for name, array in arrays.items()}


def read_alone(columns: list[Column], arrays: dict[str, Array]) -> tuple[Splits, Forest]:
    return read_splits(columns, arrays, _ALONE), read_forest(arrays, _ALONE)


def read_forest(arrays: dict[str, Array], prefix: str = "") -> Forest:
    return Forest(*_pick(arrays, Forest, prefix))


def read_splits(columns: list[Column], arrays: dict[str, Array], prefix: str = "") -> Splits:
    return Splits(columns, *_pick(arrays, Splits, prefix))


def _pick(arrays: dict[str, Array], kind: type, prefix: str = "") -> list[Array]:
    return [arrays[prefix + item.name] for item in fields(kind) if item.name != "columns"]
