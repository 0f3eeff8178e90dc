"""Time record files beside MindSpore and Grain, on the same rows in the same run."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Figure, Options, run_script
from peers import mindspore_peer

READ = ["--shuffle", "--batch", 64]


def ours(operation: str, kind: str, folder: str, times: str = "1", limit: str = "inf") -> None:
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
                if count >= float(limit):
                    break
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


def measure(kind: str, options: Options, folder: Path) -> Iterator[Figure]:
    coterie = partial(run_script, sys.executable, __file__)
    theirs, mine = folder / "theirs", folder / "ours"
    mine.mkdir()
    for operation, flags in (("write", []), ("read", READ)):
        peers = {
            name: 1e3 / found["rows_per_s"]
            for name in ("mindspore", "grain")
            if (found := options.peer(name, operation, kind, theirs, *flags))
        }
        files = theirs if operation == "read" and "mindspore" in peers else mine
        for _ in range(2):  # the first compiles kernels
            found = coterie(operation, kind, files, 1, options.max_rows)
        facts = {key: value for key, value in found.items() if value}
        if operation == "read" and kind != "images" and options.max_rows == sys.maxsize:
            before = coterie("read", kind, mine)
            coterie("write", kind, mine, 10)
            grown = coterie("read", kind, mine)["own_mb"] - before["own_mb"]
            facts["bytes_a_further_row"] = grown * 1e6 / (9 * mindspore_peer.ROWS[kind])
        yield Figure(operation, "python", "1,000 rows", 1e3 / found["rows_per_s"], peers, facts)


BENCHMARKS = {f"records-{kind}": partial(measure, kind) for kind in mindspore_peer.ROWS}

if __name__ == "__main__":
    ours(*sys.argv[1:])
