"""Append to an audit log. No byte that is in the file is ever changed."""

import os
import secrets
from datetime import UTC, datetime
from pathlib import Path

from coterie.app.audit.entries import (
    GENESIS,
    OPENING,
    Entry,
    Event,
    Head,
    chained,
    line_of,
    parts_of,
)
from coterie.app.audit.signing import Credentials
from coterie.errors import CoterieError


class Writer:
    def __init__(self, path: Path, party: str, credentials: Credentials) -> None:
        self._path, self._party, self._credentials = path.absolute(), party, credentials
        self._first, self._head = "", GENESIS
        self._size: int | None = None  # unknown at first, and after a write that failed

    def append(self, event: Event) -> None:
        """The entry is on disk when this returns."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with open(self._path, "ab", opener=_private) as file:
                if self._size not in (None, file.tell()):
                    raise CoterieError(
                        f"Something else changed {self._path} during this run. Give each run "
                        "that is under way its own log, and check it with `coterie audit verify`."
                    )
                mend = self._catch_up() if self._size is None else b""
                self._size, line = None, self._line(event)
                file.write(mend + line + b"\n")
                file.flush()
                os.fsync(file.fileno())
                self._advance(line)
                self._size = file.tell()
        except OSError as error:
            raise CoterieError(
                f"Cannot write the audit log {self._path}: {error.strerror}. "
                "Make room or give access, and run again."
            ) from None

    def head(self) -> Head:
        bare = Head(log=self._first, head=self._head, signature="")
        signature = self._credentials.sign("head", bare.statement(self._party))
        return bare.model_copy(update={"signature": signature})

    def _line(self, event: Event) -> bytes:
        entry = Entry(
            previous=self._head,
            time=datetime.now(UTC).replace(microsecond=0),
            salt=secrets.token_hex(16),
            event=event,
        )
        body = entry.model_dump_json().encode()
        return line_of(body, self._credentials.sign("entry", body))

    def _catch_up(self) -> bytes:
        """Chain all that the file holds. Returns what it takes to end a torn last line."""
        self._first, self._head, line = "", GENESIS, b"\n"
        with self._path.open("rb") as file:
            if not OPENING.startswith(file.readline(len(OPENING)).rstrip(b"\0\n")):
                raise CoterieError(f"{self._path} is not an audit log. Move it out of the way.")
            file.seek(0)
            for line in file:
                self._advance(line.removesuffix(b"\n"))
        return b"" if line.endswith(b"\n") else b"\n"

    def _advance(self, line: bytes) -> None:
        self._head = chained(self._head, line)
        if not self._first and parts_of(line):
            self._first = self._head


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
