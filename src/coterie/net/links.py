"""One party's channels to all the others, and the few things that all do alike."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from pydantic import JsonValue

from coterie.errors import CoterieError
from coterie.net.channel import Channel

T = TypeVar("T")
U = TypeVar("U")


class Links:
    def __init__(
        self,
        name: str,
        channels: Mapping[str, Channel],
        listener: str | None = None,
        dealer: Channel | None = None,
    ) -> None:
        """A `dealer` is not among the parties, and hears nothing that they announce."""
        self.name, self.listener, self.dealer = name, listener, dealer
        self.channels = dict(sorted(channels.items()))
        self.parties = sorted([name, *channels])
        self.reopen: Callable[[str], Links] | None = None  # new links, without the party named
        self._closed: list[Channel] = []

    @property
    def every_channel(self) -> list[Channel]:
        """With the dealer's, and those that `drop` has replaced."""
        return [*self.channels.values(), *([self.dealer] if self.dealer else []), *self._closed]

    @property
    def bytes_sent(self) -> int:
        return sum(channel.bytes_sent for channel in self.every_channel)

    @property
    def orderer(self) -> str:
        """Who gets the bulk of what a dealer sends: if it can, the party that needs no relay."""
        parties = self.parties
        return self.listener if self.listener in parties else parties[0]

    def dealt_by(self, dealer: str) -> "Links":
        """The same links with `dealer` set apart. The dealer's own have only the others as
        parties."""
        channels = dict(self.channels)
        apart = channels.pop(dealer, None)
        links = Links(self.name, channels, self.listener, apart)
        links.parties = [party for party in self.parties if party != dealer]
        return links

    def drop(self, lost: str) -> None:
        """Go on without a party whose loss ended the links. Every survivor must do the same."""
        if self.reopen is None or lost == self.listener:
            raise CoterieError(f"These links cannot go on without {lost}. Run the job again.")
        fresh = self.reopen(lost)
        self._closed += self.channels.values()
        self.channels, self.parties = fresh.channels, fresh.parties

    def announce(self, tag: str, value: T, kind: type[T]) -> dict[str, T]:
        """Tell every party a small public value. Returns everyone's, in name order."""
        for channel in self.channels.values():
            channel.send_json(tag, value, kind)
        return {
            party: value if party == self.name else self.channels[party].recv_json(tag, kind)
            for party in self.parties
        }

    def agree(self, settings: Mapping[str, Any]) -> None:
        """Stop, at every party, unless all hold the same nested public settings."""
        ours = dict(_flatten(settings))
        for party, theirs in self.announce("settings", ours, dict[str, JsonValue]).items():
            for key in ours | theirs:
                if ours.get(key) != theirs.get(key):
                    raise CoterieError(
                        f"{_show(key)[1:-1]} is {_show(ours.get(key))} here but "
                        f"{_show(theirs.get(key))} at {party}. "
                        "All parties must use the same setting."
                    )


def in_parallel(work: Callable[[U], T], peers: Sequence[U]) -> list[T]:
    """Work with several peers at once, each on its own channel, so that none waits for another."""
    if len(peers) < 2:
        return [work(peer) for peer in peers]
    with ThreadPoolExecutor(len(peers) - 1) as pool:
        others = pool.map(work, peers[1:])
        return [work(peers[0]), *others]


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.loads(json.dumps(value))


def _show(value: JsonValue) -> str:
    return "not set" if value is None else json.dumps(value)[:200]
