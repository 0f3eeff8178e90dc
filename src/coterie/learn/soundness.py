"""Checks that a loaded model's pieces fit together. A checksum only shows that nobody slipped."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from coterie.arrays import Array
from coterie.errors import CoterieError
from coterie.learn.columns import MAX_CATEGORIES, Column
from coterie.learn.models import ModelManifest
from coterie.learn.rules import validate
from coterie.store.parts import damaged


@contextmanager
def checking(folder: Path) -> Iterator[None]:
    """A missing array or a failed `require` in this block means that the model is damaged."""
    try:
        yield
    except (LookupError, ValueError):
        raise damaged(folder) from None
    except CoterieError as error:
        raise CoterieError(f"{folder}: {error}") from None


def require(*conditions: Any) -> None:
    """Each must hold; an array, throughout."""
    if not all(map(np.all, conditions)):
        raise ValueError


def require_arrays(dtype: type, shape: tuple[int, ...], *arrays: Array) -> None:
    require(*(array.dtype == dtype and array.shape == shape for array in arrays))


def require_manifest(manifest: ModelManifest, columns: Sequence[Column], has_target: bool) -> None:
    require(
        distinct(manifest.parties),
        {manifest.party, manifest.label_holder} <= {*manifest.parties},
        has_target == (manifest.party == manifest.label_holder),
        has_target or manifest.layout == "vertical",
        distinct([column.name for column in columns]),
    )
    for column in columns:
        categories = column.categories or []
        require(distinct(categories), len(categories) <= MAX_CATEGORIES)
    validate(manifest.rules)


def distinct(names: Sequence[str]) -> bool:
    return len(set(names)) == len(names)
