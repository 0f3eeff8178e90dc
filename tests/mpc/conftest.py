import numpy as np
import pytest
from parties import run_parties

from coterie.mpc.engines import engine_for
from coterie.mpc.fixed import BITS, Shared, encode

SUPPLIES = {"pair": ("ab", False), "dealer": ("ab", True), "dealer for three": ("abc", True)}


@pytest.fixture(params=SUPPLIES)
def supply(request):
    """The parties' names, and whether they have a dealer."""
    return SUPPLIES[request.param]


@pytest.fixture
def compute(supply):
    """compute(f, *values) shares the values at random, runs f at every party, and opens it."""
    names, dealer = supply

    def run(function, *values, bits=BITS, named=False):
        rng = np.random.default_rng(0)
        shares = [rng.integers(0, 2**64, (len(names), *np.shape(x)), np.uint64) for x in values]
        for share, x in zip(shares, values, strict=True):
            share[0] += encode(x, bits) - share.sum(axis=0)

        def play(links):
            engine, own = engine_for(links), names.index(links.name)
            inputs = [Shared(engine, share[own], bits) for share in shares]
            result = function(*([links.name] if named else []), *inputs)
            return (result if isinstance(result, Shared) else engine.count(result)).open_to_all("t")

        return run_parties(dict.fromkeys(names, play), dealer=dealer)["a"]

    return run
