"""Make a job's steps as Python calls, and write their times to calls-PARTY.json.

python calls.py PARTY    one real party, inside coterie.connect
python calls.py          every party, simulated as in a notebook
"""

import json
import sys
import time
import tomllib
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from harness import DEALER

import coterie
from coterie import Boost, Glm, Table, progress
from coterie.app.api import at_each_party
from coterie.arrays import warm_up
from coterie.store.tables import save_table


def call(step: dict, values: dict) -> object:
    settings = {key: value for key, value in step.items() if key not in {"op", "table", "model"}}
    table = values[step["table"]] if "table" in step else None
    match step["op"]:
        case "boost":
            return Boost(**settings).fit(table)
        case "glm":
            return Glm(**settings).fit(table)
        case "predict":
            return values[step["model"]].scores(table)
        case "evaluate":
            return coterie.evaluate(values[step["scores"]])
        case "prepare" if not isinstance(table, Table):
            return coterie.prepare(table, dict.fromkeys(table, settings["rules"]))
    return getattr(coterie, step["op"])(table, **settings)


def sent(tables: object) -> int:
    return sum(at_each_party(lambda links, _: links.bytes_sent, tables).values())


def main(party: str | None = None) -> None:
    job = tomllib.loads(Path("job.toml").read_text())
    if party == DEALER:
        coterie.deal("job.toml", party)
        return
    entries, ticks, figures = job["tables"]["rows"], [], {}
    progress.listener.set(
        lambda what, *_: what == "growing trees" and ticks.append(time.monotonic())
    )
    with coterie.connect("job.toml", party) if party else nullcontext():
        start = time.perf_counter()
        if party:
            tables = Table.read(**entries[party])
        else:
            tables = {name: Table.read(**entry) for name, entry in entries.items()}
            tables |= {DEALER: coterie.DEALER} if DEALER in job["parties"] else {}
        figures["reading"] = {"seconds": time.perf_counter() - start, "bytes": 0}
        at_each_party(lambda links, _: (warm_up(), links.announce("ready", True, bool)), tables)
        values = {"rows": tables}
        for name, step in job["steps"].items():
            before, start = sent(tables), time.perf_counter()
            values[name] = result = call(step, values)
            if step["op"] == "psi" and party:  # from file to file, as the peer
                save_table(result, f"joined-{party}")
            figures[name] = {"seconds": time.perf_counter() - start, "bytes": sent(tables) - before}
            if step["op"] == "split":
                values[f"{name}.train"], values[f"{name}.test"] = result
            elif step["op"] == "glm":
                figures[name]["iterations"] = result.n_iter_
            elif step["op"] == "boost" and len(ticks) > 40:
                quarters = np.array_split(np.diff(ticks), 4)
                figures[name]["growth"] = np.median(quarters[-1]) / np.median(quarters[0])
    Path(f"calls-{party or 'all'}.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
