"""Damaged messages are refused with the sender's name, or else are what the receiver asked for."""

import random
import tracemalloc
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from parties import run_pair
from pydantic import JsonValue, ValidationError

from coterie.errors import PeerError
from coterie.net.channel import MAX_JSON, Channel
from coterie.net.identity import generate
from coterie.net.roster import Roster
from coterie.net.status import Board, Hello, Status
from coterie.net.tunnel import Tunnel

IDENTITIES = {name: generate(name) for name in ("hub", "left", "right")}
ROSTER = Roster({name: i.certificate for name, i in IDENTITIES.items()}, "hub", "localhost:1")
NASTY = [b"\xff" * 8, b"[" * 5000, b"9" * 5000, b"\\u001b", b"\\ud800", b"null", b"-1e999", b'"']


class Tape:
    def __init__(self, frames=()):
        self.frames = list(frames)
        self.put = self.frames.append

    def get(self):
        if not self.frames:
            raise PeerError("left", "finished early.")
        return self.frames.pop(0)


def damaged(rng, data):
    at = rng.randrange(len(data))
    head, tail = data[:at], data[at + 1 :]
    return rng.choice(
        [
            head + bytes([data[at] ^ 1 << rng.randrange(8)]) + tail,
            head + rng.choice(NASTY) + tail,
            (head + rng.choice(NASTY) + tail)[: len(data)],
            head,
            head + tail,
            data + data,
            rng.randbytes(len(data)),
        ]
    )


def test_a_channel_gives_what_was_asked_for_or_refuses():
    rng, tape, refused = random.Random(0), Tape(), 0
    sender = Channel(tape, "right")
    sender.send_count("rows", 3)
    sender.send("values", np.ones((3, 2)))
    sender.send_json("names", {"a": [1, 2]}, dict[str, list[int]])
    tracemalloc.start()
    try:
        for _ in range(3000):
            frames, at = [*tape.frames], rng.randrange(len(tape.frames))
            if rng.random() < 0.2:
                frames.insert(at, rng.choice(frames))
            else:
                frames[at] = damaged(rng, frames[at])
            channel = Channel(Tape(frames), "left")
            try:
                values = channel.recv("values", np.float64, channel.recv_count("rows", 100), 2)
                names = channel.recv_json("names", dict[str, list[int]])
            except PeerError as error:
                assert error.peer == "left"
                refused += 1
            else:
                assert values.shape == (3, 2)
                assert all(type(n) is int for numbers in names.values() for n in numbers)
        assert tracemalloc.get_traced_memory()[1] < 2 * MAX_JSON
    finally:
        tracemalloc.stop()
    assert 2000 < refused < 3000


def test_well_framed_but_damaged_json_raises_nothing_else():
    rng, refused = random.Random(1), 0
    for _ in range(2000):
        text = np.frombuffer(damaged(rng, b'{"a": [1, 2.5, "x", {"b": null}]}'), np.uint8)
        channel = Channel(Tape(), "left")
        channel.send_count("x", len(text))
        channel.send("x", text)
        try:
            assert isinstance(channel.recv_json("x", dict[str, JsonValue]), dict)
        except PeerError:
            refused += 1
    assert 1000 < refused < 2000


def test_a_damaged_status_puts_nothing_long_or_unprintable_in_a_message():
    rng, hello, shown = random.Random(2), Hello.of(ROSTER), []
    text = Status(hellos={"hub": hello}, failed="left").model_dump_json().encode()
    for _ in range(5000):
        with suppress(ValidationError):
            board = Board({})
            board.status = Status.model_validate_json(damaged(rng, text))
            shown += [hello.mismatch(theirs, p) for p, theirs in board.status.hellos.items()]
            shown.append(board.failure())
    assert len(set(map(str, shown))) > 20
    assert all(len(line) < 400 and line.isprintable() for line in map(str, shown))


@pytest.mark.parametrize("seed", range(40))
def test_a_tunnel_never_delivers_what_was_not_sent(seed):
    rng, frames, received = random.Random(seed), [b"one", b"two" * 9000, b"three"], []
    target, position = rng.randrange(4), count()  # the first message is the handshake

    def left(peer):
        def put(message, put=peer.pipe.put):
            last = next(position) == target
            put(damaged(rng, message) if last else message)
            if last:
                raise EOFError  # or a cut-off handshake would wait for its rest

        peer.pipe.put = put
        tunnel = Tunnel(peer.pipe, ROSTER, "left", IDENTITIES["left"].key, "right")
        for frame in frames:
            tunnel.put(frame)

    def right(peer):
        with suppress(PeerError):
            tunnel = Tunnel(peer.pipe, ROSTER, "right", IDENTITIES["right"].key, "left")
            received.extend(tunnel.get() for _ in frames)
        received.append("refused")

    with pytest.raises(EOFError):
        run_pair(left, right)
    assert received == [*frames[: max(target - 1, 0)], "refused"]
