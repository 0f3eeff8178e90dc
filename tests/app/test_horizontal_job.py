"""The hospitals example, run as its job file says, and jobs that misuse a horizontal table."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose

import coterie
from coterie.app.job import load_job
from coterie.app.plan import make_plan

EXAMPLE = Path(__file__).parents[2] / "examples" / "hospitals"
SITES = "city", "county", "clinic"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospitals")
    for name in "make_data.py", "job.toml":
        shutil.copy(EXAMPLE / name, folder)
    for command in "make_data.py", "-m coterie simulate job.toml --out results":
        arguments = [sys.executable, *command.split()]
        done = subprocess.run(arguments, cwd=folder, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.parametrize("site", SITES)
def test_each_hospital_scores_its_own_rows_as_xgboost_does(folder, site):
    results = folder / "results" / site
    assert (
        json.loads((results / "run.json").read_text())["steps"]["quality"]["metrics"]["auc"] > 0.7
    )
    rows = pd.read_parquet(results / "parts/test/table.parquet").astype({"ward": "category"})
    peer = xgboost.XGBClassifier(enable_categorical=True)
    peer.load_model(folder / "results/city/model/xgboost.json")
    theirs = peer.predict_proba(rows.drop(columns=["admission", "readmitted"]))[:, 1]
    assert_allclose(
        pd.read_csv(results / "scores/predictions.csv")["prediction"], theirs, atol=1e-5
    )


def test_the_same_from_python(folder):
    roles = {"id": "admission", "label": "readmitted", "layout": "horizontal"}
    tables = {site: coterie.Table.read(folder / f"data/{site}.csv", **roles) for site in SITES}
    train, test = coterie.split(tables)
    model = coterie.Boost(n_estimators=60, max_depth=3, min_child_weight=5).fit(train)
    saved = coterie.Boost.load(folder / "results/clinic/model")
    assert_allclose(model.predict_proba(test), saved.predict_proba(test))
    assert coterie.evaluate(model.scores(test)).rows == sum(map(len, test.values()))


def plan(folder, old, new):
    path = folder / "changed.toml"
    path.write_text((folder / "job.toml").read_text().replace(old, new))
    return make_plan(load_job(path), "city")


def test_a_saved_model_scores_with_nothing_sent(folder):
    told = plan(folder, 'model = "model"', 'model = "results/{party}/model"').disclosures["scores"]
    assert (told.reveals, told.learns) == ((), ())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('layout = "horizontal"', "", 'set layout = "horizontal"'),
        ("[steps.parts]", '[steps.x]\nop = "psi"\ntable = "admissions"\n[steps.parts]', "vertical"),
        (', label = "readmitted"', "", "has no label"),
    ],
)
def test_check_finds_misuse(folder, old, new, message):
    with pytest.raises(coterie.CoterieError, match=message):
        plan(folder, old, new)
