"""A partner's count of the day's queries, which is on disk before any of them is answered.

It has a row for each of the partner's own ids that was asked for, under the id's hash. An unknown
id counts towards the total alone, so the file never outgrows the table.
"""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from coterie.app.serving.holdings import Id
from coterie.errors import CoterieError

_VERSION, _DAY = 1, 86_400
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS total (day INTEGER, queries INTEGER);
CREATE TABLE IF NOT EXISTS ids (hash BLOB PRIMARY KEY, queries INTEGER) WITHOUT ROWID;
INSERT INTO total SELECT 0, 0 WHERE NOT EXISTS (SELECT * FROM total);
PRAGMA user_version = {_VERSION};
"""
_COUNT = """
INSERT INTO ids VALUES (?, 1) ON CONFLICT (hash) DO UPDATE SET queries = queries + 1
WHERE queries < ?
"""


class Verdict(IntEnum):
    FOUND = 0
    UNKNOWN = 1
    ID_CAPPED = 2
    TOTAL_CAPPED = 3


@dataclass(frozen=True)
class Caps:
    """Queries in a day, which begins at midnight UTC."""

    per_id: int
    total: int


class Ledger:
    def __init__(self, path: Path, caps: Caps, clock: Callable[[], float] = time.time) -> None:
        self._path, self._caps, self._clock = path, caps, clock
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        with self._explaining():
            self._db = sqlite3.connect(path, isolation_level=None)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                raise CoterieError(f"{path} is from a newer Coterie. Upgrade this one.")
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def admit(self, ids: Sequence[Id], known: Container[Id]) -> list[Verdict]:
        if not ids:
            return []
        with self._explaining(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            day, total = db.execute("SELECT day, queries FROM total").fetchone()
            if (today := int(self._clock() // _DAY)) > day:  # a clock set back resets nothing
                db.execute("DELETE FROM ids")
                day, total = today, 0
            allowed = ids[: max(self._caps.total - total, 0)]
            verdicts = [self._count(key) if key in known else Verdict.UNKNOWN for key in allowed]
            db.execute("UPDATE total SET day = ?, queries = ?", (day, total + len(allowed)))
        return verdicts + [Verdict.TOTAL_CAPPED] * (len(ids) - len(allowed))

    def _count(self, key: Id) -> Verdict:
        digest = hashlib.blake2b(json.dumps(key).encode(), digest_size=16).digest()
        counted = self._db.execute(_COUNT, (digest, self._caps.per_id)).rowcount
        return Verdict.FOUND if counted else Verdict.ID_CAPPED

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise CoterieError(
                f"Cannot count queries in {self._path}: {error}. Make room on the disk, or if the "
                "file is damaged, remove it to start today's counts again."
            ) from None
