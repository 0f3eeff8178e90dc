"""Lay one data file's records out in pages. Each row group is one blob page."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np

from coterie.arrays import Bytes
from coterie.data.blocks import Ragged
from coterie.data.records.header import Header, Page, RowGroup, damaged

# Larger writes make Linux seek huge pages for its cache, which is slow in a virtual machine.
_WRITE_BYTES = 1 << 17
_FLUSH_BYTES = 64 << 20  # go to the disk early, so that a commit has little left to wait for

Piece = tuple[int, Bytes]  # a place in a file, and bytes that nobody will change


class Scribe:
    """Writes one block while the caller prepares the next. A failure is raised by the next call."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(2, "coterie-scribe")
        self._pending: Future[None] | None = None
        self._flushing, self._unflushed = self._threads.submit(lambda: None), 0

    def write(self, path: Path, pieces: list[Piece]) -> None:
        if self._pending:
            self._pending.result()
        self._unflushed += sum(len(data) for _, data in pieces)
        if self._unflushed > _FLUSH_BYTES and self._flushing.done():
            self._flushing.result()
            self._flushing, self._unflushed = self._threads.submit(_flush, path), 0
        self._pending = self._threads.submit(_write, path, pieces)

    def wait(self) -> None:
        for work in filter(None, (self._pending, self._flushing)):
            work.result()

    def close(self) -> None:
        self._threads.shutdown()


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _write(path: Path, pieces: list[Piece]) -> None:
    with path.open("r+b") as file:
        for place, data in pieces:
            file.seek(place)
            for start in range(0, len(data), _WRITE_BYTES):
                file.write(data[start : start + _WRITE_BYTES].data)


class Shard:
    """A data file in the making. It is open only during a call, as there may be a thousand."""

    def __init__(
        self, scribe: Scribe, path: Path, header: Header, source: Path | None = None
    ) -> None:
        """Starts empty, or as a copy of `source`, which `header` then describes."""
        self.path, self._header, self._pages = path, header, list(header.pages)
        self.rows, self._scribe = header.rows, scribe
        last = {page.page_type: page.page_id for page in self._pages}
        self._blob, self._raw = last.get("BLOB_DATA", -1), last.get("RAW_DATA", -1)
        path.touch()
        if source:
            self._copy_pages(source, header)

    @property
    def header(self) -> Header:
        return self._header.model_copy(update={"page": list(self._pages) or None})

    def add(self, blobs: Ragged, raws: Ragged) -> None:
        """Every record must fit in a page."""
        done, pieces = 0, []
        while done < len(blobs):
            fit = min(self._room(self._blob, blobs, done), self._room(self._raw, raws, done))
            if not fit:
                self._start_group(new_raw_page=not self._room(self._raw, raws, done))
                continue
            pieces.append(self._extend(self._blob, blobs, done, fit))
            pieces.append(self._extend(self._raw, raws, done, fit))
            done, self.rows = done + fit, self.rows + fit
            self._update(self._blob, end_row_id=self.rows)
        self._scribe.write(self.path, pieces)

    def resize(self, **sizes: int) -> None:
        """Move the pages to suit a larger `header_size` or `page_size`."""
        self._scribe.wait()
        before, self._header = self._header, self._header.model_copy(update=sizes)
        self._copy_pages(self.path, before)

    def finish(self) -> None:
        self._scribe.wait()
        with self.path.open("r+b") as file:
            file.write(self.header.to_bytes())

    def _room(self, page_id: int, records: Ragged, first: int) -> int:
        """How many records, from `first` on, the page can still take."""
        if page_id < 0:
            return 0
        limit = records.offsets[first] + self._header.page_size - self._pages[page_id].page_size
        return int(np.searchsorted(records.offsets, limit, "right")) - 1 - first

    def _start_group(self, new_raw_page: bool) -> None:
        self._blob = self._new_page("BLOB_DATA", self._blob, self.rows, [RowGroup(id=0, offset=0)])
        if new_raw_page:
            self._raw = self._new_page("RAW_DATA", self._raw, 0, [])
        raw = self._pages[self._raw]
        group = RowGroup(id=self._pages[self._blob].page_type_id, offset=raw.page_size)
        self._update(self._raw, row_group_ids=[*raw.row_group_ids, group])

    def _new_page(
        self, kind: Literal["BLOB_DATA", "RAW_DATA"], after: int, row: int, groups: list[RowGroup]
    ) -> int:
        page = Page(
            page_id=len(self._pages),
            shard_id=self._header.shard_id,
            page_type=kind,
            page_type_id=self._pages[after].page_type_id + 1 if after >= 0 else 0,
            start_row_id=row,
            end_row_id=row,
            row_group_ids=groups,
            page_size=0,
        )
        self._pages.append(page)
        return page.page_id

    def _extend(self, page_id: int, records: Ragged, first: int, fit: int) -> Piece:
        data = records.values[records.offsets[first] : records.offsets[first + fit]]
        used = self._pages[page_id].page_size
        self._update(page_id, page_size=used + len(data))
        return self._header.page_start(page_id) + used, data

    def _update(self, page_id: int, **changes: object) -> None:
        self._pages[page_id] = self._pages[page_id].model_copy(update=changes)

    def _copy_pages(self, source: Path, layout: Header) -> None:
        """Only the bytes in use, so that gaps stay holes."""
        copy = self.path.with_name(".copy")
        with source.open("rb") as old, copy.open("wb") as new:
            size = os.fstat(old.fileno()).st_size
            for page in self._pages:
                start = layout.page_start(page.page_id)
                if page.page_size and start + page.page_size > size:
                    raise damaged(source, f"page {page.page_id}", "the file ends too soon")
                old.seek(start)
                new.seek(self._header.page_start(page.page_id))
                new.write(old.read(page.page_size))
        copy.replace(self.path)
