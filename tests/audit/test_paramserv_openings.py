import numpy as np
import pytest
from parties import run_parties

from coterie import Dataset, paramserv
from coterie.app.party import acting_as
from coterie.disclosure import Told


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"clip": 1.0},
        {"combine": "models", "balance": "cycle_max"},
        {"min_sites": 2},
        {"secure": False},
        {"patience": 1},
    ],
    ids=str,
)
def test_what_opens_is_what_is_disclosed(options):
    def play(links):
        rows = Dataset.from_arrays({"x": np.arange(4.0 + links.parties.index(links.name))})
        with acting_as(links):
            paramserv.train(
                [np.zeros(())],
                rows,
                gradients=lambda model, batch: [model[0] - batch["x"].mean()],
                update=lambda model, gradients: [model[0] - 0.125 * gradients[0]],
                validate=lambda model: float(model[0]),
                batch_size=2,
                epochs=2,
                on="parties",
                **options,
            )
        return {opening for channel in links.every_channel for opening in channel.opened}

    told = paramserv.disclosure(3, **options)
    assert all(isinstance(sentence, Told) for sentence in told.reveals + told.learns)
    for opened in run_parties(dict.fromkeys("abc", play)).values():
        assert not opened - told.openings()
        assert not told.openings(certain=True) - opened
