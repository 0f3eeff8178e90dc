"""Time horizontal boosting beside federated XGBoost, which encrypts nothing, on that peer's job."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import Figure, Options, apart, run_job, write_job

STEPS = """
[steps.timed]
op = "boost"
table = "rows"
n_estimators = {trees}
max_depth = {depth}
max_bin = 256
learning_rate = 0.3

[steps.scores]
op = "predict"
model = "timed"
table = "test"

[steps.quality]
op = "evaluate"
scores = "scores"
"""


def write_tables(sizes: dict, names: list[str], folder: Path) -> None:
    from peers.xgboost_federated_peer import data

    x, y, x_test, y_test = data(Namespace(**sizes))
    rows = pl.DataFrame(x).with_columns(y=y).with_row_index("id")
    pl.DataFrame(x_test).with_columns(y=y_test).with_row_index("id").write_parquet(folder / "test")
    for index, name in enumerate(names):
        rows[np.arange(index, len(rows), len(names))].write_parquet(folder / name)


def measure(count: int, options: Options, folder: Path) -> Iterator[Figure]:
    rows, trees = min(200_000, options.max_rows), min(20, options.max_units)
    sizes = {"rows": rows, "features": 28, "trees": trees, "depth": 6, "seed": 0}
    found = options.peer("xgboost_federated", *(f"--{key}={size}" for key, size in sizes.items()))
    peers = {"XGBoost": found["federated_s_per_tree"]} if found else {}
    names, job = [f"site{index}" for index in range(count)], ""
    apart(partial(write_tables, sizes, names, folder))
    for table in "rows", "test":
        job += f'[tables.{table}]\nlayout = "horizontal"\n'
        for name in names:
            path = name if table == "rows" else table
            job += f'{name} = {{ path = "{path}", id = "id", label = "y" }}\n'
    write_job(folder, names, job + STEPS.format(**(sizes | {"trees": 1})))
    run_job(folder, names)  # compiles kernels
    write_job(folder, names, job + STEPS.format(**sizes))
    for via in filter(options.vias.__contains__, ("command", "cold")):
        facts, steps = run_job(folder, names, cold=via == "cold")
        facts |= {"mb": steps["timed"]["bytes"] / trees / 1e6, "loss": steps["quality"]["logloss"]}
        facts |= {"XGBoost_loss": found["federated_test_logloss"]} if found else {}
        yield Figure("", via, "tree", steps["timed"]["seconds"] / trees, peers, facts)


BENCHMARKS = {f"sites-{count}": partial(measure, count) for count in (3, 2)}
