"""Record files as a source of rows. The `.db` index is never needed."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from coterie.data.blocks import Block, Field, Indices
from coterie.data.records import decode, shards
from coterie.data.records.header import Header, damaged
from coterie.data.records.locate import BadRow, Locator, row_groups
from coterie.data.records.mapping import Mapped
from coterie.errors import CoterieError, suggestion

PathLike: TypeAlias = str | os.PathLike[str]
FILES_CHECKED = 16  # at each read, for having shrunk: it costs a system call each


class Records:
    """One path opens its whole set, and a list opens just those files.

    Besides what a `Source` has: `paths`, `encrypted`, and the first file's `header`, with the
    `version`, `page_size`, `index_fields` and `description` from it.
    """

    def __init__(
        self, paths: PathLike | Iterable[PathLike], key: str | bytes | None = None
    ) -> None:
        named = None
        if isinstance(paths, str | os.PathLike):
            path = _absolute(paths)
            self._mapped = Mapped([path], key)
            named = self._mapped.header(path)
            self.paths = shards.members(path, named)
        else:
            self.paths = [_absolute(p) for p in (paths if isinstance(paths, Iterable) else [paths])]
            if not self.paths:
                raise CoterieError("No record files were given. Give a path or a list of paths.")
        if named is None or len(self.paths) > 1:
            self._mapped = Mapped(self.paths, key)
        self._key, self.encrypted = key, key is not None
        self._lay_out(named)
        self.fields: dict[str, Field] = {n: c.field for n, c in self.header.columns.items()}
        self.version, self.page_size = self.header.version, self.header.page_size
        self.index_fields, self.description = self.header.indexed, self.header.description
        self.row_bytes = max(self._blobs.row_bytes + self._raws.row_bytes, 1)

    def _lay_out(self, named: Header | None) -> None:
        """Check each file's header, and keep only where its row groups are."""
        self.header = self._mapped.header(self.paths[0])
        self.files: list[tuple[str, int]] = []
        groups = []
        for place, path in enumerate(self.paths):
            file = self._mapped.files[path]
            header = self._mapped.header(path) if place else self.header
            if self.encrypted and not file.encrypted:  # whoever gives a key expects its protection
                raise CoterieError(f"{path} is not encrypted. Open it without a key.")
            if named:
                shards.check_member(path, header, place, named)
            shards.check_alike(path, header, self.paths[0], self.header)
            spans = row_groups(file, header)
            groups += spans
            self.files.append((str(path), sum(blob.rows for blob, _ in spans)))
        self._first_rows = np.cumsum([0, *(rows for _, rows in self.files)])
        words, length = self._mapped.words, decode.blob_length(self.header)
        self._blobs = Locator(words, [blob for blob, _ in groups], length)
        self._raws = Locator(words, [raw for _, raw in groups])
        self._layout = hashlib.sha256(repr((self.header.columns, groups)).encode()).digest()

    def __len__(self) -> int:
        return int(self._first_rows[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.paths, self._key, self._layout)

    def read(self, indices: Indices, columns: Sequence[str]) -> Block:
        """Those rows, in that order and perhaps repeated, in fresh memory."""
        rows = np.ascontiguousarray(indices, np.int64)
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(self):
            row = rows.min() if rows.min() < 0 else rows.max()
            raise CoterieError(f"There is no row {row}: the files have {len(self)}, from 0.")
        for name in columns:
            if name not in self.fields:
                advice = suggestion(name, self.fields)
                raise CoterieError(f"{self.paths[0]} has no column {name!r}. {advice}")
        for place in set(self._file_of(rows[:: len(rows) // FILES_CHECKED + 1]).tolist()):
            self._mapped.files[self.paths[place]].check_unshrunk()

        block: Block = {}
        blobs = set(columns).intersection(self.header.blob_fields)
        try:
            if blobs:
                block |= decode.blobs(self._mapped, self.header, self._blobs.find(rows), blobs)
            if scalars := set(columns) - blobs:
                block |= decode.scalars(self._mapped, self.header, self._raws.find(rows), scalars)
        except BadRow as bad:
            place = self._file_of(np.array([bad.row]))[0]
            where = f"row {bad.row - self._first_rows[place]} (page {bad.page})"
            raise damaged(self.paths[place], where, bad.problem) from None
        return {name: block[name] for name in columns}

    def _file_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self._first_rows, rows, "right") - 1


def _absolute(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise CoterieError(f"Record files are named by paths, not by {type(path).__name__}.")
    return Path(path).absolute()


def _reopen(paths: list[Path], key: str | bytes | None, layout: bytes) -> Records:
    records = Records(paths, key)
    if records._layout != layout:
        raise CoterieError(f"The files of {paths[0]} have changed. Open them again.")
    return records
