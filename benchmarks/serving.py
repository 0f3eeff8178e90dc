"""Latency, throughput and memory of `coterie serve`, with two parties on loopback.

Memory and CPU time come from /proc.
"""

import asyncio
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import COTERIE, Figure, Options, run_job, write_job

ROWS, COLUMNS, PORT = 20_000, 10, 8400
PARTIES = ["bank", "shop"]
JOB = """
[tables.customers]
bank = { path = "bank.parquet", id = "id", label = "y" }
shop = { path = "shop.parquet", id = "id" }

[steps.model]
table = "customers"
"""
TREES = 'op = "boost"\nn_estimators = {trees}\nmax_depth = 5\nmax_bin = 16\n'
MODELS = {"sealed": TREES, "shared": TREES + "shared = true\n", "glm": 'op = "glm"\n'}
REQUESTS = {"sealed": (2_000, 100_000), "shared": (50, 1_000), "glm": (500, 10_000)}


def train(folder: Path, step: str, rows: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, COLUMNS, rows))
    margin = np.sin(x).sum(axis=(0, 1)) / 2 + x[0, 0] * x[1, 0]
    label = {"y": (margin + rng.logistic(size=rows) > 0).astype(int)}
    for name, own, more in zip(PARTIES, x, (label, {}), strict=True):
        columns = {"id": [f"c{row}" for row in range(rows)]} | more
        columns |= {f"{name}{place}": column for place, column in enumerate(own)}
        pl.DataFrame(columns).write_parquet(folder / f"{name}.parquet")
    write_job(folder, PARTIES, JOB + step)
    run_job(folder, PARTIES)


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


def timed(servers: list[subprocess.Popen], bodies: list[bytes], count: int, clients: int) -> Figure:
    before, start = usage(servers), time.perf_counter()
    latencies = asyncio.run(load(bodies, count, clients)) * 1000
    seconds, after = time.perf_counter() - start, usage(servers)
    facts = {
        "requests": count,
        "per_second": count / seconds,
        "p50_ms": np.median(latencies),
        "p99_ms": np.quantile(latencies, 0.99),
        "cpu_ms_each": (after - before)[:, 0].sum() * 1000 / count,
        "mb_before": before[:, 1].max(),
        "mb_after": after[:, 1].max(),
    }
    return Figure(f"{clients} at once", "command", "request", seconds / count, facts=facts)


def wait_until_ready(servers: list[subprocess.Popen], bodies: list[bytes]) -> None:
    while all(server.poll() is None for server in servers):
        with suppress(OSError):
            asyncio.run(load(bodies, 1, 1))
            return
        time.sleep(0.2)
    raise RuntimeError("a party failed")


def measure(model: str, features: bool, options: Options, folder: Path) -> Iterator[Figure]:
    """With `features`, requests bring the bank's raw values."""
    step = MODELS[model].format(trees=min(100, options.max_units))
    train(folder, step, min(ROWS, options.max_rows))
    (out,) = folder.glob("out-*")
    bodies = [
        json.dumps({"id": row.pop("id")} | ({"features": row} if features else {})).encode()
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
        singles, requests = REQUESTS[model]
        yield timed(servers, bodies, min(singles, options.max_rows), 1)
        yield timed(servers, bodies, min(requests, options.max_rows), 64)


BENCHMARKS = {f"serve-{model}": partial(measure, model, False) for model in MODELS}
BENCHMARKS["serve-features"] = partial(measure, "sealed", True)
