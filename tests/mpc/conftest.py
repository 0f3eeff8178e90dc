import numpy as np
import pytest
from parties import run_pair

from coterie.mpc.fixed import BITS, Engine, Shared, encode
from coterie.mpc.pair import PairSupply


@pytest.fixture
def compute():
    """compute(f, *values) shares the values at random, runs f at every party, and opens it."""

    def run(function, *values, bits=BITS):
        rng = np.random.default_rng(0)
        masks = [rng.integers(0, 2**64, np.shape(x), np.uint64) for x in values]
        shares = [masks, [encode(x, bits) - mask for x, mask in zip(values, masks, strict=True)]]

        def play(supply, own):
            engine = Engine(supply)
            result = function(*(Shared(engine, words, bits) for words in own))
            return (result if isinstance(result, Shared) else engine.count(result)).open_to_all("t")

        return run_pair(
            lambda c: play(PairSupply(c, True), shares[0]),
            lambda c: play(PairSupply(c, False), shares[1]),
        )[0]

    return run
