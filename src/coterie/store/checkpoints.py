"""A training's progress on disk, from which all parties can go on after a failure.

A checkpoint holds a party's part of the model so far, and no key, mask or other randomness. Parties
tell each other only which checkpoints they hold, and so whether their data or settings changed.
"""

import hashlib
import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import Field
from safetensors import SafetensorError

from coterie.arrays import Array
from coterie.data.output import write_atomically
from coterie.net.links import Links

Arrays = dict[str, Array]
EVERY = 5.0  # seconds
_VERSION, _SEAL = 1, "seal"
_IDLE = 30  # saving takes at most one part in this many of the time
_Name = Annotated[str, Field(pattern=r"^[0-9]{9}-[0-9a-f]{16}$")]  # the rounds done, and the run

_place: ContextVar[tuple[Path, float] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def keeping(folder: Path, every: float = EVERY) -> Iterator[None]:
    """Trainings in this block go on from checkpoints in `folder`, and save one `every` seconds."""
    token = _place.set((folder, every))
    try:
        yield
    finally:
        _place.reset(token)


class Checkpoints:
    """All parties make the same calls. Nothing is saved unless every one is `keeping` them."""

    def __init__(self, links: Links, inputs: Callable[[], str]) -> None:
        """`inputs` gives a digest of this party's data and settings, which it never sends."""
        self._links, self._place = links, _place.get()
        self.done, self.saved = 0, Arrays()  # rounds, and what was saved after them
        self._header = json.dumps([_VERSION, version("coterie"), inputs()]) if self._place else ""
        held = self._read_all()
        run = secrets.token_hex(8)
        told = links.announce(
            "checkpoints",
            (run, list(held)) if self._place else None,
            tuple[Annotated[str, Field(pattern="^[0-9a-f]{16}$")], list[_Name]] | None,  # type: ignore[arg-type]
        )
        offers = [offer for offer in told.values() if offer]
        if len(offers) < len(told):
            self._place = None
            return
        self._run, self._next = offers[0][0], time.monotonic() + self._wait(0)
        if common := set(held).intersection(*(names for _, names in offers)):
            self.done, self.saved = int(max(common).partition("-")[0]), held[max(common)]

    def after(self, done: int, state: Callable[[], Arrays]) -> None:
        """Save the state after `done` rounds, if one party's clock says that it is time."""
        if self._place is None or not self._due():
            return
        began, path = time.monotonic(), self._place[0] / f"{done:09}-{self._run}.safetensors"
        arrays = {name: array.copy(order="C") for name, array in state().items()}
        data = safetensors.numpy.save(arrays | {_SEAL: self._seal(arrays)})
        write_atomically(path, data, private=True)
        self._links.announce("saved", True, bool)  # until all have it, the last one is needed
        for older in {*path.parent.iterdir()} - {path}:
            older.unlink()
        self._next = time.monotonic() + self._wait(time.monotonic() - began)

    def _wait(self, cost: float) -> float:
        return max(self._place[1], _IDLE * cost) if self._place and self._place[1] else 0

    def _due(self) -> bool:
        links = self._links
        if links.name != links.orderer:
            return bool(links.channels[links.orderer].recv_count("checkpoint due", 1))
        due = time.monotonic() >= self._next
        for channel in links.channels.values():
            channel.send_count("checkpoint due", due)
        return due

    def _read_all(self) -> dict[str, Arrays]:
        """A damaged file, or one of other inputs or another release, means starting earlier."""
        held = {}
        for path in self._place[0].glob("?????????-*.safetensors") if self._place else ():
            try:
                arrays = safetensors.numpy.load(path.read_bytes())
                if np.array_equal(arrays.pop(_SEAL), self._seal(arrays)):
                    held[path.stem] = arrays
            except (OSError, SafetensorError, KeyError):
                continue
        return held

    def _seal(self, arrays: Arrays) -> Array:
        digest = hashlib.sha256(self._header.encode())
        for name, array in sorted(arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
        return np.frombuffer(digest.digest(), np.uint8)
