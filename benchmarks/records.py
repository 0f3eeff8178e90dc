"""Time record files beside MindSpore and Grain, on the same rows in the same run."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from harness import require_private_network, run_peer
from peers import mindspore_peer

READ = ["--shuffle", "--batch", 64]


def ours(operation: str, kind: str, folder: str, times: str = "1") -> None:
    """One measurement in a fresh process, on the peers' clock: no imports, no making of rows."""
    from coterie import Dataset, RecordWriter

    path, seconds, first, count = Path(folder, f"{kind}.mindrecord"), 0.0, None, 0
    for old in Path(folder).glob(f"{kind}.*") if operation == "write" else ():
        old.unlink()  # before the clock, as the peer does
    start = time.perf_counter()
    if operation == "write":
        schema = mindspore_peer.SCHEMAS[kind]
        writer = RecordWriter(
            path, schema, index=["label"] if "label" in schema else None, overwrite=True
        )
        seconds = time.perf_counter() - start
        for _ in range(int(times)):
            for rows, _ in mindspore_peer.chunks(kind):
                start = time.perf_counter()
                writer.write(rows)
                seconds, count = seconds + time.perf_counter() - start, count + len(rows)
        start = time.perf_counter()
        writer.commit()
    else:
        for batch in Dataset.from_records(path).shuffle(seed=0).batch(64, pad=0):
            first = first or time.perf_counter() - start
            count += len(next(iter(batch.values())))
    seconds += time.perf_counter() - start
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    own = int(status["RssAnon"].split()[0]) / 1e3
    print(json.dumps({"rows_per_s": count / seconds, "first_row_s": first, "own_mb": own}))


def compare(kind: str, args: argparse.Namespace, folder: Path) -> None:
    def coterie(*arguments: object) -> dict:
        return run_peer(Path(sys.executable), __file__, "ours", *arguments)

    theirs, mine = folder / "theirs", folder / "ours"
    mine.mkdir()
    for operation, options in (("write", []), ("read", READ)):
        peers = {
            name: run_peer(python, f"{name}_peer.py", operation, kind, theirs, *options)[
                "rows_per_s"
            ]
            for name, python in (("mindspore", args.mindspore_python), ("grain", args.grain_python))
            if python
        }
        print(f"{kind}, {operation}, rows a second:", *(f"{n} {r:,}" for n, r in peers.items()))
        for _ in range(2):  # it reads MindSpore's own files, if there are any
            read_theirs = operation == "read" and args.mindspore_python
            found = coterie(operation, kind, theirs if read_theirs else mine)
            ratios = (f"{found['rows_per_s'] / rate:.1f}x {name}" for name, rate in peers.items())
            first = f"first batch {found['first_row_s']:.3f} s" if found["first_row_s"] else ""
            print(f"  Coterie {found['rows_per_s']:,.0f}", *ratios, first, flush=True)
    if kind != "images":
        before = coterie("read", kind, mine)
        coterie("write", kind, mine, 10)
        after = coterie("read", kind, mine)
        grown = (after["own_mb"] - before["own_mb"]) * 1e6 / (9 * mindspore_peer.ROWS[kind])
        print(
            f"ten times the rows: {grown:+.1f} bytes a row, first batch "
            f"{after['first_row_s']:.3f} s"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["ours"]:
        sys.exit(ours(*sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=list(mindspore_peer.ROWS))
    parser.add_argument("--mindspore-python", type=Path)
    parser.add_argument("--grain-python", type=Path)
    arguments = parser.parse_args()
    require_private_network()
    for chosen in arguments.kinds:
        with tempfile.TemporaryDirectory() as scratch:
            compare(chosen, arguments, Path(scratch))
