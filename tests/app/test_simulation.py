import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest

from coterie import progress
from coterie.app.party import current_links
from coterie.app.simulation import Simulation, simulate
from coterie.errors import CoterieError, PeerError

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def test_parties_are_linked_processes_that_last_from_run_to_run():
    def work():
        print("this must not reach the driver's pipe")
        links = current_links()
        list(progress.track([0], "Counting"))
        return links.announce("pid", os.getpid(), int)

    events = []
    token = progress.listener.set(lambda *event: events.append(event))
    with Simulation(["a", "b", "c"], listener="b") as simulation:
        heard = simulation.run(dict.fromkeys("abc", work))
        pids = simulation.run(dict.fromkeys("abc", os.getpid))
        with pytest.raises(CoterieError, match="Give work to each"):
            simulation.run({"a": int})
    progress.listener.reset(token)
    assert list(heard.values()) == [pids] * 3
    assert len({os.getpid(), *pids.values()}) == 4
    assert events == [("Counting", 0, 1), ("Counting", 1, 1)]
    with pytest.raises(CoterieError, match="closed"):
        simulation.run(dict.fromkeys("abc", int))


def test_the_root_cause_is_raised_after_all_have_finished_failing(tmp_path):
    def wait():
        try:
            current_links().channels["b"].recv("x", np.uint8, 1)
        except PeerError as error:
            time.sleep(0.3)
            (tmp_path / "record").write_text(error.peer)
            raise

    def fail():
        raise CoterieError("no such column")

    with Simulation(["a", "b"]) as simulation:
        with pytest.raises(CoterieError, match=r"^b: no such column$"):
            simulation.run({"a": wait, "b": fail})
        assert not simulation.is_alive
    assert (tmp_path / "record").read_text() == "b"


@posix
@pytest.mark.parametrize("victim", "ab")
def test_a_killed_party_is_named_everywhere(tmp_path, victim):
    def work():
        links = current_links()
        try:
            links.announce("ready", True, bool)
            if links.name == victim:
                os.kill(os.getpid(), signal.SIGKILL)
            links.channels[victim].recv("x", np.uint8, 1)
        except PeerError as error:
            (tmp_path / links.name).write_text(str(error))
            raise

    with pytest.raises(CoterieError, match=f"^{victim}: .* exit code -9"):
        Simulation(["a", "b", "c"]).run(dict.fromkeys("abc", work))
    for name in set("abc") - {victim}:
        assert (tmp_path / name).read_text().startswith(f"{victim} was killed or cut off")


def test_simulate_reuses_its_processes_until_a_failure():
    work = dict.fromkeys("ab", os.getpid)
    first = simulate(work)
    assert simulate(work) == first
    with pytest.raises(ZeroDivisionError) as caught:
        simulate({"a": int, "b": lambda: 1 / 0})
    assert "in <lambda>" in "".join(caught.value.__notes__)
    assert simulate(work) != first
    with pytest.raises(CoterieError, match="work of a cannot be sent"):
        simulate({"a": partial(print, threading.Lock()), "b": int})


@posix
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT"])
def test_no_worker_outlives_its_driver(tmp_path, ending):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import os, signal, time\n"
        "from coterie.app.simulation import simulate\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "simulate(dict.fromkeys('ab', lambda: (os.write(2, b'busy\\n'), time.sleep(100))))\n"
    )
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE) as driver:
        assert [driver.stderr.readline() for _ in "ab"] == [b"busy\n"] * 2
        driver.send_signal(getattr(signal, ending))
        driver.communicate(timeout=60)  # the workers share this pipe, so it ends when they do


def test_links_exist_only_inside_a_party():
    with pytest.raises(CoterieError, match=r"coterie\.connect"):
        current_links()
