"""A loss ends a job, real or simulated, whose survivor is deep in a step of its own."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from proxy import reserve_port
from trials import LIMIT, Trial

# Loaded by every process of the job. Each step says which process runs it, and then never ends.
ENDLESS = """
import hashlib, os, pathlib
from coterie.app import runner

def perform(self, name):
    self.current = name
    pathlib.Path(f"{{self.record.party}}.{{os.getpid()}}.pid").touch()
    {work}

runner._Run.perform = perform
"""
WORK = {
    "python": "while True: pass",
    "compiled": "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)",
}
full = pytest.mark.skipif("COTERIE_FAULTS" not in os.environ, reason="set COTERIE_FAULTS to a seed")


@pytest.mark.parametrize(
    ("command", "work", "fault"),
    [
        ("run", "compiled", "SIGKILL"),
        pytest.param("run", "python", "SIGSTOP", marks=full),
        pytest.param("run", "compiled", "SIGSTOP", marks=full),
        pytest.param("simulate", "python", "SIGKILL", marks=full),
        pytest.param("simulate", "compiled", "SIGSTOP", marks=full),
    ],
)
def test_a_busy_survivor_stops_and_names_the_lost_party(tmp_path, command, work, fault):
    trial = Trial(tmp_path, "sealed")
    (tmp_path / "sitecustomize.py").write_text(ENDLESS.format(work=WORK[work]))
    paths = os.pathsep.join([str(tmp_path), *filter(None, sys.path)])
    with ExitStack() as stack:
        port = stack.enter_context(reserve_port()).getsockname()[1]
        (tmp_path / "job.toml").write_text(trial.job(port))
        for role in [["--as", "shop"], ["--as", "bank"]] if command == "run" else [[]]:
            survivor = subprocess.Popen(
                [sys.executable, "-m", "coterie", command, "job.toml", *role],
                cwd=tmp_path,
                env=os.environ | {"PYTHONPATH": paths},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.callback(stack.enter_context(survivor).kill)
        while len(marks := sorted(tmp_path.glob("*.pid"))) < 2:
            assert survivor.poll() is None, survivor.stderr.read()
            time.sleep(0.1)
        bank, shop = (int(mark.name.split(".")[1]) for mark in marks)
        os.kill(shop, signal.Signals[fault])
        struck, error = time.monotonic(), survivor.communicate(timeout=LIMIT)[1]
        print(f"stopped within {time.monotonic() - struck:.1f} s")
        assert survivor.returncode == 1
        assert error.startswith("Error: ") and "shop" in error
        for pid in [bank, shop] if command == "simulate" else [bank]:
            with pytest.raises(ProcessLookupError):
                os.kill(pid, 0)
    failure = trial.record("bank")["error"]
    assert (failure["party"], failure["step"]) == ("shop", "joined")
