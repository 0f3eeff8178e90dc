"""The SQLite index that MindSpore needs beside each data file, built from that file alone."""

import mmap
import sqlite3
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import msgpack

from coterie.data.records.header import PREFIX, ColumnType, Header, damaged
from coterie.errors import CoterieError, suggestion

_PLACES = (
    *("ROW_ID", "PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END"),
    *("ROW_GROUP_ID", "PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END"),
)
_SQL_TYPES = {"i": "INTEGER", "f": "REAL", "s": "TEXT"}  # by a type's first letter
_VALUES_PER_INSERT = 999  # the lowest limit of any SQLite


def check_index(names: Sequence[str], columns: Mapping[str, ColumnType]) -> None:
    """Refuse now what could not be indexed at commit."""
    for name in names:
        if name not in columns:
            raise CoterieError(
                f"Cannot index {name!r}: no such column. {suggestion(name, columns)}"
            )
        if columns[name].is_blob:
            raise CoterieError(f"Cannot index {name!r}. Index only single numbers and text.")
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            _create_tables(database, names, columns)
        except sqlite3.Error as error:
            raise CoterieError(
                f"Cannot index {', '.join(names)[:200]}: {error}. Index fewer columns, with "
                "names that differ in more than case and do not start with a digit."
            ) from None


def write_index(path: Path, header: Header, shown: Path) -> None:
    """Index the data file at `path`, which errors call `shown`."""
    width = len(_PLACES) + 2 * len(header.indexed)
    marks = f"({','.join('?' * len(_PLACES))}{',0,?' * len(header.indexed)})"
    with closing(sqlite3.connect(f"{path}.db")) as database:
        # Nobody sees this file until it is whole and synced.
        database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        _create_tables(database, header.indexed, header.columns)
        database.execute("INSERT INTO SHARD_NAME VALUES (?)", [path.name])
        entries = chain.from_iterable(_entries(path, header, shown))
        while rows := list(islice(entries, max(1, _VALUES_PER_INSERT // width))):
            statement = f"INSERT INTO INDEXES VALUES {','.join([marks] * len(rows))}"
            database.execute(statement, list(chain.from_iterable(rows)))
        database.commit()


def _create_tables(
    database: sqlite3.Connection, names: Sequence[str], columns: Mapping[str, ColumnType]
) -> None:
    # Column names are letters, digits and underscores. MindSpore does not quote them either.
    fields = [f"{place} INT NOT NULL" for place in _PLACES]
    fields += [f"INC_{i} INT, {n}_0 {_SQL_TYPES[columns[n].type[0]]}" for i, n in enumerate(names)]
    key = ", ".join(["ROW_ID", *(f"INC_{i}" for i in range(len(names)))])
    database.execute(f"CREATE TABLE INDEXES({', '.join(fields)}, PRIMARY KEY({key})) WITHOUT ROWID")
    database.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")


def _entries(path: Path, header: Header, shown: Path) -> Iterator[Iterator[tuple[Any, ...]]]:
    """The index's rows, a row group at a time."""
    raw_places = {
        group.id: (page, group.offset)
        for page in header.pages
        if page.page_type == "RAW_DATA"
        for group in page.row_group_ids
    }
    with path.open("rb", buffering=0) as file:
        for blob in header.pages:
            if blob.page_type != "BLOB_DATA":
                continue
            count, group = blob.end_row_id - blob.start_row_id, blob.page_type_id
            try:
                raw, offset = raw_places[group]
                with _mapped(file, header.page_start(blob.page_id), blob.page_size) as page:
                    blobs = _bounds(page, 0, count)
                with _mapped(file, header.page_start(raw.page_id), raw.page_size) as page:
                    raws = _bounds(page, offset, count)
                    values = _indexed_values(page, raws, header.indexed)
            except (KeyError, TypeError, ValueError, OverflowError, struct.error):
                raise damaged(shown, f"page {blob.page_id}", "its rows cannot be read") from None
            rows = range(blob.start_row_id, blob.end_row_id)
            raw_page, groups, blob_page = ([n] * count for n in (raw.page_id, group, blob.page_id))
            places = (rows, raw_page, raws[:-1], raws[1:], groups, blob_page, blobs[:-1], blobs[1:])
            yield zip(*places, *values, strict=True)


@contextmanager
def _mapped(file: BinaryIO, start: int, size: int) -> Iterator[memoryview]:
    """One page at a time, so that memory does not grow with the file."""
    lead = start % mmap.ALLOCATIONGRANULARITY
    with (
        mmap.mmap(file.fileno(), lead + size, access=mmap.ACCESS_READ, offset=start - lead) as data,
        memoryview(data)[lead:] as page,
    ):
        yield page


def _bounds(page: memoryview, offset: int, count: int) -> list[int]:
    """Where each of `count` records starts, and where the last one ends."""
    length_at = struct.Struct("<Q").unpack_from
    bounds = [offset]
    for _ in range(count):
        offset += PREFIX + length_at(page, offset)[0]
        bounds.append(offset)
    if offset > len(page):
        raise ValueError("a record runs past its page")
    return bounds


def _indexed_values(page: memoryview, bounds: list[int], names: list[str]) -> list[list[Any]]:
    if not names:
        return []
    data, first = bytes(page[bounds[0] : bounds[-1]]), bounds[0]
    rows = [msgpack.unpackb(data[a - first + PREFIX : b - first]) for a, b in pairwise(bounds)]
    # SQLite would store NaN as NULL, which MindSpore cannot read.
    return [[row[name] if row[name] == row[name] else "nan" for row in rows] for name in names]
