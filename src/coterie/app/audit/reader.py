"""Read an audit log, checking its chain and signatures on the way."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cryptography.x509 import InvalidVersion
from pydantic import BaseModel, ValidationError

from coterie.app.audit import entries
from coterie.app.audit.entries import GENESIS, VERSION, End, Entry, Heads, Signer, Start
from coterie.app.audit.signing import is_signed
from coterie.errors import CoterieError
from coterie.net.identity import fingerprint

MAX_LINE = 1 << 24  # bytes


@dataclass(frozen=True)
class Line:
    number: int
    head: str  # after it
    entry: Entry


@dataclass
class Run:
    start: Start
    lines: list[Line] = field(default_factory=list)

    @property
    def signer(self) -> Signer:
        return self.start.parties[self.start.party]

    @property
    def end(self) -> End | None:
        last = self.lines[-1].entry.event
        return last if isinstance(last, End) else None


@dataclass
class Log:
    """As far as it holds. Reading stops at the first `fault`."""

    path: Path
    runs: list[Run] = field(default_factory=list)
    torn: list[int] = field(default_factory=list)  # line numbers
    fault: str | None = None

    @property
    def party(self) -> str | None:
        return self.runs[0].start.party if self.runs else None

    @property
    def lines(self) -> Iterator[Line]:
        return (line for run in self.runs for line in run.lines)


class _FaultError(Exception):
    pass


class _Versioned(BaseModel):
    version: int


def find_logs(path: Path) -> list[Path]:
    """The file, or the logs in a party's folder or a folder of results: real ones, if any."""
    if not path.is_dir():
        return [path]
    for name in entries.LOG, entries.SIMULATED_LOG:
        if found := logs_named(name, path):
            return found
    raise CoterieError(
        f"There is no {entries.LOG} in {path} or its subfolders. Give a run's --out, or a log."
    )


def logs_named(name: str, folder: Path) -> list[Path]:
    return [*folder.glob(name)] or sorted(folder.glob(f"*/{name}"))


def read_log(path: Path) -> Log:
    log, head, number = Log(path), GENESIS, 0
    try:
        with path.open("rb") as file:
            for number, text in enumerate(iter(partial(file.readline, MAX_LINE), b""), 1):
                if len(text) == MAX_LINE:
                    raise _FaultError("is longer than any entry.")
                line = text.removesuffix(b"\n")
                before, head = head, entries.chained(head, line)
                if parts := entries.parts_of(line):
                    _admit(log, Line(number, head, _parsed(path, parts[0])), before, *parts)
                elif entries.parts_of(line.rstrip()):
                    raise _FaultError("has a changed line ending. Copy the log byte for byte.")
                else:
                    log.torn.append(number)
    except OSError as error:
        raise CoterieError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except _FaultError as fault:
        log.fault = f"Line {number} {fault}"
    if not log.runs and not log.fault:
        log.fault = "It holds no whole entry: it was emptied, or is not an audit log."
    return log


def _parsed(path: Path, body: bytes) -> Entry:
    try:
        if (version := _Versioned.model_validate_json(body).version) > VERSION:
            raise CoterieError(
                f"{path} has an entry of format version {version}, and this Coterie reads up to "
                f"{VERSION}. Upgrade Coterie."
            )
        return Entry.model_validate_json(body)
    except ValidationError:
        raise _FaultError("is not a valid entry: it was edited.") from None


def _admit(log: Log, line: Line, before: str, body: bytes, signature: str) -> None:
    event = line.entry.event
    if line.entry.previous != before:
        raise _FaultError(
            "does not follow from the lines before it: an entry was edited, removed or moved."
        )
    if isinstance(event, Start):
        if event.party not in event.parties or not all(map(_is_true, event.parties.values())):
            raise _FaultError("has a certificate that does not match its fingerprint.")
        if log.party not in (None, event.party):
            raise _FaultError(f"starts a run of {event.party}, in a log of {log.party}.")
        run = Run(event)
    elif not log.runs or (run := log.runs[-1]).end:
        raise _FaultError("belongs to no run.")
    if not is_signed(run.signer.certificate.encode(), "entry", body, signature):
        raise _FaultError("does not bear its run's signature: it was edited or signed again.")
    for peer, head in event.heads.items() if isinstance(event, Heads) else ():
        signer = run.start.parties.get(peer)
        pem = signer.certificate.encode() if signer else b""
        if not is_signed(pem, "head", head.statement(peer), head.signature):
            raise _FaultError(f"holds a head that {peer} did not sign.")
    if not run.lines:
        log.runs.append(run)
    run.lines.append(line)


def _is_true(signer: Signer) -> bool:
    try:
        return fingerprint(signer.certificate.encode()) == signer.fingerprint
    except (ValueError, InvalidVersion):
        return False
