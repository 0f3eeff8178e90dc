"""Write sharded, indexed record files, whole or not at all."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from coterie.data.blocks import Block, Column, Ragged
from coterie.data.records.conform import Misfit, conform, declared_columns, infer_field
from coterie.data.records.encode import deal, encode
from coterie.data.records.header import ColumnType, Header, IndexField, Schema, read_header
from coterie.data.records.index import check_index, write_index
from coterie.data.records.pages import Scribe, Shard
from coterie.data.records.staging import Staging
from coterie.errors import CoterieError

MAX_SHARDS = 1000
HEADER_SIZE = 1 << 20  # lists about 20 GB of pages; both sizes grow when they must
PAGE_SIZE = 4 << 20
MAX_ROW_BYTES = 1 << 31
_STEP_BYTES = 1 << 20  # encoded at once for each shard, to stay in the processor's cache
_STEP_ROWS = 4096
_ROWS_TO_INFER_FROM = 1000
_MUTABLE = (np.ndarray, list, bytearray)


class RecordWriter:
    """Writes MindRecord files, which appear all together at `commit` or a clean end of `with`.

    `schema` is MindSpore's, as in {"x": {"type": "float32", "shape": [-1]}}, or maps names to
    Fields. Without one, the columns are those of the files appended to, or of the first rows.
    Several shards are named `path` plus a number. Row i goes to shard i % shards, and is read
    back shard after shard. Appending keeps the set's shards, and copies its files.
    Any error abandons the whole write and leaves what was there before.
    """

    def __init__(
        self,
        path: str | Path,
        schema: Mapping[str, Any] | None = None,
        *,
        shards: int = 1,
        index: Sequence[str] | None = None,
        append: bool = False,
        overwrite: bool = False,
        description: str = "",
    ) -> None:
        if type(shards) is not int or not 1 <= shards <= MAX_SHARDS:
            raise CoterieError(f"shards must be a whole number from 1 to {MAX_SHARDS}.")
        if append and overwrite:
            raise CoterieError("Choose either append or overwrite, not both.")
        self.path = Path(path).absolute()
        if self.path.is_dir():
            raise CoterieError(f"{path} is a folder. Give a name for the files in it.")
        self.rows = 0  # written by this writer
        self._index = [index] if isinstance(index, str) else None if index is None else list(index)
        self._description, self._overwrite = description, overwrite
        self._columns: dict[str, ColumnType] = {}
        self._shards: list[Shard] = []
        self._scribe = Scribe()
        self._staging: Staging | None = None
        self._committed = self._failed = False
        self._step = 16  # rows encoded at once, until their size is known
        digits = len(str(shards - 1))
        numbers = [f"{n:0{digits}}" for n in range(shards)] if shards > 1 else [""]
        self._names = [self.path.name + number for number in numbers]
        with self._on_disk():
            columns = None if schema is None else declared_columns(schema)
            self._staging = Staging(_stem(self.path, _existing_set(self.path)))
            self._old = _existing_set(self.path)
            if append and self._old:
                self._continue(columns, shards)
                return
            self._check_names()
            if columns:
                self._start(columns)

    @property
    def files(self) -> list[Path]:
        """The data files, each of which has a .db beside it."""
        return [self.path.with_name(name) for name in self._names]

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self._open_staging()
        with self._aborting():
            if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
                raise CoterieError("Give write a list of rows, or give write_columns the columns.")
            # A generator may fill the same dict or array again for its next row.
            source = iter(rows) if isinstance(rows, Sequence) else map(_snapshot, rows)
            while some := list(islice(source, self._step if self._shards else _ROWS_TO_INFER_FROM)):
                self.write_columns(self._by_column(some))

    def write_columns(self, block: Block) -> None:
        self._open_staging()
        with self._on_disk():
            count = _row_count(block)
            if not self._shards and (count or not any(isinstance(c, list) for c in block.values())):
                self._start(declared_columns({n: infer_field(c) for n, c in block.items()}))
            if count:
                self._check_keys(block, self._columns, self.rows)
            done = 0
            while done < count:
                stop = min(done + self._step, count)
                self._add({name: self._checked(name, block[name], done, stop) for name in block})
                done = stop

    def commit(self) -> None:
        if self._committed:
            return
        staging = self._open_staging()
        with self._on_disk():
            if not self._shards:
                raise CoterieError(f"No rows were written to {self.path}. Give rows or a schema.")
            self._make_room("header_size", max(len(s.header.to_bytes()) for s in self._shards))
            for shard, file in zip(self._shards, self.files, strict=True):
                shard.finish()
                write_index(shard.path, shard.header, file)
            self._check_names()
            staging.publish(_with_indexes(self._old + self._names))
            self._committed = True
        self.abort()

    def abort(self) -> None:
        """Drop whatever has not been committed."""
        staging, self._staging = self._staging, None
        if staging:
            self._scribe.close()
            with suppress(OSError):  # the files are readable as they are; the next writer tidies
                staging.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and (self._staging or self._failed):
            self.commit()
        self.abort()

    def __del__(self) -> None:
        if hasattr(self, "_staging"):
            self.abort()

    def _open_staging(self) -> Staging:
        if self._staging is None:
            state = "has committed" if self._committed else "was abandoned, and wrote nothing"
            raise CoterieError(f"The writer of {self.path} {state}. Open a new one.")
        return self._staging

    @contextmanager
    def _aborting(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._failed = True
            self.abort()
            raise

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        """Apart from `_aborting`, so that errors from the caller's own rows pass unchanged."""
        with self._aborting():
            try:
                yield
            except (OSError, sqlite3.Error) as error:
                raise CoterieError(
                    f"Cannot write {self.path}: {getattr(error, 'strerror', None) or error}. "
                    "Choose a place that you may write to and that has room."
                ) from error

    def _check_names(self) -> None:
        """Only files of the set at `path` may be replaced, and only when that was asked for."""
        for name in _with_indexes(self._old + self._names):
            file = self.path.with_name(name)
            if file.exists() and not self._overwrite:
                raise CoterieError(
                    f"{file} already exists. Append to it, overwrite it, or choose another name."
                )
            if file.is_dir():
                raise CoterieError(f"Cannot write {file}: a folder has that name. Choose another.")
        for file in self.files:
            if file.name not in self._old and file.exists() and _existing_set(file)[1:]:
                raise CoterieError(f"{file} belongs to another set. Choose another name.")

    def _start(self, columns: dict[str, ColumnType]) -> None:
        check_index(self._index or [], columns)
        self._columns = columns
        for number, name in enumerate(self._names):
            header = Header(
                version="3.0",
                header_size=HEADER_SIZE,
                page_size=PAGE_SIZE,
                schema=[Schema.of(columns, self._description)],
                index_fields=[IndexField(index_field=n) for n in self._index or []] or None,
                page=None,
                shard_addresses=self._names,
                shard_id=number,
            )
            self._shards.append(Shard(self._scribe, self._open_staging().new / name, header))

    def _continue(self, columns: dict[str, ColumnType] | None, shards: int) -> None:
        self._names, self._overwrite = self._old, True
        headers = [read_header(file) for file in self.files]
        first = headers[0]
        if columns not in (None, first.columns):
            raise CoterieError(f"{self.path} has another schema. Leave out yours to append.")
        if shards not in (1, len(headers)):
            raise CoterieError(f"{self.path} has {len(headers)} shards. Leave out shards.")
        index = first.indexed if self._index is None else self._index
        check_index(index, first.columns)
        self._columns = first.columns
        changes = {
            "shard_addresses": self._names,
            "index_fields": [IndexField(index_field=name) for name in index] or None,
            "schemas": [Schema.of(first.columns, self._description or first.description)],
        }
        for file, header in zip(self.files, headers, strict=True):
            shared = ("version", "header_size", "page_size", "columns", "shard_addresses")
            if any(getattr(header, key) != getattr(first, key) for key in shared):
                raise CoterieError(f"{file} is not of the same set as {self.files[0]}. Restore it.")
            staged = self._open_staging().new / file.name
            self._shards.append(
                Shard(self._scribe, staged, header.model_copy(update=changes), file)
            )

    def _by_column(self, rows: list[Any]) -> Block:
        names = self._columns or rows[0]
        if set(map(type, rows)) != {dict} or set(map(len, rows)) != {len(names)}:
            self._check_rows(rows, names)
        try:
            return {name: [row[name] for row in rows] for name in names}
        except KeyError:
            self._check_rows(rows, names)
            raise

    def _check_rows(self, rows: list[Any], names: Iterable[str]) -> None:
        for number, row in enumerate(rows, self.rows):
            if not isinstance(row, Mapping):
                raise self._bad_row(number, f"expected a dict, not {type(row).__name__}")
            self._check_keys(row, names, number)

    def _check_keys(self, row: Mapping[str, Any], names: Iterable[str], number: int) -> None:
        for name in sorted(set(row) ^ set(names), key=str):
            problem = "is not in the schema" if name in row else "is missing"
            raise self._bad_row(number, f"column {name!r} {problem}")

    def _checked(self, name: str, values: Column, start: int, stop: int) -> Column:
        try:
            return conform(_slice(values, start, stop), self._columns[name])
        except Misfit:
            for row in range(start, stop):
                try:
                    conform(_slice(values, row, row + 1), self._columns[name])
                except Misfit as why:
                    number = self.rows + row - start
                    raise self._bad_row(number, f"in column {name!r}, {why}") from None
            raise

    def _bad_row(self, number: int, problem: str) -> CoterieError:
        return CoterieError(
            f"Cannot write row {number} (counting from 0) to {self.path}: {problem}. "
            "Convert the row, or give a schema that fits it. Nothing was written."
        )

    def _add(self, block: Block) -> None:
        blobs, raws = encode(block, self._columns, self._shards[0].header.version == "3.0")
        sizes = np.maximum(np.diff(blobs.offsets), np.diff(raws.offsets))
        if sizes.max() > MAX_ROW_BYTES:
            raise self._bad_row(self.rows + int(sizes.argmax()), "it is larger than 2 GiB")
        self._make_room("page_size", int(sizes.max()))
        count, turn = len(self._shards), sum(shard.rows for shard in self._shards)
        for first in range(min(count, len(blobs))):
            shard = self._shards[(turn + first) % count]
            shard.add(deal(blobs, first, count), deal(raws, first, count))
        self.rows += len(blobs)
        spread = min(count, 32)
        self._step = max(1, min(_STEP_ROWS, int(_STEP_BYTES / sizes.mean())) * spread)

    def _make_room(self, setting: str, needed: int) -> None:
        """All of a set's files have the same sizes. Powers of two keep the moves few."""
        if needed > getattr(self._shards[0].header, setting):
            for shard in self._shards:
                shard.resize(**{setting: 1 << (needed - 1).bit_length()})


