import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_pair

from coterie.errors import PeerError
from coterie.net.channel import CHUNK, MAX_FRAME, MAX_JSON


@pytest.mark.parametrize(
    "array",
    [
        np.empty((0, 3)),
        np.array(7, np.int16),
        np.arange(24, dtype=np.float32).reshape(2, 3, 4).T,
        np.arange(CHUNK // 8),
        np.arange(CHUNK // 4 + 1),
    ],
)
def test_arrays_arrive_whole_in_bounded_frames(array):
    traffic = {}
    sent, received = run_pair(
        lambda peer: peer.send("x", array) or peer.bytes_sent,
        lambda peer: peer.recv("x", array.dtype, *array.shape),
        traffic,
    )
    assert_array_equal(received, array, strict=True)
    sizes = [len(frame) for frame in traffic["left", "right"]]
    assert sum(sizes) == sent
    assert 0 < min(sizes) <= max(sizes) <= MAX_FRAME


def test_an_exchange_may_be_larger_than_the_queues():
    ours = np.arange(CHUNK)
    left, right = run_pair(lambda p: p.exchange("x", ours), lambda p: p.exchange("x", -ours))
    assert_array_equal(left, -ours)
    assert_array_equal(right, ours)


@pytest.mark.parametrize(
    "expected", [("y", np.int64, 6), ("x", np.uint64, 6), ("x", np.int64, 5), ("x", np.int64, 2, 3)]
)
def test_the_wrong_tag_type_or_shape_is_refused(expected):
    with pytest.raises(PeerError, match="left did not send a valid"):
        run_pair(lambda p: p.send("x", np.zeros(6, np.int64)), lambda p: p.recv(*expected))


def test_objects_do_not_travel():
    with pytest.raises(TypeError, match="only numbers"):
        run_pair(lambda p: p.send("x", np.array(["text"])), lambda p: None)


@pytest.mark.parametrize(
    "send",
    [
        lambda peer: peer.send_json("x", ["one"], list[str]),
        lambda peer: peer.send("x", np.array([MAX_JSON + 1], np.uint64)),
    ],
)
def test_json_of_the_wrong_type_or_size_is_refused(send):
    with pytest.raises(PeerError, match="valid 'x' message"):
        run_pair(send, lambda peer: peer.recv_json("x", list[int]))
