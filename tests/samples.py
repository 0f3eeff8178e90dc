"""Tables for tests, and boosting on them in threads."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from parties import run_parties

from coterie import Table
from coterie.learn.boost import scoring, training
from coterie.learn.boost.boosting import boost
from coterie.learn.boost.features import Features
from coterie.learn.boost.model import tally
from coterie.learn.boost.plain import PlainDirections, PlainPartner
from coterie.learn.boost.task import Task
from coterie.learn.boost.walk import walk
from coterie.learn.outcomes import offsets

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
            "grade": np.array(["low", "mid", "top"])[
                np.digitize(signal + rng.random(rows), [0, 2])
            ],
            "years": (years := rng.uniform(0.1, 2, rows)),
            "claims": (claims := rng.poisson(years * np.exp(signal / 3))),
            "cost": rng.gamma(claims, 50),
            "price": rng.gamma(2, np.exp(signal / 2)),
        }
    )


def deal(frame, label, roles=None, **columns):
    """A table for each party; the first has the label, and any other `roles`."""
    frame, holder = frame.with_row_index("id"), next(iter(columns))
    own = {holder: {"label": label, **(roles or {})}}
    return {n: Table(frame, id="id", columns=list(c), **own.get(n, {})) for n, c in columns.items()}


def train_sealed(tables, settings, traffic=None, validation=None):
    def train(links):
        held_out = validation and validation[links.name]
        return training.train(links, tables[links.name], settings, held_out)

    return run_parties(dict.fromkeys(tables, train), traffic)


def score_sealed(parts, tables, traffic=None, contributions=False):
    def score(links):
        return scoring.score(links, tables[links.name], parts[links.name], contributions)

    return run_parties(dict.fromkeys(tables, score), traffic)[next(iter(tables))]


class PlainModel:
    """The plain twin, trained on tables as `deal` gives them."""

    def __init__(self, tables, settings, validation=None):
        self.holder, *others = tables
        held_out = validation or dict.fromkeys(tables)
        own = {name: Features(name, tables[name], held_out[name], settings) for name in tables}
        partners = {name: PlainPartner(own[name], settings.max_depth) for name in sorted(others)}
        self.task = Task.of(tables[self.holder], held_out[self.holder], settings)
        self.splits, self.forest, self.history = boost(
            self.task, own[self.holder], list(partners.values()), settings
        )
        self.partners = {
            name: tally(p.trees[: len(self.forest.root)], own[name].splits, settings.max_depth)
            for name, p in partners.items()
        }

    def predict(self, tables):
        directions = [
            PlainDirections(splits, wins, splits.read(tables[name]))
            for name, (splits, wins) in self.partners.items()
        ]
        own, objective = tables[self.holder], self.task.objective
        margin = np.array(self.task.target.start)[:, None] + offsets(own, objective.power)
        walk(self.splits, self.forest, self.splits.read(own), directions, margin)
        return objective.predict(margin)
