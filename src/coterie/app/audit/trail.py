"""One run's entries in a party's log. The openings are those that its channels have counted."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from coterie.app.audit.entries import Account, Begin, End, Head, Heads, Opening, Signer, Start
from coterie.app.audit.signing import Credentials, is_signed
from coterie.app.audit.writer import Writer
from coterie.errors import CoterieError, PeerError
from coterie.net.channel import Way
from coterie.net.identity import fingerprint
from coterie.net.links import Links


class Trail:
    def __init__(
        self,
        path: Path,
        links: Links,
        credentials: Credentials,
        witnesses: Collection[str] | None = None,
    ) -> None:
        """`witnesses` are the peers that keep a log too, if not all. They make the same calls."""
        self._links, self._credentials = links, credentials
        self._witnesses = set(links.channels if witnesses is None else witnesses)
        self._writer = Writer(path, links.name, credentials)
        self._step: str | None = None
        self._opened = Counter[tuple[str, Way, str]]()
        self._sent, self._received = Counter[str](), Counter[str]()

    @contextmanager
    def run(self, job: str, inputs: Mapping[str, str]) -> Iterator[None]:
        """`job` and `inputs` are digests."""
        parties = {
            party: Signer(fingerprint=fingerprint(pem), certificate=pem.decode())
            for party, pem in sorted(self._credentials.certificates.items())
        }
        self._writer.append(
            Start(
                party=self._links.name,
                simulated=self._credentials.simulated,
                coterie=version("coterie"),
                job=job,
                parties=parties,
                inputs=dict(inputs),
            )
        )
        try:
            self.settle()
            yield
            self.settle()
        except BaseException as error:
            culprit = error.peer if isinstance(error, PeerError) else self._links.name
            with suppress(CoterieError):  # a full disk must not hide the first error
                self._account("failed")
                stopped = isinstance(error, KeyboardInterrupt)
                self._writer.append(
                    End(status="interrupted" if stopped else "failed", failed=culprit)
                )
            raise
        self._writer.append(End(status="ok"))

    def begin(self, step: str, op: str) -> None:
        self._writer.append(Begin(step=step, op=op))
        self._step = step

    def settle(self, outcome: Literal["done", "skipped"] = "done") -> None:
        """Log what has opened since the last call, and swap heads with the witnesses."""
        self._account(outcome)
        ours, heads = self._writer.head(), {}
        channels = [c for peer, c in self._links.channels.items() if peer in self._witnesses]
        try:
            for channel in channels:
                channel.send_json("audit head", ours, Head)
            for channel in channels:
                head, peer = channel.recv_json("audit head", Head), channel.peer
                certificate = self._credentials.certificates[peer]
                if not is_signed(certificate, "head", head.statement(peer), head.signature):
                    raise channel.refusal("audit head")
                heads[peer] = head
        finally:
            if heads:
                self._writer.append(Heads(heads=heads))

    def _account(self, outcome: Literal["done", "skipped", "failed"]) -> None:
        opened, sent, received = Counter[tuple[str, Way, str]](), Counter[str](), Counter[str]()
        for channel in self._links.every_channel:
            # Copied at once: after a failure, another thread may still be using the channel.
            opened.update({(*key, channel.peer): n for key, n in dict(channel.opened).items()})
            sent[channel.peer] += channel.bytes_sent
            received[channel.peer] += channel.bytes_received
        self._writer.append(
            Account(
                step=self._step,
                outcome=outcome,
                opened=[
                    Opening(what=what, way=way, peer=peer, values=values)
                    for (what, way, peer), values in sorted((opened - self._opened).items())
                ],
                bytes_sent=sent - self._sent,
                bytes_received=received - self._received,
            )
        )
        self._step, self._opened, self._sent, self._received = None, opened, sent, received
