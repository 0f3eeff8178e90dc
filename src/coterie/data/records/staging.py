"""Replace several files in one folder at a single instant.

Renaming them in turn would leave a mixture if the process were killed. So each name first
becomes a symbolic link, through one shared link, to the file that it had. Turning the shared link
changes them all at once, and then they become plain files again. At every moment the names give
all the old files or all the new ones, and the next writer tidies up after a killed one.
"""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from coterie.errors import CoterieError

_NO_LINKS = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP, errno.EXDEV)


class Staging:
    """A hidden folder beside `path`, held by one writer at a time. New files go in `new`."""

    def __init__(self, path: Path) -> None:
        self._home = path.parent
        self._root = self._home / f".{path.name}.writing"
        self.new, self._old, self._live = (self._root / name for name in ("new", "old", "live"))
        self._root.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self._root, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(self._lock), self._root.stat()):
                raise BlockingIOError
            self._settle()
            self.new.mkdir()
        except OSError as error:
            os.close(self._lock)
            if isinstance(error, BlockingIOError):
                raise CoterieError(f"Another writer has {path} open. Let it finish.") from None
            raise

    def publish(self, replaced: Iterable[str]) -> None:
        """The new files appear and the `replaced` ones go. New ones keep the old permissions."""
        fresh = sorted(file.name for file in self.new.iterdir())
        stale = [name for name in replaced if (self._home / name).exists()]
        for name in fresh:
            _sync(self.new / name)
            if stale:
                shutil.copymode(self._home / (name if name in stale else stale[0]), self.new / name)
        self._old.mkdir()
        try:
            self._live.symlink_to(self._old.name)
            for name in stale:
                os.link((self._home / name).resolve(), self._old / name)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            self._rename_in_turn(fresh, stale)
            return
        _sync(self.new, self._old, self._root)
        for name in sorted({*fresh, *stale}):
            self._point(self._home / name, Path(self._root.name, self._live.name, name))
        _sync(self._home)
        self._point(self._live, Path(self.new.name))
        _sync(self._root)

    def close(self) -> None:
        """Keeps what was published and drops the rest."""
        try:
            self._settle()
            self._root.rmdir()
        finally:
            os.close(self._lock)

    def _point(self, link: Path, target: Path) -> None:
        spare = self._root / "spare"
        spare.symlink_to(target)
        spare.replace(link)

    def _rename_in_turn(self, fresh: list[str], stale: list[str]) -> None:
        """Where there are no links, each file is still either old or new, and whole."""
        for name in fresh:
            (self.new / name).replace(self._home / name)
        for name in set(stale) - set(fresh):
            (self._home / name).unlink()
        _sync(self._home)

    def _settle(self) -> None:
        """Make plain files of any links into this folder, and empty it."""
        if self._live.is_symlink():
            through = Path(self._root.name, self._live.name)
            for link in list(self._home.iterdir()):
                if link.is_symlink() and link.readlink().parent == through:
                    if link.exists():
                        (self._live / link.name).replace(link)
                    else:
                        link.unlink()
            _sync(self._home)
        for entry in list(self._root.iterdir()):
            if entry.is_symlink():
                entry.unlink()
            else:
                shutil.rmtree(entry)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
