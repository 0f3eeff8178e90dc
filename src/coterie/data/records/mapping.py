"""Files side by side in one range of memory, so that one kernel call reads from them all.

Python's own maps each hold a file descriptor, and a set can have a thousand files. These hold
none: they are laid over one anonymous map, and are released with it.
"""

import ctypes
import mmap
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from coterie.arrays import Bytes, Ints, ceil_div
from coterie.data.records.decrypt import is_encrypted, plain_blocks
from coterie.data.records.header import Header, parse_header
from coterie.errors import CoterieError

MAP_FIXED = 0x10  # on Linux, macOS and the BSDs

_mmap = ctypes.CDLL(None, use_errno=True).mmap
_mmap.restype = ctypes.c_void_p
_mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]


@dataclass(frozen=True)
class MappedFile:
    path: Path
    start: int  # in the shared range
    size: int  # of the plain text
    status: os.stat_result
    encrypted: bool

    def check_unshrunk(self) -> None:
        """To touch a mapped page that was cut from its file would kill the process."""
        try:
            now = self.path.stat()
        except OSError:
            return  # a file that was removed or renamed stays mapped
        if not self.encrypted and os.path.samestat(now, self.status) and now.st_size < self.size:
            raise CoterieError(f"{self.path} was cut to byte {now.st_size} in use. Open it again.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise CoterieError(f"Cannot read {path}: {cause}. Check the path.") from None


def _size(path: Path) -> int:
    with _reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise CoterieError(f"{path} is not a file. Give the path of a record file.")
    return status.st_size


class Mapped:
    """`memory`, `data` and `words` are the same range: for slicing, by byte, and by word."""

    def __init__(self, paths: Sequence[Path], key: str | bytes | None) -> None:
        sizes = {path: _size(path) for path in paths}
        # A spare page after each file lets a word be loaded at any of its bytes.
        rooms = [(ceil_div(size, mmap.PAGESIZE) + 1) * mmap.PAGESIZE for size in sizes.values()]
        self.memory = mmap.mmap(-1, sum(rooms) + mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ)
        self.data: Bytes = np.frombuffer(self.memory, np.uint8)
        self.words: Ints = np.ndarray(len(self.data) - 7, np.int64, self.data, strides=(1,))
        self.files: dict[Path, MappedFile] = {}
        start = 0
        for (path, size), room in zip(sizes.items(), rooms, strict=True):
            with _reading(path), path.open("rb") as file:
                self.files[path] = self._place(file, path, start, size, key)
            start += room

    def header(self, path: Path) -> Header:
        file = self.files[path]
        return parse_header(memoryview(self.memory)[file.start : file.start + file.size], path)

    def _place(
        self, file: BinaryIO, path: Path, start: int, size: int, key: str | bytes | None
    ) -> MappedFile:
        status, address = os.fstat(file.fileno()), self.data.ctypes.data + start
        if status.st_size != size:
            raise _changing(path)
        if not is_encrypted(file, path):
            if size:
                _overlay(address, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno())
            return MappedFile(path, start, size, status, encrypted=False)
        private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        _overlay(address, size, mmap.PROT_READ | mmap.PROT_WRITE, private, -1)
        used = 0
        for block in plain_blocks(file, path, key):
            if used + len(block) > size:
                raise _changing(path)
            ctypes.memmove(address + used, block, len(block))
            used += len(block)
        return MappedFile(path, start, used, status, encrypted=True)


def _changing(path: Path) -> CoterieError:
    return CoterieError(f"{path} is being written. Open it when that has finished.")


def _overlay(address: int, size: int, protection: int, flags: int, descriptor: int) -> None:
    if _mmap(address, size, protection, flags | MAP_FIXED, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
