"""The credit-scoring example, run as its walk-through says."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

EXAMPLE = Path(__file__).parents[1] / "examples" / "credit_scoring"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("credit_scoring")
    for name in "make_data.py", "train.toml", "score.toml":
        shutil.copy(EXAMPLE / name, folder)
    for command in (
        "make_data.py",
        "-m coterie simulate train.toml --out results",
        "-m coterie simulate score.toml --out scored",
    ):
        arguments = [sys.executable, *command.split()]
        done = subprocess.run(arguments, cwd=folder, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
    return folder


def read(path, **options):
    ids = dict.fromkeys(["customer", "customer_no", "ID"], pl.String)
    return pl.read_csv(path, schema_overrides=ids, **options)


def metrics(folder, step):
    return json.loads((folder / "bank" / "run.json").read_text())["steps"][step]["metrics"]


def known_to_all(folder, bank_file):
    separators = {bank_file: ";", "orders.csv": ",", "subscribers.tsv": "\t"}
    files = (read(folder / "data" / name, separator=mark) for name, mark in separators.items())
    return set.intersection(*(set(file[:, 0]) for file in files))


def test_the_shops_orders_join_as_one_row_for_each_customer(folder):
    joined = pl.read_parquet(folder / "results/shop/joined/table.parquet")
    assert joined["customer_no"].to_list() == sorted(known_to_all(folder, "loans.csv"))
    orders = read(folder / "data/orders.csv").group_by("customer_no").agg(pl.sum("bounced"))
    assert set(joined["customer_no", "bounced"].rows()) <= set(orders.rows())


def test_the_columns_of_pure_noise_are_dropped(folder):
    for party, noise in {"bank": "branch", "shop": "amount", "telco": "handset"}.items():
        values = read(folder / "results" / party / "selected/iv.csv")
        assert values.filter(kept=False)["column"].to_list() == [noise]


def test_the_partners_improve_the_model(folder):
    scores = read(folder / "results/bank/scores/predictions.csv")
    quality = metrics(folder / "results", "quality")
    auc = roc_auc_score(scores["outcome"] == "defaulted", scores["prediction"])
    assert quality["auc"] == pytest.approx(auc)
    assert auc - 0.04 > quality["auc_alone"] > 0.67
    assert 5 < metrics(folder / "results", "model")["trees"] < 200
    assert metrics(folder / "results", "drift")["unstable_columns"] == 0


def test_applicants_get_points_and_reasons_from_the_saved_model(folder):
    scores = read(folder / "scored/bank/scores/predictions.csv")
    assert set(scores["customer"]) == known_to_all(folder, "applicants.csv")
    risk = scores["prediction"].to_numpy()
    assert risk.mean() == pytest.approx(0.17, abs=0.03)  # as among past borrowers

    parts = read(folder / "scored/bank/scores/contributions.csv").drop("customer")
    assert {"free_income", "shop", "telco"} < set(parts.columns)
    assert_allclose(parts.sum_horizontal(), np.log(risk / (1 - risk)), atol=1e-9)
    points = read(folder / "scored/bank/points/points.csv")["points"]
    assert_allclose(points, 600 + 40 * np.log2((1 - risk) / risk / 20))
    assert metrics(folder / "scored", "drift")["unstable_columns"] == 0
    assert not list(folder.glob("scored/shop/scores/*.csv"))
