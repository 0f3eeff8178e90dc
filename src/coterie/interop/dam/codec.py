"""The framing: a signature, a length and a data set's id, then typed arrays."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coterie.arrays import Array
from coterie.errors import CoterieError

SIGNATURE, _LOCAL = b"NVDADAM1", b"NVDADAML"
_HEAD, _ENTRY = struct.Struct("<8sqq"), struct.Struct("<qq")
_TYPES = {257: np.dtype("<i8"), 258: np.dtype("<f8")}

Buffer = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Message:
    data_set: int
    entries: Sequence[Array]  # flat, of whole numbers or of floats


def encode(*messages: Message, size: int = 0) -> bytes:
    """The messages in turn, filled with zeros up to `size`."""
    parts: list[Buffer] = []
    for message in messages:
        body: list[Buffer] = []
        for entry in message.entries:
            code = 258 if entry.dtype.kind == "f" else 257
            values = np.ascontiguousarray(entry, _TYPES[code]).reshape(-1)
            body += [_ENTRY.pack(code, len(values)), values.view(np.uint8).data]
        parts += [_HEAD.pack(SIGNATURE, _HEAD.size + sum(map(len, body)), message.data_set), *body]
    return b"".join([*parts, bytes(max(size - sum(map(len, parts)), 0))])


def decode(buffer: Buffer) -> Message:
    """The first message. What follows it may be left over from an earlier one, and is ignored.

    Its entries are views of `buffer`.
    """
    return _message(memoryview(buffer), 0)[0]


def decode_all(buffer: Buffer) -> list[Message]:
    """Each message, up to the first place where none begins."""
    view, messages, start = memoryview(buffer), list[Message](), 0
    while not messages or view[start : start + len(SIGNATURE)] == SIGNATURE:
        message, start = _message(view, start)
        messages.append(message)
    return messages


def malformed(problem: str) -> CoterieError:
    return CoterieError(f"This DAM buffer is malformed: {problem}. Check the plugin that wrote it.")


def _message(view: memoryview, start: int) -> tuple[Message, int]:
    if len(view) - start < _HEAD.size:
        raise malformed(f"it ends at byte {len(view)}, inside a header")
    signature, length, data_set = _HEAD.unpack_from(view, start)
    if signature == _LOCAL:
        raise CoterieError("This DAM buffer is a local plugin's own. Forward its bytes unchanged.")
    if signature != SIGNATURE:
        raise malformed(f"it starts with {signature!r}, not {SIGNATURE!r}")
    if not _HEAD.size <= length <= len(view) - start:
        raise malformed(f"its header claims {length:,} bytes, and there are {len(view) - start:,}")
    entries, at, end = [], start + _HEAD.size, start + length
    while at < end:
        code, count = _ENTRY.unpack_from(view, at) if at + _ENTRY.size <= end else (257, -1)
        if code not in _TYPES:
            raise malformed(f"the entry at byte {at} has type {code}, not 257 or 258")
        if not 0 <= 8 * count <= end - at - _ENTRY.size:
            raise malformed(f"the entry at byte {at} does not fit its message")
        entries.append(np.frombuffer(view, _TYPES[code], count, at + _ENTRY.size))
        at += _ENTRY.size + 8 * count
    return Message(data_set, entries), end
