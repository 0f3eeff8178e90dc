"""Baseline: real MindSpore writing and reading MindRecord (requirements: mindspore.txt).

    mindspore_peer.py write KIND DIR [--workers N]
    mindspore_peer.py read KIND DIR [--shuffle] [--batch N] [--workers N]

Prints one JSON line. MB are 1e6 bytes of payload (array bytes, blob bytes, UTF-8
text, 4 per label), not bytes on disk. The clock covers opening through the last
row or commit; importing MindSpore (import_s) and making the rows are left out.
Reads use whatever is in the page cache. `chunks` needs only NumPy, so another
benchmark can import it and get the same rows.

`write --workers N` (N > 1) makes N files with MindSpore's parallel writer. Its
processes keep going while rows are being made, so that time is then included,
and peak RSS is that of the largest process.
"""

import argparse
import glob
import json
import os
import resource
import sys
import time

import numpy as np

ROWS = {"tabular": 200_000, "tokens": 100_000, "images": 10_000}
ROWS_PER_CALL = {"tabular": 2000, "tokens": 2000, "images": 50}
PREFETCH = {
    "tabular": 1024,
    "tokens": 1024,
    "images": 64,
}  # the stock 16 is much slower on small rows
SCHEMAS = {
    "tabular": {"label": {"type": "int32"}, "features": {"type": "float32", "shape": [100]}},
    "tokens": {"tokens": {"type": "int32", "shape": [-1]}},
    "images": {
        "data": {"type": "bytes"},
        "label": {"type": "int32"},
        "file_name": {"type": "string"},
    },
}


def chunks(kind):
    """Yield (list of row dicts, payload bytes); the same on every run."""
    rng = np.random.default_rng(0)
    step = ROWS_PER_CALL[kind]
    for start in range(0, ROWS[kind], step):
        ids = range(start, start + step)
        if kind == "tabular":
            block = rng.random((step, 100), dtype=np.float32)
            rows = [{"label": i % 1000, "features": x} for i, x in zip(ids, block)]
            size = block.nbytes + 4 * step
        elif kind == "tokens":
            ends = np.cumsum(rng.integers(128, 385, step))
            flat = rng.integers(0, 50_000, ends[-1], dtype=np.int32)
            rows = [{"tokens": x} for x in np.split(flat, ends[:-1])]
            size = flat.nbytes
        else:
            rows = [
                {"data": rng.bytes(int(n)), "label": i % 1000, "file_name": f"img_{i:06d}.jpg"}
                for i, n in zip(ids, rng.integers(80_000, 120_001, step))
            ]
            size = sum(len(r["data"]) + len(r["file_name"]) + 4 for r in rows)
        yield rows, size


def data_files(path):
    return sorted(p for p in glob.glob(glob.escape(path) + "*") if not p.endswith(".db"))


def write(args, path):
    from mindspore.mindrecord import FileWriter

    os.makedirs(args.dir, exist_ok=True)
    for old in glob.glob(glob.escape(path) + "*"):
        os.remove(old)
    workers = args.workers or 1
    opened = start = time.perf_counter()
    writer = FileWriter(path, shard_num=workers)
    writer.add_schema(SCHEMAS[args.kind], args.kind)
    if "label" in SCHEMAS[args.kind]:
        writer.add_index(["label"])  # the default would index every scalar
    seconds = time.perf_counter() - start
    count = payload = 0
    first = None
    for rows, size in chunks(args.kind):
        start = time.perf_counter()
        writer.write_raw_data(rows, parallel_writer=workers > 1)
        seconds += time.perf_counter() - start
        first = first or seconds
        count += len(rows)
        payload += size
    start = time.perf_counter()
    writer.commit()
    seconds += time.perf_counter() - start
    if workers > 1:
        seconds = time.perf_counter() - opened
    files = [os.stat(p + suffix) for p in data_files(path) for suffix in ("", ".db")]
    extra = {
        "workers": workers,
        "file_mb": round(sum(s.st_size for s in files) / 1e6, 1),
        "allocated_mb": round(sum(s.st_blocks for s in files) * 512 / 1e6, 1),
    }
    return count, payload, seconds, first, extra


def read(args, path):
    import mindspore.dataset as ds

    args.workers = args.workers or min(8, os.cpu_count())
    args.prefetch = args.prefetch or PREFETCH[args.kind]
    ds.config.set_seed(0)
    ds.config.set_prefetch_size(args.prefetch)
    start = time.perf_counter()
    data = ds.MindDataset(data_files(path), num_parallel_workers=args.workers, shuffle=args.shuffle)
    if args.batch and args.kind == "tokens":  # plain batch refuses ragged rows
        data = data.padded_batch(args.batch, pad_info={}, num_parallel_workers=1)
    elif args.batch:
        data = data.batch(args.batch, num_parallel_workers=1)
    count = 0
    first = None
    for item in data.create_tuple_iterator(num_epochs=1, output_numpy=True, do_copy=False):
        if first is None:
            first = time.perf_counter() - start
        count += len(item[0]) if args.batch else 1
    seconds = time.perf_counter() - start
    if count != ROWS[args.kind]:
        sys.exit(f"read {count} rows, expected {ROWS[args.kind]}")
    payload = sum(size for _, size in chunks(args.kind))
    extra = {key: getattr(args, key) for key in ("shuffle", "batch", "workers", "prefetch")}
    return count, payload, seconds, first, extra


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("op", choices=["write", "read"])
    parser.add_argument("kind", choices=list(ROWS))
    parser.add_argument("dir")
    parser.add_argument("--shuffle", action="store_true")
    parser.add_argument("--batch", type=int, default=0)
    parser.add_argument(
        "--workers", type=int, help="default: 1 to write, one per core (up to 8) to read"
    )
    parser.add_argument("--prefetch", type=int, help="rows queued between stages")
    args = parser.parse_args()

    os.environ.setdefault("GLOG_v", "3")
    start = time.perf_counter()
    import mindspore
    import mindspore.dataset
    import mindspore.mindrecord

    import_s = time.perf_counter() - start
    path = os.path.join(args.dir, args.kind + ".mindrecord")
    count, payload, seconds, first, extra = (write if args.op == "write" else read)(args, path)
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        json.dumps(
            {
                "peer": "mindspore " + mindspore.__version__,
                "op": args.op,
                "kind": args.kind,
                "rows": count,
                "seconds": round(seconds, 3),
                "rows_per_s": round(count / seconds),
                "mb_per_s": round(payload / 1e6 / seconds, 1),
                "first_row_s": round(first, 3),
                "peak_rss_mb": round(peak / 1e6),
                "import_s": round(import_s, 2),
                **extra,
            }
        )
    )


if __name__ == "__main__":
    main()
