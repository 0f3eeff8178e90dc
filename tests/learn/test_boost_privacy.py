"""What recorded traffic and saved parts show of sealed boosting."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from samples import deal, score_sealed, train_sealed

from coterie.learn.boost.model import OWN
from coterie.learn.boost.settings import BoostSettings

SETTINGS = BoostSettings(n_estimators=2, max_depth=3, reg_lambda=0.01)
HEADER = 64


def record(cut, seed):
    """The bank wins each root, at a threshold near `cut`, and the shop wins every other node."""
    x = np.random.default_rng(0).random((3, 5000))
    noise = np.random.default_rng(seed).standard_normal(5000)
    y = 20 * (x[0] > cut) + 9 * x[1] + 7 * x[2] ** seed + noise
    frame = pl.DataFrame(
        {"secret_age": x[0] > cut, "secret_spend": x[1], "secret_visits": x[2], "y": y}
    )
    tables = deal(frame, "y", bank=["secret_age"], shop=["secret_spend", "secret_visits"])
    traffic = {}
    parts = train_sealed(tables, SETTINGS, traffic)
    score_sealed(parts, tables, traffic)
    return parts, traffic


@pytest.fixture(scope="module")
def run():
    return record(0.5, 1)


def test_message_sizes_depend_on_neither_labels_nor_node_membership(run):
    (parts, traffic), (other_parts, other_traffic) = run, record(0.3, 3)
    forest, other = parts["bank"].held, other_parts["bank"].held
    assert_array_equal(forest.owner, other.owner)
    assert {OWN, OWN + 1} < set(forest.owner)
    assert not np.array_equal(parts["shop"].splits.high, other_parts["shop"].splits.high)
    for link, frames in traffic.items():
        assert list(map(len, frames)) == list(map(len, other_traffic[link]))


def test_two_runs_make_the_same_model_and_share_no_ciphertext(run):
    def pieces(traffic):
        bodies = [
            frame[HEADER:]
            for frames in traffic.values()
            for frame in frames
            if not frame.startswith((b"settings", b"size", b"monotone"))
        ]
        return {body[at : at + 32] for body in bodies for at in range(0, len(body) - 31, 32)}

    (parts, traffic), (again, more_traffic) = run, record(0.5, 1)
    assert_array_equal(parts["bank"].held.value, again["bank"].held.value)
    assert len(pieces(traffic)) > 100_000
    assert not pieces(traffic) & pieces(more_traffic)


def test_routing_requests_are_uniform_although_nodes_are_not():
    _, traffic = record(0.3, 3)
    frames = [f for f in traffic["bank", "shop"] if f.startswith(b"lookup flips")]
    assert frames
    for frame in frames:
        bits = np.unpackbits(np.frombuffer(frame[HEADER:], np.uint8))
        assert bits.reshape(-1, 5000).mean(axis=1) == pytest.approx(0.5, abs=0.04)


def test_no_name_or_threshold_reaches_the_other_party(run, tmp_path):
    parts, traffic = run
    for name, other in [("bank", "shop"), ("shop", "bank")]:
        parts[other].save(tmp_path / other)
        seen = b"".join(
            [*traffic[name, other], *map(type(tmp_path).read_bytes, (tmp_path / other).iterdir())]
        )
        splits = parts[name].splits
        assert len(splits)
        assert not any(column.name.encode() in seen for column in splits.columns)
        assert not any(threshold.tobytes() in seen for threshold in splits.high)
