"""Time the parameter server beside PyTorch DDP and SystemDS, on one job in the same run."""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
from harness import require_private_network, run_peer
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


def compare(freq: str, args: argparse.Namespace) -> None:
    pythons = {"torch_ddp": args.torch_python, "systemds": args.systemds_python}
    peers = {
        name: run_peer(python, f"{name}_peer.py", "--freq", freq)
        for name, python in pythons.items()
        if python
    }
    print(f"every {freq}, samples a second:")
    for name, found in peers.items():
        print(f"  {name} {found['samples_per_s']:,}, loss {found['train_loss']}")
    for on in args.on:
        found = run_peer(Path(sys.executable), __file__, "ours", on, "--freq", freq)
        rate = found["samples_per_s"]
        print(
            f"  Coterie {on} {rate:,.0f}, loss {found['train_loss']},",
            f"start and end {found['startup_s']:.2f} s",
            *(f"{rate / peer['samples_per_s']:.1f}x {name}" for name, peer in peers.items()),
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        sys.exit(ours(*sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("freqs", nargs="+", choices=["batch", "epoch"])
    parser.add_argument("--on", nargs="+", choices=["local", "ray"], default=["local", "ray"])
    parser.add_argument("--torch-python", type=Path)
    parser.add_argument("--systemds-python", type=Path)
    arguments = parser.parse_args()
    require_private_network()
    for chosen in arguments.freqs:
        compare(chosen, arguments)
