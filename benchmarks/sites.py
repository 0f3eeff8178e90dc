"""Time horizontal boosting beside federated XGBoost, which encrypts nothing, on that peer's job."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import require_private_network, run_job, run_peer
from peers.xgboost_federated_peer import data

STEPS = """
[steps.timed]
op = "boost"
table = "rows"
n_estimators = {trees}
max_depth = {depth}
max_bin = 256
learning_rate = 0.3
"""


def compare(args: argparse.Namespace, folder: Path) -> None:
    theirs = None
    if args.peer_python:
        sizes = [f"--{key}={getattr(args, key)}" for key in ("rows", "features", "trees", "depth")]
        found = run_peer(args.peer_python, "xgboost_federated_peer.py", *sizes)
        theirs = found["federated_s_per_tree"]
        print(f"XGBoost, 2 sites: {theirs} s a tree, test loss {found['federated_test_logloss']}")
    x, y, x_test, y_test = data(args)
    rows = pl.DataFrame(x).with_columns(y=y).with_row_index("id")
    pl.DataFrame(x_test).with_columns(y=y_test).with_row_index("id").write_parquet(folder / "test")
    for count in args.sites:
        names = [f"site{index}" for index in range(count)]
        job = ""
        for table in "rows", "test":
            job += f'[tables.{table}]\nlayout = "horizontal"\n'
            for name in names:
                path = name if table == "rows" else table
                job += f'{name} = {{ path = "{path}", id = "id", label = "y" }}\n'
        for index, name in enumerate(names):
            rows[np.arange(index, len(rows), count)].write_parquet(folder / name)
        job += STEPS.format(**vars(args))
        job += '[steps.scores]\nop = "predict"\nmodel = "timed"\ntable = "test"\n'
        job += '[steps.quality]\nop = "evaluate"\nscores = "scores"\n'
        for run in ["first run", *["later run"] * args.repeats]:
            steps = run_job(folder, names, job, kernels=folder / f"kernels{count}")["steps"]
            ours = steps["timed"]["seconds"] / args.trees
            print(
                f"Coterie, {count} sites, {run}: {ours:.4f} s and",
                f"{steps['timed']['bytes'] / args.trees / 1e6:.1f} MB a tree,",
                f"test loss {steps['quality']['metrics']['logloss']:.5f}",
                *([f"({ours / theirs:.2f} times its time)"] if theirs else []),
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", type=Path)
    parser.add_argument("--sites", type=int, nargs="+", default=[3, 2])
    defaults = {"rows": 200_000, "features": 28, "trees": 20, "depth": 6, "seed": 0, "repeats": 2}
    for option, default in defaults.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    require_private_network()
    with tempfile.TemporaryDirectory() as scratch:
        compare(parser.parse_args(), Path(scratch))
