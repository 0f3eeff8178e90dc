"""`coterie audit`. Each command imports what it needs, so that --help answers at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from coterie.errors import CoterieError

app = typer.Typer(help="Check and read audit logs.", no_args_is_help=True)

BROKEN, UNREADABLE, INCOMPLETE = 1, 2, 3
Logs = Annotated[
    Path, typer.Argument(metavar="LOG", help="A log, a party's folder, or a folder of results.")
]


@app.command()
def verify(
    path: Logs,
    certificate: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Pin a certificate that may have signed. Repeatable."),
    ] = None,
    job: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pin each party's certificate in this job.")
    ] = None,
    against: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOG", help="A peer's log, which holds signed heads. Repeatable."),
    ] = None,
) -> None:
    """Check that no entry was edited, removed, moved or signed again.

    Exits with 0 if intact, 1 if broken, 2 if it cannot check, and 3 if entries may be missing.
    """
    from coterie.app.audit.checks import Level, check, check_witness
    from coterie.app.audit.entries import SERVING_LOG
    from coterie.app.audit.reader import find_logs, logs_named, read_log

    with _explaining():
        logs = [read_log(found) for found in find_logs(path)]
        given = [read_log(found) for other in against or () for found in find_logs(other)]
        if given and len({log.party for log in logs + given}) == 1 and logs[0].party:
            raise CoterieError(f"--against takes a peer's log, not one of {logs[0].party}.")
        pinned, by_party = set(map(_fingerprint, certificate or ())), _pins(job) if job else {}
    verdicts = {
        Level.NOTE: ("intact", "green", 0),
        Level.DOUBT: ("may be incomplete", "yellow", INCOMPLETE),
        Level.FAULT: ("BROKEN", "red", BROKEN),
    }
    worst = Level.NOTE
    for log in logs:
        pins = pinned | by_party.get(str(log.party), set()) if certificate or job else None
        peers = {party for run in log.runs for party in run.start.parties}
        beside = [other for other in logs if other.party in peers]
        findings = check(log, pins, [other for other in beside + given if other.party != log.party])
        for other in given if job else ():
            if other.party != log.party:
                findings += check_witness(other, pinned | by_party.get(str(other.party), set()))
        level = max(finding.level for finding in findings)
        worst, (verdict, colour, _) = max(worst, level), verdicts[level]
        _say(f"{log.path}: {verdict}", colour)
        for finding in sorted(findings, key=lambda finding: -finding.level):
            _say(f"  {finding.text}")
    for unread in logs_named(SERVING_LOG, path) if path.is_dir() else ():
        _say(f"{unread}: not checked. Give it by name.", "yellow")
    raise typer.Exit(verdicts[worst][2])


@app.command()
def show(path: Logs) -> None:
    """Print each run's steps, and what was opened to and from whom."""
    from coterie.app.audit.display import described
    from coterie.app.audit.reader import find_logs, read_log

    with _explaining():
        logs = [read_log(found) for found in find_logs(path)]
    for log in logs:
        for text in described(log):
            _say(text)
        if log.fault:
            _say(f"{log.path}: BROKEN. {log.fault}", "red")
    raise typer.Exit(BROKEN if any(log.fault for log in logs) else 0)


def _fingerprint(path: Path) -> str:
    """Of a certificate that may have expired since it signed."""
    from coterie.net.identity import fingerprint

    try:
        return fingerprint(path.read_bytes())
    except OSError as error:
        raise CoterieError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError:
        raise CoterieError(f"{path} is not a certificate. Give the party's NAME.pem.") from None


def _pins(job: Path) -> dict[str, set[str]]:
    from coterie.app.job import load_roster
    from coterie.net.identity import fingerprint

    return {party: {fingerprint(pem)} for party, pem in load_roster(job).certificates.items()}


def _say(text: str, colour: str | None = None) -> None:
    from coterie.app.audit.display import printable

    typer.secho(printable(text), fg=colour)


@contextmanager
def _explaining() -> Iterator[None]:
    """A log that cannot be checked must not exit like one that is broken."""
    try:
        yield
    except CoterieError as error:
        typer.secho(f"Error: {error}", fg="red", err=True)
        raise typer.Exit(UNREADABLE) from None
