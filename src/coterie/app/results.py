"""A party's folder of results, where a run replaces only what an earlier run wrote."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from coterie.app.record import RunRecord
from coterie.app.report.page import SIGNATURE
from coterie.data.output import replacing_folder, write_atomically
from coterie.errors import CoterieError

RECORD, REPORT = "run.json", "report.html"
_INVENTORY = ".written.json"  # in each step's folder: its files' digests, and its receipt
_RESERVE = 1 << 16  # bytes held back, so that run.json can tell of a full disk
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder, self.checkpoints = folder, folder / ".checkpoints"

    def require_safe(self, steps: Iterable[str], inputs: Iterable[Path]) -> None:
        """Refuse a run that would replace one of its own inputs, or a file of the user's."""
        replaced = [self.folder / step for step in steps]
        for source in inputs:
            for folder in replaced:
                if source.resolve().is_relative_to(folder.resolve()):
                    raise CoterieError(
                        f"The job reads {source}, which its step {folder.name!r} would replace. "
                        "Rename the step, or choose another --out."
                    )
        if stranger := next(self._strangers(replaced), None):
            raise CoterieError(
                f"This run would replace {stranger}, which no earlier run wrote. "
                "Move it, or choose another --out."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """The folder for this process alone. The system frees the lock, however that ends."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise CoterieError(
                f"Another run is using {self.folder}. Wait for it, or choose another --out."
            ) from None
        with lock:
            for draft in self.folder.glob(f".*.{'[0-9a-f]' * 12}.tmp"):  # a killed run's
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
            write_atomically(self.folder / ".reserve", bytes(_RESERVE))
            try:
                yield
            finally:
                self.free_reserve()

    def free_reserve(self) -> None:
        (self.folder / ".reserve").unlink(missing_ok=True)

    @contextmanager
    def step(self, name: str, receipt: dict[str, Any] | None = None) -> Iterator[Path]:
        """An empty folder that becomes the step's once the block, which may fill in `receipt`,
        succeeds."""
        with replacing_folder(self.folder / name) as draft:
            yield draft
            inventory = {"version": 1, "files": digests(draft), "receipt": receipt}
            write_atomically(draft / _INVENTORY, json.dumps(inventory).encode(), private=True)
            # Checked again because a step can take hours.
            self.require_safe([name], [])

    def receipt(self, name: str) -> Any:
        """The step's, if its files are all as it wrote them."""
        inventory = _inventory(self.folder / name)
        intact = inventory.get("version") == 1 and inventory["files"] == digests(self.folder / name)
        return inventory.get("receipt") if intact else None

    def write_record(self, record: RunRecord) -> None:
        write_atomically(self.folder / RECORD, f"{record.model_dump_json(indent=2)}\n".encode())

    def write_report(self, page: str) -> None:
        write_atomically(self.folder / REPORT, page.encode())

    def _strangers(self, folders: Iterable[Path]) -> Iterator[Path]:
        for name, mark in (RECORD, '"job_digest"'), (REPORT, SIGNATURE):
            if (path := self.folder / name).exists() and mark.encode() not in path.read_bytes():
                yield path
        for folder in folders:
            if folder.is_symlink() or folder.is_file():
                yield folder
            written = _inventory(folder)["files"]
            yield from (folder / name for name in _files(folder) if name not in written)


def digests(folder: Path) -> dict[str, str]:
    found = {}
    for name in _files(folder):
        with (folder / name).open("rb") as file:
            found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _inventory(folder: Path) -> dict[str, Any]:
    try:
        inventory = json.loads((folder / _INVENTORY).read_bytes())
        return {**inventory, "files": dict(inventory["files"])}
    except (OSError, ValueError, TypeError, KeyError):
        return {"files": {}}


def _files(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if not path.is_dir() and path.name not in {_INVENTORY, *_DESKTOP_LITTER}
    )
