"""What the parties know of a job as a whole: who has come, who failed, and whether it is done.

A dialer sends the listener its Hello and, on leaving, one word. The listener sends every dialer the
Status whenever that changes. Neither has room for an error's text or for data.
"""

import threading
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field

from coterie.errors import PeerError
from coterie.net.pipe import PeerLost, PeerStopped
from coterie.net.roster import Roster

PROTOCOL_VERSION = 1  # raise it whenever any message changes; Hello itself must stay readable
DONE, FAILED = b"done", b"failed"

# Seconds for which links outlive a failure, so that parties who are about to find the same fault
# for themselves still get the facts.
GRACE = 3.0

# Names from a peer appear in our messages, so they may not hold control characters.
_Name = Annotated[str, Field(pattern=r"^\P{Cc}{1,64}$")]


class Hello(BaseModel):
    version: Annotated[int, Field(ge=0, lt=1 << 31)]
    listener: _Name
    fingerprints: dict[_Name, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]]

    @classmethod
    def of(cls, roster: Roster) -> "Hello":
        return cls(
            version=PROTOCOL_VERSION, listener=roster.listener, fingerprints=roster.fingerprints
        )

    def mismatch(self, theirs: "Hello", party: str) -> str | None:
        if theirs.version != self.version:
            return (
                f"The protocol version is {self.version} here but {theirs.version} at {party}. "
                "All parties must install the same version of Coterie."
            )
        fix = "All parties must use the same parties and certificates."
        if theirs.listener != self.listener:
            return (
                f"The listener is {self.listener!r} here but {theirs.listener!r} at {party}. {fix}"
            )
        for name in self.fingerprints | theirs.fingerprints:
            here, there = (hello.fingerprints.get(name, "not set") for hello in (self, theirs))
            if here != there:
                return (
                    f"The certificate of party {name!r} is {here[:16]} here "
                    f"but {there[:16]} at {party}. {fix}"
                )
        return None


class Status(BaseModel):
    hellos: dict[_Name, Hello] = {}
    failed: _Name | None = None  # the first party to fail
    lost: bool = False  # whether it went without a word
    done: bool = False

    @property
    def is_final(self) -> bool:
        return self.done or self.failed is not None


class Board:
    """One party's copy of the status, on which its threads wait."""

    def __init__(self, hellos: dict[str, Hello]) -> None:
        self.status = Status(hellos=hellos)
        self.changed = threading.Condition()

    def post(self, **changes: Any) -> None:
        """Change the status, unless it is final: only the first failure is the cause."""
        with self.changed:
            if not self.status.is_final:
                self.status = self.status.model_copy(update=changes)
            self.changed.notify_all()

    def wait(self, until: Callable[[], object], timeout: float | None = None) -> bool:
        with self.changed:
            return bool(self.changed.wait_for(until, timeout))

    def wait_for_end(self, timeout: float | None = None) -> bool:
        return self.wait(lambda: self.status.is_final, timeout)

    def failure(self) -> PeerError | None:
        status = self.status
        if status.failed is None:
            return None
        if status.lost:
            return PeerLost(status.failed, "was killed or cut off. Run the job again.")
        return PeerStopped(status.failed, "failed. Only its own output says why.")

    def explain_end(self, peer: str) -> PeerError:
        """Why the stream to `peer` ended. The news travels apart, so it may be a little behind."""
        self.wait_for_end(GRACE)
        return self.failure() or PeerError(
            peer,
            "finished early, or sent too long a message. "
            "Check that all parties run the same steps.",
        )
