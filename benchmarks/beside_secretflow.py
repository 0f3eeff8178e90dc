"""Time Coterie beside SecretFlow, on the same tables in the same run."""

import argparse
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import make_tables
from harness import DEALER, require_private_network, run_job, run_peer

from coterie import Table

PARTIES = ["guest", "host"]
TREES = 'op = "boost"\nmax_depth = 5\nmax_bin = 32\nlearning_rate = 0.3\nn_estimators = {units}\n'
SGD = 'op = "glm"\nsolver = "sgd"\nbatch_size = 1024\nlearning_rate = 0.3\nmax_iter = {units}\n'


@dataclass(frozen=True)
class Task:
    """A time is divided by `units`: trees, iterations or epochs. The peer runs two of those."""

    step: str
    rows: int
    peers: list[str]  # arguments of secretflow_peer.py
    units: int = 1
    dealer: bool = False


TASKS = {
    "boost": Task(TREES, 100_000, ["sgb"], 30),
    "psi": Task('op = "psi"', 1_000_000, ["psi"]),
    "woe": Task('op = "woe"\nbins = 32', 100_000, ["woe"]),
    "irls": Task('op = "glm"\nmax_iter = {units}', 100_000, ["ss_glm"], 4, dealer=True),
    "sgd": Task(SGD, 100_000, ["ss_sgd"], 5, dealer=True),
    "pair-sgd": Task(SGD, 10_000, ["ss_sgd --protocol CHEETAH", "hess_sgd"], 5),
    "pair-irls": Task('op = "glm"\nmax_iter = {units}', 10_000, [], 4),
    "shared": Task(TREES + "shared = true", 2_000, ["ss_xgb"], 10, dealer=True),
    "pair-shared": Task(TREES + "shared = true", 2_000, [], 10),
}


def compare(name: str, args: argparse.Namespace, folder: Path) -> None:
    task = TASKS[name]
    rows, units = args.rows or task.rows, args.units or task.units
    print(f"{name}: {rows:,} rows, {units} units; seconds and MB for each unit")
    ids_only = name == "psi"
    frames = make_tables.id_lists(rows) if ids_only else make_tables.tables(rows, args.features)
    for party, frame in zip(PARTIES, frames, strict=True):
        frame.write_csv(folder / f"{party}.csv")
    reading = 0.0
    if ids_only:  # the peer's time includes reading its file, and a step's own does not
        start = time.perf_counter()
        Table.read(folder / "guest.csv", id="id")
        reading = time.perf_counter() - start

    times = []
    for peer in task.peers if args.peer_python else []:
        files = ["--guest", folder / "guest.csv", "--host", folder / "host.csv"]
        found = run_peer(args.peer_python, "secretflow_peer.py", *peer.split(), *files)
        count = found.get("trees") or found.get("epochs") or 1
        times.append(found["seconds"] / count)
        print(f"  {peer:26} {times[-1]:8.3f} s {found['bytes'] / count / 1e6:7.1f} MB", flush=True)

    label = "" if ids_only else ', label = "y"'
    steps = (
        f'[tables.rows]\nguest = {{ path = "guest.csv", id = "id"{label} }}\n'
        'host = { path = "host.csv", id = "id" }\n'
        f'[steps.timed]\ntable = "rows"\n{task.step.format(units=units)}\n'
    )
    for run in ["first run", *["later run"] * args.repeats]:
        parties = [*PARTIES, DEALER] if task.dealer else PARTIES
        result = run_job(folder, parties, steps, kernels=folder / "kernels")
        step = result["steps"]["timed"]
        done = step["metrics"].get("iterations", units)
        seconds = (step["seconds"] + reading) / done
        print(
            f"  {run:26} {seconds:8.3f} s {step['bytes'] / done / 1e6:7.1f} MB",
            *(f"{theirs / seconds:6.1f}x" for theirs in times),
            f"  peak {result['peak_mb']:.0f} MB, whole command {result['command_seconds']:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--peer-python", type=Path, help="has SecretFlow; without it, no ratios")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--features", type=int, default=50, help="for each party")
    parser.add_argument("--units", type=int, help="trees, iterations or epochs")
    parser.add_argument("--repeats", type=int, default=2, help="runs after the first")
    arguments = parser.parse_args()
    require_private_network()
    for chosen in arguments.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            compare(chosen, arguments, Path(scratch))
