"""The format of an audit log: one signed entry on each line, chained by SHA-256.

A line is {"entry":ENTRY,"signature":"HEX"}. The signature covers ENTRY's bytes as they stand. The
head after a line is SHA-256(head before it + line), and each entry names the head before it. Every
line is in the chain, even one that a kill has torn.
"""

import hashlib
import re
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from coterie.net.channel import Way

VERSION = 1
LOG, SIMULATED_LOG = "audit.jsonl", "audit-simulated.jsonl"
SERVING_LOG = "serving-audit.jsonl"
GENESIS = "0" * 64
OPENING = b'{"entry":'
_LINE = re.compile(rb'\{"entry":(\{.*\}),"signature":"([^"]*)"\}', re.DOTALL)

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Signer(_Part):
    fingerprint: Digest
    certificate: str


class Head(_Part):
    """Where a party's log stood. It tells nothing: each entry under it has a secret salt."""

    log: Digest  # the head after that log's first entry
    head: Digest
    signature: Annotated[str, Field(max_length=2048)]

    def statement(self, party: str) -> bytes:
        return f"{self.log} {self.head} {party}".encode()


class Opening(_Part):
    what: str
    way: Way
    peer: str
    values: int


class Start(_Part):
    kind: Literal["start"] = "start"
    party: str
    simulated: bool
    coterie: str
    job: Digest
    parties: dict[str, Signer]  # this one too
    inputs: dict[str, Digest]


class Begin(_Part):
    """Written before a step sends anything, so that a kill leaves a trace."""

    kind: Literal["begin"] = "begin"
    step: str
    op: str


class Account(_Part):
    """What went over the links since the last account."""

    kind: Literal["account"] = "account"
    step: str | None  # None outside any step
    outcome: Literal["done", "skipped", "failed"]
    opened: list[Opening]
    bytes_sent: dict[str, int]
    bytes_received: dict[str, int]


class Heads(_Part):
    """The peers' heads, each taken just after its own account of the same work."""

    kind: Literal["heads"] = "heads"
    heads: dict[str, Head]


class End(_Part):
    kind: Literal["end"] = "end"
    status: Literal["ok", "failed", "interrupted"]
    failed: str | None = None  # who


Event = Start | Begin | Account | Heads | End


class Entry(_Part):
    version: int = VERSION
    previous: Digest
    time: AwareDatetime
    salt: str
    event: Annotated[Event, Field(discriminator="kind")]


def line_of(body: bytes, signature: str) -> bytes:
    return b'%s%s,"signature":"%s"}' % (OPENING, body, signature.encode())


def parts_of(line: bytes) -> tuple[bytes, str] | None:
    """The entry's bytes and their signature, or None for a line that is not whole."""
    match = _LINE.fullmatch(line)
    return (match[1], match[2].decode("latin-1")) if match else None


def chained(head: str, line: bytes) -> str:
    return hashlib.sha256(bytes.fromhex(head) + line).hexdigest()
