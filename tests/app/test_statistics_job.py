from functools import partial

import numpy as np
import polars as pl
import pytest
from parties import run_parties

from coterie.app.demo import write_demo
from coterie.app.job import load_job
from coterie.app.party import acting_as
from coterie.app.runner import run_party
from coterie.app.steps import OPS
from coterie.app.steps.scorecard import Scorecard
from coterie.app.steps.statistics import Stability, Summary

STEPS = """
[steps]
columns = { op = "summary", table = "joined" }
drift = { op = "stability", reference = "parts.train", table = "parts.test" }
same = { op = "stability", reference_scores = "scores", scores = "scores" }
points = { op = "scorecard", scores = "scores", SCALE }
"""


def test_each_party_describes_its_own_side_and_sends_nothing(tmp_path, monkeypatch):
    for step in Summary, Stability, Scorecard:
        monkeypatch.setitem(OPS, step.op, step)
    write_demo(tmp_path)
    text = (tmp_path / "job.toml").read_text().replace("n_estimators = 30", "n_estimators = 2")

    def play(name, scale, links):
        (path := tmp_path / f"{name}.toml").write_text(text + STEPS.replace(", SCALE", scale))
        with acting_as(links):
            return run_party(load_job(path), name, tmp_path)

    scales = {"bank": ", pdo = 40", "shop": ""}
    runs = run_parties({name: partial(play, name, scale) for name, scale in scales.items()})
    for name, source in ("bank", "loans.csv"), ("shop", "orders.csv"):
        steps = runs[name].steps
        assert {steps[step].bytes_sent for step in ("columns", "drift", "same", "points")} == {0}
        assert 0 < steps["drift"].metrics["max_psi"] < 0.1
        described = pl.read_csv(tmp_path / name / "columns/columns.csv")["column"]
        assert {"phone", *described} == set(pl.read_csv(tmp_path / source, n_rows=0).columns)
    assert (runs["bank"].steps["same"].metrics, runs["shop"].steps["same"].metrics) == (
        {"psi": 0},
        {},
    )
    risk = pl.read_csv(tmp_path / "bank/scores/predictions.csv")["prediction"].to_numpy()
    points = pl.read_csv(tmp_path / "bank/points/points.csv")["points"].to_numpy()
    assert points == pytest.approx(600 + 40 * np.log2((1 - risk) / risk / 50))
    assert not list((tmp_path / "shop/points").glob("*.csv"))
