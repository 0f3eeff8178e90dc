"""Time Coterie beside its peers, append the figures to a JSON file, and print the worst first.

It moves itself into a network namespace that has only loopback: peers listen on every interface.
"""

import argparse
import json
import math
import os
import platform
import re
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path

import paramserv
import records
import serving
import sites
import sums
import vertical
from harness import HERE, Figure, Options

MODULES = vertical, sites, records, paramserv, sums, serving
BENCHMARKS = {name: work for module in MODULES for name, work in module.BENCHMARKS.items()}
PEERS = sorted(path.stem for path in (HERE / "peers").glob("*.txt"))
_ISOLATED = "COTERIE_BENCHMARK_NAMESPACE"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {' '.join(BENCHMARKS)}")
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="such as psi-1m or 'boost-*'; default: all")
    add("--peer", action="append", default=[], metavar="NAME=PYTHON", help=", ".join(PEERS))
    add("--via", nargs="+", choices=vertical.VIAS, default=vertical.VIAS)
    add("--max-rows", type=int, default=sys.maxsize, help="for a quick look")
    add("--max-units", type=int, default=sys.maxsize, help="trees, passes or requests")
    add("--repeats", type=int, default=1, help="keep the median of so many vertical runs")
    add("--out", type=Path, default=HERE / "results.json")
    args = parser.parse_args()
    args.pythons = {}
    for name, _, python in (peer.partition("=") for peer in args.peer):
        if name not in PEERS or not Path(python).is_file():
            parser.error(f"--peer takes one of {', '.join(PEERS)}, then = and its Python")
        args.pythons[name] = Path(python).absolute()
    for pattern in args.names:
        if not any(fnmatch(name, pattern) for name in BENCHMARKS):
            parser.error(f"no benchmark is named {pattern}; see --help")
    return args


def isolate() -> None:
    if _ISOLATED not in os.environ:
        user = ["--map-root-user"] if os.geteuid() else []
        command = ["unshare", "--net", *user, sys.executable, *sys.argv]
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "FLWR_TELEMETRY_ENABLED": "0"}
        os.execvpe(command[0], command, os.environ | quiet | {_ISOLATED: "1"})
    if any(name.startswith(("eth", "en", "wl")) for _, name in socket.if_nameindex()):
        sys.exit(f"This is not a private network namespace. Unset {_ISOLATED}.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def hardware() -> dict:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": cpu[1] if cpu else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9),
        "python": platform.python_version(),
    }


def measured(name: str, options: Options, earlier: list[Figure]) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for figure in BENCHMARKS[name](options, Path(folder)):
            figure.work = f"{name} {figure.work}".strip()
            for usual in earlier if "of_100k" in figure.goals else ():
                if (usual.work, usual.via) == ("boost-100k", figure.via):
                    figure.facts["of_100k"] = figure.seconds / usual.seconds
            yield figure


def line(figure: Figure) -> str:
    def short(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    ratio = f"{short(figure.ratio)}x" if figure.ratio else ""
    parts = [f"{peer} {short(seconds)} s" for peer, seconds in figure.peers.items()]
    parts += [f"{name} {short(value)}" for name, value in figure.facts.items()]
    parts += [f"MISSES {goal}" for goal in figure.missed()]
    time = f"{short(figure.seconds)} s/{figure.unit}"
    return f"{ratio:>7} {figure.work:26} {figure.via:8} {time:18} {', '.join(parts)}"


def main() -> None:
    args = parse()
    isolate()
    options = Options(args.pythons, args.via, args.max_rows, args.max_units, args.repeats)
    history = json.loads(args.out.read_text()) if args.out.exists() else {"version": 1, "runs": []}
    run = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "hardware": hardware(),
        "full_size": args.max_rows == args.max_units == sys.maxsize,
    }
    history["runs"].append(run)
    figures, failed = [], []
    for name in (name for name in BENCHMARKS if any(fnmatch(name, p) for p in args.names)):
        try:
            for figure in measured(name, options, figures):
                print(line(figure), file=sys.stderr, flush=True)
                figures.append(figure)
                run["figures"] = [asdict(figure) for figure in figures]
                draft = args.out.with_suffix(".tmp")
                draft.write_text(json.dumps(history, indent=1) + "\n")
                draft.replace(args.out)
        except RuntimeError as error:
            print(f"{name} failed: {error}", file=sys.stderr, flush=True)
            failed.append(name)
    print("\nMissed goals, then the worst ratios:")
    for figure in sorted(figures, key=lambda f: (not f.missed(), f.ratio or math.inf)):
        print(line(figure))
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
