"""Seeded faults in real jobs. COTERIE_FAULTS=SEED also runs the full set, which takes minutes."""

import os
import random
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from trials import KINDS, Fault, Trial, random_faults

SEED = os.environ.get("COTERIE_FAULTS")
WHATS = "kill", "freeze", "reset", "black hole", "ctrl-c"

full = pytest.mark.skipif(SEED is None, reason="set COTERIE_FAULTS to a seed")


def unbroken(folder, kind):
    trial = Trial(folder / kind, kind)
    return trial, trial.run()


def survive(folder, kind, listener, whats, seed, reference):
    """Break run after run of one job, and then let it finish."""
    trial = Trial(folder, kind, listener)
    runs = [trial.run(fault) for fault in random_faults(seed, trial, reference[1], whats)]
    last = trial.run()
    trial.check_like(reference[0].folder)
    if sum(len(run.marks) for run in runs) > 2:  # all parties must then hold one
        assert len(last.marks) < len(reference[1].marks), "training started afresh"
    return runs


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    return unbroken(tmp_path_factory.mktemp("unbroken"), "sealed")


def test_a_job_survives_a_kill_a_reset_and_a_freeze(tmp_path, sealed):
    runs = survive(tmp_path, "sealed", "shop", ["reset", "kill", "freeze"], 1, sealed)
    assert [bool(run.marks) for run in runs] == [False, True, True]


@full
@pytest.mark.timeout(3600)
def test_many_faults_in_every_kind_of_job(tmp_path):
    rng, trials = random.Random(SEED), []
    with ThreadPoolExecutor(4) as pool:
        references = {kind: pool.submit(unbroken, tmp_path, kind) for kind in KINDS}
        for index in range(3):
            for kind, job in KINDS.items():
                whats = rng.sample(WHATS, 4 if kind == "glm" else 5)
                story = kind, job.parties[-index % len(job.parties)], whats, rng.random()
                reference = references[kind].result()
                trials.append(pool.submit(survive, tmp_path / f"{kind}{index}", *story, reference))
    runs = [run for trial in trials if not trial.exception() for run in trial.result()]
    for what, count in Counter(run.fault.what for run in runs).items():
        longest = max(run.seconds_to_stop for run in runs if run.fault.what == what)
        print(f"{what}: {count}, all stopped within {longest:.1f} s")
    print(f"{sum(bool(run.marks) for run in runs)} of {len(runs)} struck after a checkpoint")
    if errors := [error for trial in trials if (error := trial.exception())]:
        raise ExceptionGroup("some jobs did not survive", errors)
    assert sum(run.fault.what != "ctrl-c" for run in runs) >= 50


@full
def test_a_second_run_in_one_folder_is_refused_and_harms_nothing(tmp_path, sealed):
    trial = Trial(tmp_path, "sealed")
    assert trial.run(Fault("second run", "shop", checkpoints=2)).intruder.returncode == 1
    assert "Error:" in (tmp_path / "second.log").read_text()
    trial.check_like(sealed[0].folder)


@full
@pytest.mark.parametrize("checkpoints", [0, 3])
def test_a_full_disk_corrupts_nothing(tmp_path, sealed, checkpoints):
    if sys.platform != "linux" or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    (disk := tmp_path / "results" / "shop").mkdir(parents=True)
    script = [sys.executable, __file__, tmp_path, sealed[0].folder, checkpoints]
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk]
    commands = " && ".join(shlex.join(map(str, command)) for command in (mount, script))
    paths = {"PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run(["unshare", "-rm", "sh", "-c", commands], env=os.environ | paths, check=True)


def fill_the_disk(folder, reference, checkpoints):
    trial = Trial(folder, "sealed")
    trial.run(Fault("full disk", "shop", int(checkpoints)))
    assert "No space left" in trial.record("shop")["error"]["message"]
    (trial.results("shop") / "filler").unlink()
    trial.run()
    trial.check_like(Path(reference))


if __name__ == "__main__":
    fill_the_disk(*sys.argv[1:])
