"""A party's folder of results, where a run replaces only what an earlier run wrote."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from coterie.app.record import RunRecord
from coterie.app.report.page import SIGNATURE
from coterie.data.output import replacing_folder, write_atomically
from coterie.errors import CoterieError

RECORD, REPORT = "run.json", "report.html"
_INVENTORY = ".written.json"  # in each step's folder: the files that the step wrote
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
    def step(self, name: str) -> Iterator[Path]:
        """An empty folder that becomes the step's once the block succeeds."""
        with replacing_folder(self.folder / name) as draft:
            yield draft
            (draft / _INVENTORY).write_text(json.dumps(_files(draft)), "utf-8")
            # Checked again because a step can take hours.
            self.require_safe([name], [])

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
            try:
                written = json.loads((folder / _INVENTORY).read_bytes())
            except (OSError, ValueError):
                written = []
            yield from (folder / name for name in _files(folder) if name not in written)


def _files(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if not path.is_dir() and path.name not in {_INVENTORY, *_DESKTOP_LITTER}
    )
