"""Run a job as real parties, or a peer's script, and measure it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path

HERE = Path(__file__).parent
DEALER = "dealer"
COTERIE = [sys.executable, "-m", "coterie"]
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Options:
    pythons: dict[str, Path]  # of the peers that are installed
    vias: list[str]
    max_rows: int = sys.maxsize
    max_units: int = sys.maxsize
    repeats: int = 1

    def peer(self, name: str, *arguments: object) -> dict | None:
        """What the peer's script reports, if that peer is installed."""
        if name not in self.pythons:
            return None
        return run_script(self.pythons[name], HERE / "peers" / f"{name}_peer.py", *arguments)


@dataclass
class Figure:
    """Seconds for one `unit` of work: ours, and any peers' by name."""

    work: str
    via: str
    unit: str
    seconds: float
    peers: dict[str, float] = field(default_factory=dict)
    facts: dict[str, float] = field(default_factory=dict)
    goals: dict[str, float] = field(default_factory=dict)  # the least "ratio", the most of a fact

    @property
    def ratio(self) -> float | None:
        """Against the fastest peer."""
        return min(self.peers.values()) / self.seconds if self.peers else None

    def missed(self) -> list[str]:
        return [
            f"{name} {goal:g}"
            for name, goal in self.goals.items()
            if ((self.ratio or goal) < goal if name == "ratio" else self.facts.get(name, 0) > goal)
        ]


def run_script(python: Path | str, script: Path | str, *arguments: object) -> dict:
    """The JSON line that a script prints last."""
    command = [python, script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return json.loads(done.stdout.splitlines()[-1])


def apart(*calls: Callable[[], object]) -> list:
    """Make calls at once in fresh processes. A child's peak memory starts at its parent's, so the
    process that starts the parties must stay small."""
    with ProcessPoolExecutor(len(calls), get_context("spawn")) as pool:
        return list(map(Future.result, [pool.submit(call) for call in calls]))


def write_job(folder: Path, names: list[str], steps: str, host: str = LOOPBACK) -> None:
    from coterie.net.identity import write_identity

    job = ""
    for name in names:
        if not (folder / f"{name}.key").exists():
            write_identity(name, folder)
        job += f'[parties.{name}]\ncertificate = "{name}.pem"\n'
        job += 'role = "dealer"\n' if name == DEALER else ""
        job += f'address = "{host}:7400"\n' if name == names[0] else ""
    (folder / "job.toml").write_text(job + steps)


def run_together(folder: Path, commands: list[list], cold: bool = False) -> dict:
    """Wall time and the largest peak memory. A `cold` run has no compiled kernels."""
    threads = str(max(os.cpu_count() // len(commands), 1))  # the parties share this machine
    env = os.environ | {"OPENBLAS_NUM_THREADS": threads}
    env |= {"NUMBA_CACHE_DIR": str(folder / f"kernels-{time.monotonic_ns()}")} if cold else {}
    start, peak = time.perf_counter(), 0
    with ExitStack() as stack:
        running = {}
        for command in commands:
            party = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL)
            running[party.pid] = stack.enter_context(party)
            stack.callback(party.kill)
        while running:
            pid, status, usage = os.wait4(-1, 0)
            if running.pop(pid, None):
                peak = max(peak, usage.ru_maxrss)
                if status:
                    raise RuntimeError(f"a party failed, with wait status {status}")
    return {"whole_seconds": time.perf_counter() - start, "peak_mb": peak * 1024 / 1e6}


def run_job(folder: Path, names: list[str], cold: bool = False) -> tuple[dict, dict]:
    """Each party runs `coterie run`. Returns figures of the whole, and of each step."""
    out = folder / f"out-{time.monotonic_ns()}"
    commands = [[*COTERIE, "run", "job.toml", "--as", name, "--out", out] for name in names]
    whole = run_together(folder, commands, cold)
    runs = [json.loads((out / name / "run.json").read_text())["steps"] for name in names]
    return whole, {
        step: {
            "seconds": max(run[step]["seconds"] for run in runs),
            "bytes": sum(run[step]["bytes_sent"] for run in runs),
            **runs[0][step]["metrics"],
        }
        for step in runs[0]
    }
