"""Latency, throughput and memory of `coterie serve`, with two parties on loopback.

python benchmarks/serving.py FOLDER [--model sealed|shared|glm] [--features] [--requests N]

FOLDER keeps the tables and the trained model for the next run. Memory and CPU time come from /proc.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import polars as pl
from harness import COTERIE, run_job

ROWS, COLUMNS, PORT = 20_000, 10, 8400
PARTIES = ["bank", "shop"]
JOB = """
[tables.customers]
bank = { path = "bank.parquet", id = "id", label = "y" }
shop = { path = "shop.parquet", id = "id" }

[steps.model]
table = "customers"
"""
TREES = 'op = "boost"\nn_estimators = 100\nmax_depth = {depth}\nmax_bin = 16\n'
MODELS = {"sealed": TREES, "shared": TREES + "shared = true\n", "glm": 'op = "glm"\n'}


def train(folder: Path, step: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, COLUMNS, ROWS))
    margin = np.sin(x).sum(axis=(0, 1)) / 2 + x[0, 0] * x[1, 0]
    label = {"y": (margin + rng.logistic(size=ROWS) > 0).astype(int)}
    for name, own, more in zip(PARTIES, x, (label, {}), strict=True):
        columns = {"id": [f"c{row}" for row in range(ROWS)]} | more
        columns |= {f"{name}{place}": column for place, column in enumerate(own)}
        pl.DataFrame(columns).write_parquet(folder / f"{name}.parquet")
    run_job(folder, PARTIES, JOB + step, folder / "kernels")


async def load(bodies: list[bytes], count: int, clients: int) -> np.ndarray:
    """Each client sends its next request once it has an answer. Returns the latencies."""
    latencies, turns = [], iter(range(count))
    head = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", PORT)
        for turn in turns:
            body, start = bodies[turn % len(bodies)], time.perf_counter()
            writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            headers = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.search(rb"length: (\d+)", headers)[1]))
            latencies.append(time.perf_counter() - start)
            if not headers.startswith(b"HTTP/1.1 200"):
                raise ConnectionError(answer.decode())
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return np.array(latencies)


def usage(servers: list[subprocess.Popen]) -> np.ndarray:
    """For each party, its CPU seconds and resident megabytes."""
    stats = [Path(f"/proc/{s.pid}/stat").read_text().rpartition(")")[2].split() for s in servers]
    tick, page = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
    return np.array([[(int(s[11]) + int(s[12])) / tick, int(s[21]) * page / 2**20] for s in stats])


def measure(servers: list[subprocess.Popen], bodies: list[bytes], count: int, clients: int) -> None:
    before, start = usage(servers), time.perf_counter()
    latencies = asyncio.run(load(bodies, count, clients)) * 1000
    seconds, after = time.perf_counter() - start, usage(servers)
    result = {
        "clients": clients,
        "requests": count,
        "per_second": round(count / seconds),
        "p50_ms": np.median(latencies).round(1),
        "p99_ms": np.quantile(latencies, 0.99).round(1),
        "cpu_ms_each": ((after - before)[:, 0] * 1000 / count).round(2).tolist(),
        "resident_mb": after[:, 1].round(1).tolist(),
    }
    print(json.dumps(result), flush=True)


def wait_until_ready(servers: list[subprocess.Popen], bodies: list[bytes]) -> None:
    while all(server.poll() is None for server in servers):
        with suppress(OSError):
            asyncio.run(load(bodies, 1, 1))
            return
        time.sleep(0.2)
    raise SystemExit("a party failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", choices=MODELS, default="sealed")
    parser.add_argument("--depth", type=int, default=5)
    parser.add_argument("--features", action="store_true", help="send the bank's raw features")
    parser.add_argument("--singles", type=int, default=2_000)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=64)
    options = parser.parse_args()

    folder = options.folder.resolve() / f"{options.model}-{options.depth}"
    if not any(folder.glob("out-*/shop/model")):
        train(folder, MODELS[options.model].format(depth=options.depth))
    out = max(folder.glob("out-*/shop/model")).parents[1]
    for counts in out.glob("shop/queries.sqlite*"):
        counts.unlink()
    bodies = [
        json.dumps({"id": row.pop("id")} | ({"features": row} if options.features else {})).encode()
        for row in pl.read_parquet(folder / "bank.parquet").drop("y").to_dicts()
    ]
    with ExitStack() as stack:
        servers = []
        for name in PARTIES:
            command = [*COTERIE, "serve", "job.toml", "--as", name, "--out", out]
            server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            servers.append(stack.enter_context(server))
            stack.callback(server.terminate)
        wait_until_ready(servers, bodies)
        measure(servers, bodies, options.singles, 1)
        for _ in range(10):  # in parts, to show how memory goes
            measure(servers, bodies, options.requests // 10, options.clients)


if __name__ == "__main__":
    main()
