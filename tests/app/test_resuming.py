"""Jobs that are run again, with each party in a thread."""

import json
import re
import shutil

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from parties import run_parties
from samples import mixed_frame

from coterie import CoterieError
from coterie.app.job import load_job
from coterie.app.party import acting_as
from coterie.app.results import Results
from coterie.app.runner import run_party
from coterie.store.checkpoints import Checkpoints, keeping

JOB = """
[parties.bank]
[parties.shop]
[tables.rows]
bank = { path = "bank.csv", id = "id", label = "flag" }
shop = { path = "shop.csv", id = "id" }
[steps.joined]
op = "psi"
table = "rows"
[steps.filled]
op = "prepare"
table = "joined"
rules = [{ rule = "fill", method = "median" }]
[steps.parts]
op = "split"
table = "filled"
[steps.model]
table = "parts.train"
MODEL
[steps.scores]
op = "predict"
model = "model"
table = "parts.test"
[steps.quality]
op = "evaluate"
scores = "scores"
"""
TREES = 'op = "boost"\nn_estimators = 4\nmax_depth = 2\nmax_bin = 8\n'
STEPS = ["joined", "filled", "parts", "model", "scores", "quality"]


@pytest.fixture
def folder(tmp_path):
    frame = mixed_frame(400).with_row_index("id")
    frame["id", "age", "colour", "flag"].write_csv(tmp_path / "bank.csv")
    frame["id", "spend", "score"].write_csv(tmp_path / "shop.csv")
    return tmp_path


def run(folder, model=TREES, out="out", text=JOB):
    """The steps that ran."""
    (folder / "job.toml").write_text(text.replace("MODEL", model))
    job = load_job(folder / "job.toml")

    def play(links):
        with acting_as(links):
            return run_party(job, links.name, folder / out, checkpoint_every=0)

    steps = run_parties(dict.fromkeys(job.parties, play))["bank"].steps
    return [name for name, step in steps.items() if not step.skipped]


def report(folder):
    return re.sub(
        r"started .* UTC|[pm][0-9a-f]{10}", "", (folder / "out/bank/report.html").read_text()
    )


def test_only_what_a_change_bears_on_runs_again(folder):
    assert run(folder) == STEPS
    first, quality = report(folder), (folder / "out/bank/quality/manifest.json").read_text()
    assert run(folder) == []
    assert report(folder) == first

    shutil.rmtree(folder / "out/shop/quality")
    assert run(folder) == ["quality"]
    assert (folder / "out/bank/quality/manifest.json").read_text() == quality
    (folder / "out/bank/scores/predictions.csv").write_text("spoilt")
    assert run(folder) == STEPS[4:]
    assert run(folder, TREES + "learning_rate = 0.5") == STEPS[3:]
    own = JOB + '[steps.filled.shop]\nrules = [{ rule = "drop", columns = ["spend"] }]'
    assert run(folder, text=own) == STEPS[1:]
    shop = pl.read_csv(folder / "shop.csv")
    shop.with_columns(pl.col("score").abs()).write_csv(folder / "shop.csv")
    assert run(folder, text=own) == STEPS


@pytest.mark.parametrize(
    ("model", "error"),
    [
        (TREES + 'validation = "parts.test"\nsubsample = 0.7\ncolsample_bytree = 0.5', 0),
        (TREES + "shared = true", 0.05),
        ('op = "glm"\nmax_iter = 4', 1e-3),
        ('op = "glm"\nsolver = "sgd"\nmax_iter = 4\nbatch_size = 200', 1e-3),
    ],
    ids=["sealed", "shared", "irls", "sgd"],
)
def test_training_goes_on_from_the_checkpoint_that_all_hold(folder, monkeypatch, model, error):
    run(folder, model, "unbroken")
    after, rounds = Checkpoints.after, []

    def failing(self, done, state, last):
        if self._links.name == "shop":
            rounds.append(done)
            if done == last:
                raise CoterieError("broken")  # after the bank has saved this one
        after(self, done, state)

    monkeypatch.setattr(Checkpoints, "after", lambda *a: failing(*a, last=3))
    with pytest.raises(CoterieError, match="broken"):
        run(folder, model)
    assert json.loads((folder / "out/bank/run.json").read_text())["error"]["party"] == "shop"
    monkeypatch.setattr(Checkpoints, "after", lambda *a: failing(*a, last=None))
    assert run(folder, model) == STEPS[3:]
    assert rounds[:4] == [1, 2, 3, 3]
    ours, unbroken = (
        pl.read_csv(folder / out / "bank/scores/predictions.csv")["prediction"]
        for out in ("out", "unbroken")
    )
    assert_allclose(ours, unbroken, rtol=0, atol=error)
    assert not (folder / "out/bank/.checkpoints").exists()


def test_a_folder_in_use_is_left_alone(folder):
    run(folder)
    record = (folder / "out/shop/run.json").read_text()
    with Results(folder / "out/shop").claimed(), pytest.raises(CoterieError, match="Another run"):
        run(folder)
    assert (folder / "out/shop/run.json").read_text() == record


def test_another_release_does_not_go_on_from_a_checkpoint(tmp_path, monkeypatch):
    def play(links):
        with keeping(tmp_path / links.name, 0):
            checkpoints = Checkpoints(links, lambda: "the same inputs")
            checkpoints.after(3, lambda: {"state": np.zeros(1)})
            return checkpoints.done

    parties = dict.fromkeys(["bank", "shop"], play)
    assert [run_parties(parties)["bank"] for _ in range(2)] == [0, 3]
    monkeypatch.setattr("coterie.store.checkpoints.version", lambda _: "another")
    assert run_parties(parties)["bank"] == 0
