"""Time Coterie beside SecretFlow, on the same tables in the same run."""

import argparse
import tempfile
import time
from pathlib import Path

import make_tables
from harness import require_private_network, run_job, run_peer

from coterie import Table

PARTIES = ["guest", "host"]
TABLE = """
[tables.rows]
guest = {{ path = "guest.csv", id = "id"{label} }}
host = {{ path = "host.csv", id = "id" }}
"""


def write(folder: Path, frames) -> None:
    for name, frame in zip(PARTIES, frames, strict=True):
        frame.write_csv(folder / f"{name}.csv")


def peer(args, folder: Path, task: str) -> dict | None:
    files = ["--guest", folder / "guest.csv", "--host", folder / "host.csv"]
    return args.peer_python and run_peer(args.peer_python, "secretflow_peer.py", task, *files)


def compare(folder: Path, steps: str, theirs: dict | None, units=(1, 1), reading=0.0) -> None:
    """Run the step named `timed`. `units` are the trees, or the like, in our run and the peer's."""
    if theirs:
        their_seconds = theirs["seconds"] / units[1]
        print(f"  SecretFlow   {their_seconds:8.3f} s {theirs['bytes'] / units[1] / 1e6:7.1f} MB")
    for run in ("first run", "later run", "later run"):
        result = run_job(folder, PARTIES, steps, kernels=folder / "kernels")
        step = result["steps"]["timed"]
        seconds = (step["seconds"] + reading) / units[0]
        print(
            f"  {run:12} {seconds:8.3f} s {step['bytes'] / units[0] / 1e6:7.1f} MB",
            f"{their_seconds / seconds:6.1f}x" if theirs else "",
            f"  peak {result['peak_mb']:.0f} MB, whole command {result['command_seconds']:.1f} s",
            flush=True,
        )


def boost(args, folder: Path) -> None:
    rows = args.rows or 100_000
    print(f"boost, a tree: {rows:,} rows, {args.features} + {args.features} features")
    write(folder, make_tables.tables(rows, args.features))
    steps = TABLE.format(label=', label = "y"') + (
        '[steps.timed]\nop = "boost"\ntable = "rows"\n'
        f"n_estimators = {args.trees}\nmax_depth = 5\nmax_bin = 32\nlearning_rate = 0.3\n"
    )
    theirs = peer(args, folder, "sgb")
    compare(folder, steps, theirs, units=(args.trees, theirs and theirs["trees"]))


def psi(args, folder: Path) -> None:
    rows = args.rows or 1_000_000
    print(f"psi, file to file: {rows:,} ids each")
    write(folder, make_tables.id_lists(rows))
    # The peer's time includes reading its file, and a step's own does not.
    start = time.perf_counter()
    Table.read(folder / "guest.csv", id="id")
    reading = time.perf_counter() - start
    steps = TABLE.format(label="") + '[steps.timed]\nop = "psi"\ntable = "rows"\n'
    compare(folder, steps, peer(args, folder, "psi"), reading=reading)


def woe(args, folder: Path) -> None:
    rows = args.rows or 100_000
    print(f"woe, 32 bins: {rows:,} rows, {args.features} + {args.features} features")
    write(folder, make_tables.tables(rows, args.features))
    steps = (
        TABLE.format(label=', label = "y"')
        + '[steps.timed]\nop = "woe"\ntable = "rows"\nbins = 32\n'
    )
    compare(folder, steps, peer(args, folder, "woe"))


TASKS = {"boost": boost, "psi": psi, "woe": woe}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--peer-python", type=Path, help="has SecretFlow; without it, no ratios")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--features", type=int, default=50, help="for each party")
    parser.add_argument("--trees", type=int, default=30)
    arguments = parser.parse_args()
    require_private_network()
    for task in arguments.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            TASKS[task](arguments, Path(scratch))