def _existing_set(path: Path) -> list[str]:
    """The data files of the set that `path` is a member of, or whose names it begins."""
    for file in (path, *(path.with_name(path.name + "0" * digits) for digits in (1, 2, 3))):
        if not file.is_file():
            continue
        try:
            names = read_header(file).shard_addresses
        except CoterieError:
            if file != path and Path(f"{file}.db").exists():
                raise  # a damaged set must not pass for no set
            names = []
        whole = len(names) > 1 and file.name in names and all(n == Path(n).name for n in names)
        if file == path:
            if len(names) > 1 and not whole:
                raise CoterieError(f"{path} is a renamed shard. Restore its name or remove it.")
            return names if whole else [path.name]
        if whole and _stem(file, names) == path:
            return names
    return []


def _stem(path: Path, names: list[str]) -> Path:
    """The name that a set was written under, whichever member `path` is."""
    if len(names) > 1 and (found := re.fullmatch(f"(.+)0{{{len(str(len(names) - 1))}}}", names[0])):
        return path.with_name(found[1])
    return path


def _with_indexes(names: list[str]) -> list[str]:
    return [name + suffix for name in dict.fromkeys(names) for suffix in ("", ".db")]


def _snapshot(row: Any) -> Any:
    if not isinstance(row, Mapping):
        return row
    return {n: v.copy() if isinstance(v, _MUTABLE) else v for n, v in row.items()}


def _row_count(block: Block) -> int:
    if not isinstance(block, Mapping) or not block:
        raise CoterieError("Give at least one column, by name.")
    for name, values in block.items():
        if not isinstance(values, (list, Ragged)) and not (
            isinstance(values, np.ndarray) and values.ndim
        ):
            raise CoterieError(f"Give column {name!r} as a list or an array, one entry a row.")
    lengths = {name: len(values) for name, values in block.items()}
    if len(set(lengths.values())) > 1:
        raise CoterieError(f"The columns differ in length: {lengths}. Give each the same rows.")
    return max(lengths.values())


def _slice(values: Column, start: int, stop: int) -> Column:
    if isinstance(values, Ragged):
        return Ragged(values.values, values.offsets[start : stop + 1], values.shape)
    return values[start:stop]
