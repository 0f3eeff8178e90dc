"""Ctrl-C in the thick of traffic, in a process of its own so that a hang cannot spread."""

import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from proxy import reserve_port

from coterie.errors import CoterieError
from coterie.net import connect, ends, status
from coterie.net.identity import generate
from coterie.net.roster import Roster

ROUNDS = 40


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["listener", "dialer"])
def test_ctrl_c_at_any_moment_ends_the_links(name):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    done = subprocess.run(
        [sys.executable, __file__, name], env=environment, capture_output=True, timeout=90
    )
    assert (done.stdout.count(b"interrupted"), done.stderr) == (ROUNDS, b"")


def interrupt_often(name):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    connect.GRACE = ends.GRACE = status.GRACE = 0.02
    identities, rng = {party: generate(party) for party in ("listener", "dialer")}, random.Random(0)
    pins = {party: identity.certificate for party, identity in identities.items()}

    def chatter(roster, party, silent):
        with (
            suppress(CoterieError),
            connect.open_links(roster, party, identities[party].key) as links,
        ):
            (channel,) = links.channels.values()
            if party == name:
                threading.Timer(rng.random() / 50, os.kill, (os.getpid(), signal.SIGINT)).start()
            while True:
                if not silent:
                    channel.send_count("x", 1)
                channel.recv_count("x", 1)

    for index in range(ROUNDS):
        with reserve_port() as holder:
            roster = Roster(pins, "listener", f"127.0.0.1:{holder.getsockname()[1]}")
            (peer,), silent = pins.keys() - {name}, index % 10 == 0
            other = threading.Thread(target=chatter, args=(roster, peer, silent))
            other.start()
            try:
                chatter(roster, name, silent)
            except KeyboardInterrupt:
                print("interrupted", flush=True)
            other.join()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


if __name__ == "__main__":
    interrupt_often(sys.argv[1])
