"""Tables for tests, and boosting on them in threads."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from parties import run_parties

from coterie import Table
from coterie.learn.boost import scoring, training
from coterie.learn.boost.binning import Candidates
from coterie.learn.boost.plain import PlainDirections, PlainPartner

PUBLIC = Path(__file__).parents[2] / "shared" / "data"


def public_frame(name):
    path = PUBLIC / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(f"{name} is not beside the checkout")
    return pl.read_csv(path, infer_schema_length=None).drop("ID", "split", strict=False)


def mixed_frame(rows, seed=0):
    """Numbers, gaps and categories, all of which bear on `flag` and `amount`."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((4, rows))
    colour, gap = rng.integers(0, 4, rows), rng.random(rows) < 0.2
    signal = x[0] + x[1] * (x[2] > 0) + 1.5 * (colour == 2) + np.where(gap, 1.5, x[3])
    return pl.DataFrame(
        {
            "age": x[0],
            "spend": x[1],
            "visits": x[2].round(),
            "score": np.where(gap, np.nan, x[3]),
            "colour": np.array(["red", "green", "blue", "grey"])[colour],
            "flag": np.where(signal + rng.logistic(size=rows) > 0.5, "yes", "no"),
            "amount": 100 * (signal + rng.standard_normal(rows)),
        }
    )


def deal(frame, label, **columns):
    """A table for each party; the first has the label."""
    frame = frame.with_row_index("id")
    holder = next(iter(columns))
    return {
        name: Table(frame, id="id", label=label if name == holder else None, columns=list(own))
        for name, own in columns.items()
    }


def train_sealed(tables, settings, traffic=None):
    work = {n: lambda links, t=t: training.train(links, t, settings) for n, t in tables.items()}
    return run_parties(work, traffic)


def score_sealed(parts, tables, traffic=None):
    work = {n: lambda links, n=n: scoring.score(links, tables[n], parts[n]) for n in tables}
    return run_parties(work, traffic)[next(iter(tables))]


class PlainModel:
    """The plain twin, trained on tables as `deal` gives them."""

    def __init__(self, tables, settings):
        self.holder, *others = tables
        own = {name: Candidates.of(table, settings.max_bin) for name, table in tables.items()}
        partners = {name: PlainPartner(own[name].matrix) for name in sorted(others)}
        self.target, y = training.read_target(tables[self.holder], settings)
        self.splits, self.forest = training.boost(
            self.target, y, own[self.holder], list(partners.values()), settings
        )
        self.partners = {n: training.tally(p.wins, own[n], settings) for n, p in partners.items()}

    def margins(self, tables):
        directions = [
            PlainDirections(splits, wins, splits.read(tables[name]))
            for name, (splits, wins) in self.partners.items()
        ]
        values = self.splits.read(tables[self.holder])
        return scoring.margins(self.target.start, self.splits, self.forest, values, directions)
