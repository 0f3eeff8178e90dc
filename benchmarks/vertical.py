"""Time jobs on vertical tables beside SecretFlow, on the same files in the same run."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import make_tables
from harness import DEALER, HERE, LOOPBACK, Figure, Options, apart, run_job, run_together, write_job
from make_tables import Shape
from slow_link import ENDS, slow_link

VIAS = ["command", "python", "notebook", "cold"]
UNITS = {"boost": "tree", "glm": "pass"}
COUNTS = {"boost": "n_estimators", "glm": "max_iter"}
USUAL, SMALL, FEW = Shape(100_000), Shape(7_000, (12, 12)), Shape(10_000)


@dataclass(frozen=True)
class Case:
    shape: Shape
    step: dict  # its time is divided by its trees or passes, so set-up is counted
    peers: list[str] = field(default_factory=list)  # arguments of secretflow_peer.py
    goals: dict[str, float] = field(default_factory=dict)
    vias: tuple[str, ...] = ("command", "python")
    dealer: bool = False
    slow: bool = False


def trees(count: int, depth: int = 5, bins: int = 32, **more: object) -> dict:
    settings = {"n_estimators": count, "max_depth": depth, "max_bin": bins, "learning_rate": 0.3}
    return {"op": "boost", **settings, **more}


def ids(rows: int, partner_rows: int) -> Shape:
    return Shape(rows, (0, 0), partner_rows=partner_rows)


EVERY, ONCE = tuple(VIAS), ("command",)
SGB, ONE_TREE = ["sgb"], ["sgb --trees 1"]
PSI, IRLS = {"op": "psi"}, {"op": "glm", "max_iter": 4}
SGD = {"op": "glm", "solver": "sgd", "batch_size": 1024, "learning_rate": 0.3, "max_iter": 5}
CASES = {
    "boost-100k": Case(USUAL, trees(50), SGB, {"ratio": 100, "mb": 86}, EVERY),
    "boost-7k": Case(SMALL, trees(50), SGB, {"ratio": 20}, EVERY),
    "boost-500": Case(Shape(500, (12, 12)), trees(50), SGB, vias=EVERY),
    "boost-slow-link": Case(USUAL, trees(50), ONE_TREE, {"ratio": 5}, ONCE, slow=True),
    "boost-1m": Case(Shape(1_000_000), trees(50), ONE_TREE, {"peak_mb": 3000, "of_100k": 10}, ONCE),
    "boost-10m": Case(
        Shape(10_000_000, (10, 10), partner_rows=10_000_000, common=1),
        trees(10),
        goals={"peak_mb": 8000},
        vias=ONCE,
    ),
    "boost-wide": Case(Shape(100_000, (50, 1000)), trees(20), ONE_TREE, {"peak_mb": 6000}, ONCE),
    "boost-200-trees": Case(USUAL, trees(200), goals={"growth": 1.1}, vias=("python",)),
    "boost-depth-3": Case(USUAL, trees(50, depth=3), ONE_TREE),
    "boost-depth-8": Case(USUAL, trees(20, depth=8), ONE_TREE),
    "boost-256-bins": Case(USUAL, trees(20, bins=256), ONE_TREE),
    "boost-categories": Case(Shape(100_000, (12, 12), categories=200), trees(50), ONE_TREE),
    "boost-multiclass": Case(replace(USUAL, classes=5), trees(10)),
    "boost-4-parties": Case(Shape(100_000, (25,) * 4), trees(50), ONE_TREE),
    "psi-1m": Case(ids(1_000_000, 1_000_000), PSI, ["psi"], {"ratio": 2}, EVERY),
    "psi-10k-10m": Case(ids(10_000, 10_000_000), PSI, ["psi"]),
    "psi-10m-10k": Case(ids(10_000_000, 10_000), PSI, ["psi"]),
    "psi-slow-link": Case(ids(1_000_000, 1_000_000), PSI, ["psi"], vias=ONCE, slow=True),
    "woe": Case(USUAL, {"op": "woe", "bins": 32}, ["woe"], vias=EVERY),
    "irls": Case(USUAL, IRLS, ["ss_glm"], dealer=True),
    "sgd": Case(USUAL, SGD, ["ss_sgd"], dealer=True),
    "pair-sgd": Case(FEW, SGD, ["ss_sgd --protocol CHEETAH", "hess_sgd"]),
    "pair-irls": Case(FEW, IRLS),
    "shared": Case(Shape(2_000), trees(10, shared=True), ["ss_xgb"], dealer=True),
    "pair-shared": Case(Shape(2_000), trees(6, shared=True)),
    "correlation": Case(USUAL, {"op": "correlation"}, dealer=True),
    "prepare": Case(USUAL, {"op": "prepare", "rules": [{"rule": "fill"}, {"rule": "scale"}]}),
    "summary": Case(USUAL, {"op": "summary"}),
}


def measure(case: Case, options: Options, folder: Path) -> Iterator[Figure]:
    warm = folder / "warm"
    warm.mkdir()
    _run(
        _lay_out(replace(case, slow=False), warm, min(options.max_rows, 2_000), 1), warm, "command"
    )  # compiles kernels
    case = _lay_out(case, folder, options.max_rows, options.max_units)
    with slow_link() if case.slow else nullcontext():
        peers = {
            peer: found for peer in case.peers if (found := _peer(peer, case, options, folder))
        }
        for via in filter(case.vias.__contains__, options.vias):
            runs = [_run(case, folder, via) for _ in range(options.repeats)]
            runs.sort(key=lambda run: run[1]["timed"]["seconds"])
            yield from _figures(case, via, *runs[len(runs) // 2], peers)


def _lay_out(case: Case, folder: Path, max_rows: int, max_units: int) -> Case:
    """Write the tables and the job, and return the case as cut down to the limits."""
    shape, step = case.shape, dict(case.step)
    partner_rows = shape.partner_rows and min(shape.partner_rows, max_rows)
    shape = replace(shape, rows=min(shape.rows, max_rows), partner_rows=partner_rows)
    if count := COUNTS.get(step["op"]):
        step[count] = min(step[count], max_units)
    case = replace(case, shape=shape, step=step)
    apart(partial(make_tables.write, shape, folder))
    sections = {"tables.rows": _entries(shape)}
    sections |= {f"steps.{name}": step for name, step in _steps(case).items()}
    text = "".join(f"[{name}]\n{_toml(keys, chr(10))}\n" for name, keys in sections.items())
    write_job(folder, _parties(case), text, ENDS[0] if case.slow else LOOPBACK)
    return case


def _parties(case: Case) -> list[str]:
    return case.shape.parties + [DEALER] * case.dealer


def _entries(shape: Shape) -> dict[str, dict]:
    entries = {party: {"path": f"{party}.csv", "id": "id"} for party in shape.parties}
    entries["guest"] |= {"label": "y"} if any(shape.features) else {}
    return entries


def _steps(case: Case) -> dict[str, dict]:
    steps, train, test = {}, "rows", "rows"
    if case.shape.partner_rows and case.step != PSI:
        steps = {"psi": PSI | {"table": "rows"}, "split": {"op": "split", "table": "psi"}}
        train, test = "split.train", "split.test"
    steps["timed"] = case.step | {"table": train}
    if case.step["op"] in UNITS:
        steps["predict"] = {"op": "predict", "model": "timed", "table": test}
        steps["evaluate"] = {"op": "evaluate", "scores": "predict"}
    return steps


def _toml(value: object, separator: str | None = None) -> str:
    if isinstance(value, dict):
        pairs = [f"{key} = {_toml(item)}" for key, item in value.items()]
        return separator.join(pairs) if separator else f"{{ {', '.join(pairs)} }}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def _peer(peer: str, case: Case, options: Options, folder: Path) -> dict | None:
    guest, *hosts = (folder / f"{party}.csv" for party in case.shape.parties)
    arguments = [*peer.split(), "--guest", guest, "--host", *hosts]
    if (step := case.step)["op"] == "boost":
        arguments += ["--depth", step["max_depth"], "--bins", step["max_bin"]]
        arguments += ["--predict-trees", step["n_estimators"]]
    return options.peer("secretflow", *arguments, *(["--addresses", *ENDS] if case.slow else []))


def _run(case: Case, folder: Path, via: str) -> tuple[dict, dict]:
    if via in {"command", "cold"}:
        whole, steps = run_job(folder, _parties(case), cold=via == "cold")
        if case.step == PSI:  # run.json leaves it out
            reads = (partial(_reading, folder, **entry) for entry in _entries(case.shape).values())
            steps["reading"] = {"seconds": max(apart(*reads))}
        return whole, steps
    script = [sys.executable, HERE / "calls.py"]
    commands = [[*script, name] for name in _parties(case)] if via == "python" else [script]
    whole, runs = run_together(folder, commands), []
    for path in sorted(folder.glob("calls-*.json")):
        runs.append(json.loads(path.read_text()))
        path.unlink()
    for name, step in runs[0].items():
        step["seconds"] = max(run[name]["seconds"] for run in runs)
        step["bytes"] = sum(run[name]["bytes"] for run in runs)
    return whole, runs[0]


def _reading(folder: Path, path: str, **settings: str) -> float:
    from coterie import Table

    start = time.perf_counter()
    Table.read(folder / path, **settings)
    return time.perf_counter() - start


def _figures(case: Case, via: str, whole: dict, steps: dict, peers: dict) -> Iterator[Figure]:
    op, timed = case.step["op"], steps["timed"]
    count = timed.get("iterations") or case.step.get(COUNTS.get(op), 1)
    count *= case.shape.classes if case.shape.classes > 2 else 1
    seconds = timed["seconds"] + (steps["reading"]["seconds"] if op == "psi" else 0)  # as the peer
    facts = {"rows": case.shape.rows, "units": count, "mb": timed["bytes"] / count / 1e6} | whole
    facts |= {"growth": timed["growth"]} if "growth" in timed else {}
    facts |= {"auc": steps["evaluate"]["auc"]} if "auc" in steps.get("evaluate", ()) else {}
    if case.dealer and via in {"python", "notebook"}:
        del facts["mb"]  # which would lack the dealer's part
    theirs = {}
    for found in peers.values():
        units = found.get("trees") or found.get("epochs") or 1
        theirs[f"SecretFlow {found['task']}"] = found["seconds"] / units
        facts[f"{found['task']}_mb"] = found["bytes"] / units / 1e6
    goals = {} if via in {"cold", "notebook"} else case.goals
    yield Figure("", via, UNITS.get(op, "run"), seconds / count, theirs, facts, goals)
    for name in [name for name in ("psi", "split", "predict") if name in steps]:
        key = f"{name}_seconds"
        theirs = {f"SecretFlow {p['task']}": p[key] for p in peers.values() if key in p}
        facts = {"mb": steps[name]["bytes"] / 1e6}
        yield Figure(name, via, "run", steps[name]["seconds"], theirs, facts)


BENCHMARKS = {name: partial(measure, case) for name, case in CASES.items()}
