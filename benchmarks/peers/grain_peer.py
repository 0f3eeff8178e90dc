"""Second anchor: grain + array_record on mindspore_peer.py's rows (requirements: grain.txt).

    grain_peer.py write KIND DIR
    grain_peer.py read KIND DIR [--shuffle] [--batch N] [--workers N]

Same JSON line and same clock as mindspore_peer.py. ArrayRecord has no schema, so
records are packed by hand, uncompressed, one per group (its random-access layout).
--workers counts reader threads; 0 reads in the calling thread.
"""

import argparse
import json
import os
import resource
import time

import grain
import numpy as np
from array_record.python.array_record_module import ArrayRecordWriter
from mindspore_peer import ROWS, chunks


def pack(kind, row):
    if kind == "tokens":
        return row["tokens"].tobytes()
    label = row["label"].to_bytes(4, "little")
    if kind == "tabular":
        return label + row["features"].tobytes()
    name = row["file_name"].encode()
    return label + bytes([len(name)]) + name + row["data"]


def unpack(kind, records):
    """Decode a list of records into columns; token rows are zero-padded."""
    if kind == "tabular":
        table = np.frombuffer(b"".join(records), np.int32).reshape(-1, 101)
        return table[:, 0], table[:, 1:].view(np.float32)
    if kind == "tokens":
        out = np.zeros((len(records), max(map(len, records)) // 4), np.int32)
        for line, record in zip(out, records):
            line[: len(record) // 4] = np.frombuffer(record, np.int32)
        return (out,)
    labels = np.array([int.from_bytes(r[:4], "little") for r in records], np.int32)
    return labels, [r[5 : 5 + r[4]].decode() for r in records], [r[5 + r[4] :] for r in records]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("op", choices=["write", "read"])
    parser.add_argument("kind", choices=list(ROWS))
    parser.add_argument("dir")
    parser.add_argument("--shuffle", action="store_true")
    parser.add_argument("--batch", type=int, default=0)
    parser.add_argument("--workers", type=int, default=0)
    args = parser.parse_args()
    path = os.path.join(args.dir, args.kind + ".array_record")
    count, seconds, first = 0, 0.0, None

    if args.op == "write":
        os.makedirs(args.dir, exist_ok=True)
        writer = ArrayRecordWriter(path, "group_size:1,uncompressed")
        for rows, _ in chunks(args.kind):
            start = time.perf_counter()
            for row in rows:
                writer.write(pack(args.kind, row))
            seconds += time.perf_counter() - start
            first = first or seconds
            count += len(rows)
        start = time.perf_counter()
        writer.close()
    else:
        start = time.perf_counter()
        data = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path))
        if args.shuffle:
            data = data.shuffle(seed=0)
        if args.batch:
            data = data.batch(args.batch, batch_fn=lambda records: unpack(args.kind, records))
        else:
            data = data.map(lambda record: unpack(args.kind, [record]))
        options = grain.ReadOptions(num_threads=args.workers, prefetch_buffer_size=4 * args.workers)
        for item in data.to_iter_dataset(options):
            if first is None:
                first = time.perf_counter() - start
            count += len(item[0])
    seconds += time.perf_counter() - start

    assert count == ROWS[args.kind], count
    payload = sum(size for _, size in chunks(args.kind))
    print(
        json.dumps(
            {
                "peer": "grain " + grain.__version__,
                "op": args.op,
                "kind": args.kind,
                "rows": count,
                "seconds": round(seconds, 3),
                "rows_per_s": round(count / seconds),
                "mb_per_s": round(payload / 1e6 / seconds, 1),
                "first_row_s": round(first, 3),
                "peak_rss_mb": round(
                    resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
                ),
                "shuffle": args.shuffle,
                "batch": args.batch,
                "workers": args.workers,
            }
        )
    )


if __name__ == "__main__":
    main()
