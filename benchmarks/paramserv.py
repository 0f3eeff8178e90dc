"""Time the parameter server beside PyTorch DDP and SystemDS, on one job in the same run."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Figure, Options, run_script
from peers import mlp_job as job


def gradients(model: list, batch: dict) -> list:
    (w1, b1, w2, b2), x, y = model, batch["x"], batch["y"]
    hidden = np.maximum(x @ w1 + b1, 0)
    scores = hidden @ w2 + b2
    outer = np.exp(scores - scores.max(1, keepdims=True))
    outer /= outer.sum(1, keepdims=True)
    outer[np.arange(len(y)), y] -= 1
    outer /= len(y)
    inner = (outer @ w2.T) * (hidden > 0)
    return [x.T @ inner, inner.sum(0)[None], hidden.T @ outer, outer.sum(0)[None]]


def descend(model: list, slopes: list) -> list:
    for array, slope in zip(model, slopes, strict=True):
        array -= job.LR * slope
    return model


def ours(on: str, *options: str) -> None:
    """One measurement in a fresh process. As for the peers, start-up is off the clock."""
    from coterie import Dataset, paramserv

    args = job.parser(__doc__).parse_args(options)
    x, y, start = job.make(args.rows, args.seed)
    began = time.perf_counter()
    result = paramserv.train(
        start,
        Dataset.from_arrays({"x": x, "y": y}),
        gradients=gradients,
        update=descend,
        workers=job.WORKERS,
        every=args.freq,
        combine="models" if args.freq == "epoch" else "gradients",
        batch_size=job.BATCH,
        epochs=args.epochs,
        on=on,
    )
    whole, seconds = time.perf_counter() - began, sum(epoch.seconds for epoch in result.history)
    times = {"samples_per_s": args.rows * args.epochs / seconds, "startup_s": whole - seconds}
    print(json.dumps(times | job.score(result.model, x, y)))


def measure(freq: str, options: Options, _: Path) -> Iterator[Figure]:
    rows = min(job.parser("").get_default("rows"), options.max_rows)
    sizes = ["--freq", freq, "--rows", rows]
    peers = {
        name: 1e3 / found["samples_per_s"]
        for name in ("torch_ddp", "systemds")
        if (found := options.peer(name, *sizes))
    }
    for on in "local", "ray":
        found = run_script(sys.executable, __file__, on, *sizes)
        facts = {key: found[key] for key in ("samples_per_s", "train_loss", "startup_s")}
        yield Figure(on, "python", "1,000 rows", 1e3 / found["samples_per_s"], peers, facts)


BENCHMARKS = {f"paramserv-{freq}": partial(measure, freq) for freq in ("batch", "epoch")}

if __name__ == "__main__":
    ours(*sys.argv[1:])
