"""Run a job as real parties, or a peer's script, and measure it."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
DEALER = "dealer"
COTERIE = [sys.executable, "-m", "coterie"]


def require_private_network() -> None:
    """Peers listen on every interface, and count bytes on loopback."""
    names = {name for _, name in socket.if_nameindex()}
    if "lo" not in names or any(name.startswith(("eth", "en", "wl")) for name in names):
        sys.exit("Run this in a network namespace that has only loopback: see docs/benchmarks.md.")


def run_peer(python: Path, script: str, *arguments: object) -> dict:
    command = [python, PEERS / script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return json.loads(done.stdout.splitlines()[-1])


def run_job(folder: Path, names: list[str], steps: str, kernels: Path) -> dict:
    """Each party runs `coterie run`, with compiled kernels cached in `kernels`."""
    job = ""
    for name in names:
        if not (folder / f"{name}.key").exists():
            subprocess.run([*COTERIE, "keygen", name], cwd=folder, check=True, capture_output=True)
        job += f'[parties.{name}]\ncertificate = "{name}.pem"\n'
        job += 'role = "dealer"\n' if name == DEALER else ""
        job += 'address = "127.0.0.1:7400"\n' if name == names[0] else ""
    (folder / "job.toml").write_text(job + steps)

    out = folder / f"out-{time.monotonic_ns()}"
    threads = str(max(os.cpu_count() // len(names), 1))  # the parties share this machine
    env = os.environ | {"NUMBA_CACHE_DIR": str(kernels), "OPENBLAS_NUM_THREADS": threads}
    start = time.perf_counter()
    parties = [
        subprocess.Popen(
            [*COTERIE, "run", "job.toml", "--as", name, "--out", out],
            cwd=folder,
            env=env,
            stdout=subprocess.DEVNULL,
        )
        for name in names
    ]
    _, codes, usages = zip(*(os.wait4(party.pid, 0) for party in parties), strict=True)
    wall = time.perf_counter() - start
    if any(codes):
        sys.exit("a party failed")
    runs = [json.loads((out / name / "run.json").read_text())["steps"] for name in names]
    return {
        "command_seconds": wall,
        "peak_mb": max(usage.ru_maxrss for usage in usages) / 1024,
        "steps": {
            step: {
                "seconds": max(run[step]["seconds"] for run in runs),
                "bytes": sum(run[step]["bytes_sent"] for run in runs),
                "metrics": runs[0][step]["metrics"],
            }
            for step in runs[0]
        },
    }
