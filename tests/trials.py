"""Real `coterie run` processes, each dialer behind a proxy, with faults at chosen moments."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from proxy import Proxy, reserve_port
from samples import mixed_frame
from sklearn.metrics import roc_auc_score

from coterie.net.identity import write_identity

LIMIT = 30  # seconds from a fault until every other party has exited
DEALER = "notary"
_LINKED = 6000  # bytes from one dialer; its handshake and greeting take fewer
_ROWS = 1200
_COLUMNS = {"bank": ["age", "colour"], "shop": ["spend", "score"], "telco": ["visits"]}
_SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP, "ctrl-c": signal.SIGINT}
_TREES = 'op = "boost", max_depth = 2, max_bin = 8, n_estimators = '


@dataclass(frozen=True)
class Kind:
    parties: tuple[str, ...]
    model: str | None
    horizontal: bool = False
    atol: float | None = 0  # of a resumed run's scores; None compares only the AUC


KINDS = {
    "psi": Kind(("bank", "shop", "telco"), None),
    "sealed": Kind(("bank", "shop"), f"{_TREES}16"),
    "shared": Kind(("bank", "shop", DEALER), f"{_TREES}16, shared = true", atol=None),
    "glm": Kind(("bank", "shop", "telco", DEALER), 'op = "glm"', atol=1e-4),
    "horizontal": Kind(("bank", "shop", "telco"), f"{_TREES}16", horizontal=True),
}


@dataclass(frozen=True)
class Fault:
    what: str  # a key of _SIGNALS, "reset", "black hole", "full disk" or "second run"
    victim: str
    checkpoints: int = 0  # strikes once the run has saved this many,
    after: int = 0  # and the proxies have since carried this many bytes


class Trial:
    """One job in one folder, run any number of times."""

    def __init__(self, folder, kind, listener="bank"):
        self.folder, self.kind, self.listener = Path(folder), KINDS[kind], listener
        self.parties = self.kind.parties
        self.folder.mkdir(parents=True, exist_ok=True)
        frame = mixed_frame(_ROWS).with_row_index("id")
        for index, party in enumerate(self.parties):
            write_identity(party, self.folder)
            rows = frame[index::3] if self.kind.horizontal else frame[50 * index :]
            rows.write_csv(self.folder / f"{party}.csv")

    def run(self, fault=None):
        with ExitStack() as stack:
            run = _Run(self, fault, stack)
            run.finish()
        run.check()
        self.check_outputs()
        return run

    def results(self, party):
        return self.folder / "results" / party

    def record(self, party):
        return json.loads((self.results(party) / "run.json").read_text())

    def job(self, port):
        lines = ["[parties]"]
        for party in self.parties:
            role = ', role = "dealer"' * (party == DEALER)
            address = f', address = "127.0.0.1:{port}"' * (party == self.listener)
            lines.append(f'{party} = {{ certificate = "{party}.pem"{role}{address} }}')
        horizontal, table = self.kind.horizontal, "rows" if self.kind.horizontal else "joined"
        lines += ["[tables.rows]", 'layout = "horizontal"' * horizontal]
        for party in (party for party in self.parties if party != DEALER):
            columns = ["age", "spend", "colour"] if horizontal else _COLUMNS[party]
            label = ', label = "flag"' * (horizontal or party == "bank")
            lines.append(
                f'{party} = {{ path = "{party}.csv", id = "id", columns = {columns}{label} }}'
            )
        lines += ["[steps]", 'joined = { op = "psi", table = "rows" }' * (not horizontal)]
        if self.kind.model:
            lines.append(f'model = {{ table = "{table}", {self.kind.model} }}')
            lines.append(f'scores = {{ op = "predict", model = "model", table = "{table}" }}')
        return "\n".join(lines)

    def check_outputs(self):
        """Whatever is in plain sight is whole, and every step on record has its folder."""
        for party in self.parties:
            folder = self.results(party)
            assert (folder / "report.html").read_text().rstrip().endswith("</html>")
            assert party == DEALER or all(
                (folder / s).is_dir() for s in self.record(party)["steps"]
            )
            for step in folder.glob("[!.]*/"):
                assert (step / ".written.json").exists()
                for path in step.rglob("*.*"):
                    read = {".parquet": pl.read_parquet, ".csv": pl.read_csv}.get(path.suffix)
                    if path.suffix == ".json":
                        json.loads(path.read_text())
                    elif read:
                        read(path)

    def check_like(self, unbroken):
        """`unbroken` is the folder of the same job, run once."""
        assert _files(self.folder) == _files(unbroken), _files(self.folder) ^ _files(unbroken)
        for name in _files(unbroken):
            ours, theirs = self.folder / name, unbroken / name
            if name.suffix == ".parquet" and "joined" in name.parts:
                assert_frame_equal(pl.read_parquet(ours), pl.read_parquet(theirs))
            elif name.name == "predictions.csv":
                self._check_scores(pl.read_csv(ours), pl.read_csv(theirs))

    def _check_scores(self, ours, theirs):
        assert_frame_equal(ours.drop("prediction"), theirs.drop("prediction"))
        if self.kind.atol is not None:
            assert_allclose(ours["prediction"], theirs["prediction"], rtol=0, atol=self.kind.atol)
            return
        truth = mixed_frame(_ROWS)["flag"].gather(ours["id"]) == "yes"
        one, other = (roc_auc_score(truth, scores["prediction"]) for scores in (ours, theirs))
        assert abs(one - other) <= 0.005 < other - 0.7


def _files(folder):
    return {path.relative_to(folder) for path in (folder / "results").rglob("*")}


class _Run:
    def __init__(self, trial, fault, stack):
        self.trial, self.fault, self._stack = trial, fault, stack
        self.struck = None  # when
        self.marks = []  # the bytes carried when each of this run's checkpoints appeared
        self.processes, self.proxies, self.exited = {}, {}, {}
        self._seen, self._lock, self._linked = self._checkpoints(), threading.Lock(), None
        self._port = stack.enter_context(reserve_port()).getsockname()[1]
        with self._lock:
            for party in trial.parties:
                port = self._port
                if party != trial.listener:
                    proxy = Proxy(port, on_traffic=self._on_traffic)
                    self.proxies[party], port = stack.enter_context(closing(proxy)), proxy.port
                (trial.folder / f"{party}.toml").write_text(trial.job(port))
                self.processes[party] = self._start(party, party)

    @property
    def carried(self):
        """Bytes since the links came up."""
        return sum(proxy.carried for proxy in self.proxies.values()) - self._linked

    @property
    def seconds_to_stop(self):
        return max(self.exited.values()) - self.struck

    def finish(self):
        began, waiting = time.monotonic(), dict(self.processes)
        while waiting:
            time.sleep(0.05)
            now = time.monotonic()
            for party in [party for party in waiting if waiting[party].poll() is not None]:
                self.exited[party], group = now, waiting.pop(party).pid
                assert not _is_alive(group), f"{party} left an orphan"
            if self.struck and self.fault.what == "freeze" and [*waiting] == [self.fault.victim]:
                frozen = waiting.pop(self.fault.victim)
                frozen.send_signal(signal.SIGCONT)  # it must wake to the truth as well
                frozen.wait(LIMIT)
                assert not _is_alive(frozen.pid)
            hung = now > (self.struck + 2 * LIMIT if self.struck else began + 240)
            assert not hung, f"{[*waiting]} hung after {self.fault}\n{self._logs()}"

    def check(self):
        fault, trial = self.fault, self.trial
        assert bool(self.struck) == bool(fault), f"{fault} never struck\n{self._logs()}"
        for party, process in self.processes.items():
            record, log = trial.record(party), self._log(party)
            story = f"{party} after {fault}, listener {trial.listener}: {record}\n{self._logs()}"
            assert "Traceback" not in log, story
            if not fault or fault.what == "second run":
                assert (process.returncode, record["status"]) == (0, "ok"), story
            elif (fault.what, fault.victim) == ("kill", party):
                assert record["status"] == "running", story
            else:
                assert process.returncode > 0 and record["status"] == "failed", story
                assert record["error"]["party"] in self._to_blame(party), story
                assert party == record["error"]["party"] or record["error"]["party"] in log, story
                assert self.seconds_to_stop < LIMIT, story

    def _to_blame(self, party):
        what, victim, listener = self.fault.what, self.fault.victim, self.trial.listener
        if what in ("kill", "ctrl-c", "full disk"):
            return {victim}
        # Each side of a broken link sees the other vanish.
        if party == victim:
            return set(self.proxies) if victim == listener else {listener}
        return {victim}

    def _start(self, party, log):
        command = f"-m coterie run {party}.toml --as {party} --checkpoint-every 0 --wait 200"
        with (self.trial.folder / f"{log}.log").open("w") as output:
            process = subprocess.Popen(
                [sys.executable, *command.split()],
                cwd=self.trial.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )
        self._stack.callback(_end, process)
        return process

    def _on_traffic(self, count):
        with self._lock:
            if self._linked is None and count > _LINKED:
                self._linked = sum(proxy.carried for proxy in self.proxies.values())
            if self._linked is None or self.struck:
                return
            for name in self._checkpoints() - self._seen:
                self._seen.add(name)
                self.marks.append(self.carried)
            if not (fault := self.fault) or len(self.marks) < fault.checkpoints:
                return
            if self.carried >= [0, *self.marks][fault.checkpoints] + fault.after:
                self.struck = time.monotonic()
                self._strike(fault.what, fault.victim)

    def _strike(self, what, victim):
        if what in _SIGNALS:
            self.processes[victim].send_signal(_SIGNALS[what])
        elif what == "full disk":
            filler = self.trial.results(victim) / "filler"
            with suppress(OSError), filler.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(4096))
        elif what == "second run":
            self.intruder = self._start(victim, "second")
            self.intruder.wait(12)  # the job waits meanwhile, for less than a ping may take
        else:
            for party, proxy in self.proxies.items():
                if victim in (party, self.trial.listener):
                    proxy.reset() if what == "reset" else proxy.black_hole()

    def _checkpoints(self):
        with suppress(OSError):
            folder = self.trial.results("bank") / ".checkpoints" / "model"
            return {path.name for path in folder.iterdir() if path.suffix == ".safetensors"}
        return set()

    def _log(self, party):
        """What the party printed after its plan, which names everybody."""
        return (
            (self.trial.folder / f"{party}.log")
            .read_text()
            .rpartition("Waiting for")[2]
            .partition("\n")[2]
        )

    def _logs(self):
        return "\n".join(f"--- {party}\n{self._log(party)}" for party in self.processes)


def random_faults(seed, trial, unbroken, whats):
    """A fault for each of `whats`, to strike in successive runs: the first anywhere before the
    first checkpoint, and the others after one. `unbroken` is a run of the same job."""
    rng, marks = random.Random(seed), unbroken.marks
    for index, what in enumerate(whats):
        victim = rng.choice(trial.parties)
        if marks and index:
            most = max((len(marks) - 2) // len(whats), 1)
            yield Fault(what, victim, rng.randint(1, most), rng.randrange(marks[1] - marks[0]))
        else:
            yield Fault(
                what, victim, 0, rng.randrange(marks[0] if marks else unbroken.carried // 2)
            )


def _is_alive(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    return True


def _end(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
