"""A log in words."""

from collections.abc import Iterator

from coterie.app.audit.entries import Account, Begin, End, Start
from coterie.app.audit.reader import Log


def described(log: Log) -> Iterator[str]:
    for line in log.lines:
        match event := line.entry.event:
            case Start():
                kind = "Simulated run" if event.simulated else "Run"
                yield f"{kind} of {event.party} at {line.entry.time:%Y-%m-%d %H:%M:%S %Z}"
                yield f"  job {event.job}"
                yield from (f"  party {p} {s.fingerprint}" for p, s in event.parties.items())
                yield from (f"  input {name} {digest}" for name, digest in event.inputs.items())
            case Begin():
                yield f"  step {event.step} ({event.op})"
            case Account():
                if event.step is None:
                    yield "  outside any step"
                sent, received = sum(event.bytes_sent.values()), sum(event.bytes_received.values())
                yield f"    {event.outcome}; {sent:,} bytes sent and {received:,} received"
                for o in sorted(event.opened, key=lambda o: (o.way, o.peer)):
                    yield f"    {o.way} {o.peer}: {o.what} ({o.values:,})"
            case End():
                yield f"  ended: {event.status}" + (f", at {event.failed}" if event.failed else "")


def printable(text: str) -> str:
    """A peer's log must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
