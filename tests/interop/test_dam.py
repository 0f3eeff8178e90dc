import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from parties import run_parties
from samples import PUBLIC

from coterie import CoterieError
from coterie.crypto.secure_sum import SecureSum
from coterie.interop.dam.codec import Message, decode, decode_all, encode
from coterie.interop.dam.converter import Converter

SAMPLES = PUBLIC.parent / "formats" / "dam"
needs_samples = pytest.mark.skipif(
    not SAMPLES.exists(), reason="the samples are not beside the checkout"
)


def buffer(data_set, *entries):
    return encode(
        Message(data_set, [np.array(e, np.int64) if not len(e) else np.array(e) for e in entries])
    )


def primed(parties=1):
    converter = Converter(parties)
    converter.take_gradient_pairs(buffer(1, [1.0, 2, 10, 20, 9e-7, 6e6]))
    return converter


@needs_samples
def test_samples_decode_and_encode_byte_for_byte():
    expected = json.loads((SAMPLES / "expected.json").read_text())["files"]
    seen = set()
    for name, sample in expected.items():
        if "entries" in sample and not name.startswith(("bad", "local")):
            content = (SAMPLES / name).read_bytes()
            message = decode(content)
            for entry, given in zip(message.entries, sample["entries"], strict=True):
                np.testing.assert_array_equal(entry, np.array(given["values"], entry.dtype))
            assert encode(*decode_all(content), size=len(content)) == content
            seen.add(message.data_set)
    assert seen >= {1, 2, 3, 4, 5, 6}


@needs_samples
def test_a_reply_is_nvflare_s_without_its_rounding():
    converter = Converter()
    converter.take_gradient_pairs((SAMPLES / "1_gh_pairs.dam").read_bytes())
    converter.aggregate((SAMPLES / "3_aggregation_with_features.dam").read_bytes())
    ours = decode(converter.aggregate((SAMPLES / "2_aggregation.dam").read_bytes()))
    theirs = decode((SAMPLES / "4_aggregation_result.dam").read_bytes())
    assert ours.data_set == theirs.data_set
    for left, right in zip(ours.entries, theirs.entries, strict=True):
        assert_allclose(left, right, atol=2e-6)


@needs_samples
def test_malformed_samples_are_refused():
    paths = sorted(SAMPLES.glob("bad_*"))
    assert paths
    for path in paths:
        with pytest.raises(CoterieError, match="malformed"):
            Converter().take_gradient_pairs(path.read_bytes())


def test_an_empty_node_a_missing_first_row_and_repeated_features_are_right():
    converter, request = primed(2), buffer(3, [0, 1, 3], [1], [-1, 2, 1], [4, 3], [], [0, 1, 2])
    converter.aggregate(request)
    reply = converter.aggregate(request + b"left over", size=1000)
    real, zeros = ([entry.tolist() for entry in message.entries] for message in decode_all(reply))
    assert real == [[3, 4], [1], [9e-7, 6e6, 10, 20], [1], [0] * 4]
    assert (len(reply), zeros) == (1000, [[3, 4], [1], [0] * 4, [1], [0] * 4])
    assert len(decode(primed().aggregate(buffer(3, [0, 2], [], [], [0], [0, 1]))).entries) == 2


def test_histograms_are_summed_across_parties():
    def play(links):
        request = buffer(5, [float(links.name), -0.25])
        return Converter(3).sum_histograms(request, SecureSum(links).open_sum)

    expected = buffer(6, [6.0, -0.75]) + 2 * buffer(6, [0.0, 0.0])
    assert set(run_parties(dict.fromkeys("123", play)).values()) == {expected}


def test_damage_never_gets_past_the_checks():
    rng, request = (
        np.random.default_rng(0),
        buffer(3, [0, 2, 5], [0, 1], [0, 2, 1, -1, 0, 4], [0], [0, 2]),
    )
    refused = 0
    for _ in range(3000):
        damaged = np.frombuffer(request, np.int64).copy()
        damaged[rng.integers(len(damaged))] = rng.choice(
            [-(2**63), -1, 0, 1, 3, 258, 2**40, 2**63 - 1]
        )
        try:
            primed().aggregate(damaged.tobytes()[: rng.choice([len(request), rng.integers(200)])])
        except CoterieError:
            refused += 1
    assert 2000 < refused < 3000
