"""Where each row's records are, from the header and the length prefixes alone."""

import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from coterie.arrays import Flags, Ints
from coterie.data.records import kernels
from coterie.data.records.header import PREFIX, Header, damaged
from coterie.data.records.mapping import MappedFile


class Span(NamedTuple):
    """A row group's records of one kind, in the mapped range."""

    rows: int
    page: int
    start: int
    end: int


class BadRow(Exception):
    """Damage, for the reader to report with its file: row `row` of the whole set."""

    def __init__(self, row: int, page: int, problem: str) -> None:
        super().__init__(problem)
        self.row, self.page, self.problem = row, page, problem


def row_groups(file: MappedFile, header: Header) -> list[tuple[Span, Span]]:
    """The blob and raw span of each row group that has rows, checked to lie in the file."""
    blobs, raws = [], {}
    for page in header.pages:
        start, place = header.page_start(page.page_id), f"page {page.page_id}"
        if page.page_size and start + page.page_size > file.size:
            raise damaged(file.path, place, f"the file is cut short at byte {file.size}")
        if page.page_type == "BLOB_DATA":
            blobs.append(page)
            continue
        groups = sorted(page.row_group_ids, key=lambda group: group.offset)
        cuts = [file.start + start + at for at in [*(g.offset for g in groups), page.page_size]]
        for group, (first, end) in zip(groups, pairwise(cuts), strict=True):
            if first > end or group.id in raws:
                raise damaged(file.path, place, f"row group {group.id} is out of place")
            raws[group.id] = (page.page_id, first, end)

    found, rows = [], 0
    for page in sorted(blobs, key=lambda page: page.page_type_id):
        count, place = page.end_row_id - page.start_row_id, f"page {page.page_id}"
        if page.start_row_id != rows or count < 0:
            raise damaged(file.path, place, f"its rows do not follow row {rows}")
        start = file.start + header.page_start(page.page_id)
        blob = Span(count, page.page_id, start, start + page.page_size)
        raw = Span(count, *raws.pop(page.page_type_id, (0, 0, 0)))
        for span in (blob, raw):
            if span.end - span.start < count * PREFIX or (span.end > span.start and not count):
                raise damaged(file.path, place, f"its row group does not hold {count} rows")
        if count:
            found.append((blob, raw))
        rows += count
    for number, first, end in raws.values():
        if end > first:
            raise damaged(file.path, f"page {number}", "a row group has no blob page")
    return found


class Payloads(NamedTuple):
    """Where the records of some rows are."""

    rows: Ints
    pages: Ints
    starts: Ints
    ends: Ints

    def fault(self, position: int, problem: str) -> BadRow:
        return BadRow(self.rows[position], self.pages[position], problem)

    def check(self, position: int, problem: str) -> None:
        """Take a kernel's verdict."""
        if position != kernels.SOUND:
            raise self.fault(position, problem)

    def refuse(self, bad: Flags, problem: str) -> None:
        if bad.any():
            raise self.fault(int(bad.argmax()), problem)


class Locator:
    """Finds one kind of record. A row group is walked once, when a row of it is first read.

    Only every few records are marked, the fewer the cheaper it is to hop to the rest. If the
    schema fixes their `length`, nothing is walked or kept.
    """

    FALSE_LENGTH = "a record has a false length"

    def __init__(self, words: Ints, spans: Sequence[Span], length: int | None = None) -> None:
        table = np.array(spans, np.int64).reshape(-1, 4).T.copy()
        self._counts, self._pages, self._starts, self._ends = table
        self._first_rows = np.cumsum(self._counts) - self._counts
        self._words, self._lock = words, threading.Lock()
        sizes = self._ends - self._starts
        self.row_bytes = int(sizes.sum() // max(self._counts.sum(), 1))
        self._stride = 0
        if length is not None and not np.any(sizes / self._counts != length + PREFIX):
            self._stride = length + PREFIX
            return
        self._shift = 0 if self.row_bytes > 4096 else 1 if self.row_bytes > 64 else 3
        marks = (self._counts - 1 >> self._shift) + 1
        self._first_marks = np.cumsum(marks) - marks
        self._marks = np.empty(marks.sum(), np.uint32)
        self._walked = np.zeros(len(spans), bool)

    def find(self, rows: Ints) -> Payloads:
        groups = np.searchsorted(self._first_rows, rows, "right") - 1
        within, starts = rows - self._first_rows[groups], self._starts[groups]
        if self._stride:
            starts += within * self._stride + PREFIX
            found = Payloads(rows, self._pages[groups], starts, starts + self._stride - PREFIX)
            found.refuse(self._words[starts - PREFIX] != self._stride - PREFIX, self.FALSE_LENGTH)
            return found
        with self._lock:
            for group in set(groups[~self._walked[groups]].tolist()):
                self._walk(group)
        starts += self._marks[self._first_marks[groups] + (within >> self._shift)]
        found = Payloads(rows, self._pages[groups], starts, self._ends[groups])
        hops = within & (1 << self._shift) - 1
        found.check(kernels.find_records(self._words, hops, starts, found.ends), self.FALSE_LENGTH)
        return found

    def _walk(self, group: int) -> None:
        start, end, marks = self._starts[group], self._ends[group], self._first_marks[group]
        bad = kernels.mark_records(
            self._words, start, end, self._counts[group], self._shift, self._marks[marks:]
        )
        if bad != kernels.SOUND:
            row, page = self._first_rows[group] + bad, self._pages[group]
            raise BadRow(row, page, f"{self.FALSE_LENGTH}, here or earlier in the page")
        self._walked[group] = True
