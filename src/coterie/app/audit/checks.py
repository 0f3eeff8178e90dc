"""What a log's chain cannot show by itself: whose it is, and whether its end is missing."""

from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from coterie.app.audit.entries import Account, Head, Heads
from coterie.app.audit.reader import Line, Log, Run


class Level(IntEnum):
    NOTE = 0
    DOUBT = 1
    FAULT = 2


class Finding(NamedTuple):
    level: Level
    text: str


def check(log: Log, pins: Collection[str] | None, witnesses: Sequence[Log]) -> list[Finding]:
    """`pins` are the fingerprints that may have signed it, and `witnesses` are peers' logs."""
    if log.fault:
        return [Finding(Level.FAULT, log.fault)]
    found = [*_identity(log, pins), *_endings(log)]
    for witness in witnesses:
        found += _against(log, pins, witness)
    if not witnesses:
        text = "Whole runs can be cut from its end unseen, unless you check --against a peer's log."
        found.append(Finding(Level.NOTE, text))
    return found


def check_witness(witness: Log, pins: Collection[str]) -> Iterator[Finding]:
    """Whoever rewrites a log could also make up a peer's log that confirms it."""
    if any(run.signer.fingerprint not in pins for run in witness.runs):
        yield Finding(
            Level.DOUBT,
            f"{witness.path} is signed with a key that is not pinned for {witness.party}, so "
            "anyone could have written it. If that was an earlier key, give its --certificate too.",
        )


def _identity(log: Log, pins: Collection[str] | None) -> Iterator[Finding]:
    signers = list(dict.fromkeys(run.signer.fingerprint for run in log.runs))
    simulated = all(run.start.simulated for run in log.runs)
    if pins is None:
        who = "a simulation's throw-away keys" if simulated else ", ".join(signers)
        yield Finding(
            Level.NOTE,
            f"The identity is not pinned, so anyone could have written it. It is signed by {who}. "
            "To pin it, give --certificate or --job.",
        )
        if len(signers) > 1 and not simulated:
            yield Finding(Level.DOUBT, "Its key changes between runs. Give each --certificate.")
    elif strange := [run for run in log.runs if run.signer.fingerprint not in pins]:
        run = strange[0]
        yield Finding(
            Level.FAULT,
            f"{_named(run)} is signed by {run.signer.fingerprint}, which is not pinned for "
            f"{log.party}. "
            + (
                "It says that it is a simulation, whose keys are thrown away."
                if run.start.simulated
                else "If that was an earlier key, give its --certificate too."
            ),
        )
    else:
        yield Finding(Level.NOTE, "Every run is signed with a pinned certificate.")


def _endings(log: Log) -> Iterator[Finding]:
    *earlier, last = log.runs
    for run in earlier:
        if run.end is None:
            text = "has no closing entry: it was killed, or cut short before the next run began."
            yield Finding(Level.NOTE, f"{_named(run)} {text}")
    if last.end is None:
        text = "has no closing entry: the log was cut off, or the run was killed or is under way."
        yield Finding(Level.DOUBT, f"{_named(last)} {text}")
    if sealed := [number for number in log.torn if number < last.lines[-1].number]:
        text = f"Torn lines, which later entries seal as they are: {', '.join(map(str, sealed))}."
        yield Finding(Level.NOTE, text)
    if len(sealed) < len(log.torn):
        text = "is not a whole entry: a write was interrupted, or the log was cut off or edited."
        yield Finding(Level.DOUBT, f"Line {log.torn[len(sealed)]} {text}")


def _against(log: Log, pins: Collection[str] | None, witness: Log) -> Iterator[Finding]:
    peer = witness.party
    if witness.fault:
        yield Finding(Level.DOUBT, f"{witness.path} is itself broken. {witness.fault}")
    party = str(log.party)
    runs = [run for run in witness.runs if party in run.start.parties]
    # Else a peer could frame the log, with heads under a key of its own making.
    known = [run for run in runs if pins is None or run.start.parties[party].fingerprint in pins]
    if len(known) < len(runs):
        text = f"{witness.path} has runs in which {party}'s key is not pinned. They are left out."
        yield Finding(Level.DOUBT, text)
    held = [found for run in known for found in _heads_of(party, run)]
    if not held:
        yield Finding(Level.DOUBT, f"{witness.path} holds no head of {log.party}.")
        return
    ours = {line.head: line for line in log.lines}
    missing = [(line, head) for _, line, head in held if head.head not in ours]
    cut = [line for line, head in missing if head.log in ours]
    if missing:
        line = cut[0] if cut else missing[0][0]
        text = (
            f"It lacks the head that {peer} was given at {line.entry.time:%Y-%m-%d %H:%M:%S %Z}: "
        )
        if cut:
            yield Finding(Level.FAULT, text + "it was cut off or rewritten.")
        else:
            level = Level.FAULT if len(missing) == len(held) else Level.DOUBT
            yield Finding(level, text + "it was replaced, or that run used another log.")
    confirmed = [(theirs, ours[head.head]) for theirs, _, head in held if head.head in ours]
    for theirs, line in confirmed:
        if _opened(line, str(peer), "to") != _opened(theirs, party, "from"):
            text = f"Line {line.number} differs from {peer}'s line {theirs.number} on what opened."
            yield Finding(Level.DOUBT, text)
    if confirmed:
        last = max(line.number for _, line in confirmed)
        yield Finding(Level.NOTE, f"The heads that {peer} holds confirm it up to line {last}.")


def _heads_of(party: str, witness: Run) -> Iterator[tuple[Line, Line, Head]]:
    """The witness's own account of the same work, the line with the head, and the head."""
    for before, line in pairwise(witness.lines):
        if isinstance(event := line.entry.event, Heads) and party in event.heads:
            yield before, line, event.heads[party]


def _opened(line: Line, peer: str, outward: str) -> set[tuple[str, bool, int]]:
    opened = event.opened if isinstance(event := line.entry.event, Account) else []
    return {(o.what, o.way == outward, o.values) for o in opened if o.peer == peer}


def _named(run: Run) -> str:
    return f"The run that starts at line {run.lines[0].number}"
