"""The real links over loopback, with each party in a thread."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from coterie import progress
from coterie.app.party import connect, current_links
from coterie.errors import CoterieError, PeerError
from coterie.net.channel import CHUNK
from coterie.net.connect import open_links
from coterie.net.identity import generate, write_identity
from coterie.net.pipe import WINDOW
from coterie.net.roster import Roster
from coterie.net.status import Hello
from coterie.net.transport import bind_address

IDENTITIES = {name: generate(name) for name in "abcd"}


class Job:
    """Party "a" listens."""

    def __init__(self, names, pool):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        pins = {name: IDENTITIES[name].certificate for name in names}
        self.roster, self.pool = Roster(pins, "a", f"127.0.0.1:{self.port}"), pool

    def start(self, name, work=lambda links: None, *, pins=None, key=None, wait=60, tell=None):
        roster = replace(self.roster, certificates=self.roster.certificates | (pins or {}))

        def play():
            progress.listener.set(tell)
            with open_links(roster, name, key or IDENTITIES[name].key, wait=wait) as links:
                return work(links)

        return self.pool.submit(play)

    def run(self, work):
        return {name: self.start(name, work) for name in self.roster.certificates}


@pytest.fixture
def job_of():
    with ThreadPoolExecutor(8) as pool:
        yield lambda names: Job(names, pool)


def greet(links):
    return list(links.announce("name", links.name, str).values())


@pytest.mark.parametrize("names", ["a", "ab", "abcd"])
def test_every_pair_exchanges_more_than_a_window(job_of, names):
    def work(links):
        ours = np.full(WINDOW + CHUNK + 1, ord(links.name), np.uint8)
        return {p: set(np.unique(c.exchange("x", ours))) for p, c in links.channels.items()}

    for name, party in job_of(names).run(work).items():
        assert party.result() == {peer: {ord(peer)} for peer in names if peer != name}


def test_a_dialer_may_start_first_and_ignores_proxies_for_loopback(job_of, monkeypatch):
    monkeypatch.setenv("grpc_proxy", "http://127.0.0.1:1")
    for variable in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(variable, raising=False)
    job, events = job_of("ab"), []
    dialer = job.start("b", greet, tell=lambda *event: events.append(event))
    time.sleep(0.3)
    assert job.start("a", greet).result() == dialer.result() == ["a", "b"]
    assert (events[0], events[-1]) == (("Waiting for a", 0, 1), ("Waiting for a", 1, 1))


def test_nothing_is_left_behind(job_of, capfd):
    job, before = job_of("abc"), set(threading.enumerate())
    assert [party.result() for party in job.run(greet).values()] == [["a", "b", "c"]] * 3
    job.pool.shutdown()
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
    socket.create_server(("127.0.0.1", job.port)).close()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("sender", "receiver"), ["ab", "ba", "bc"])
def test_a_slow_reader_holds_the_sender_back_and_loses_nothing(job_of, sender, receiver):
    count, sent, ahead = 4 * WINDOW // CHUNK, [], threading.Event()

    def work(links):
        if links.name == sender:
            for index in range(count):
                links.channels[receiver].send("x", np.full(CHUNK, index, np.uint8))
                sent.append(index)
                if index == 1:
                    ahead.set()
        if links.name == receiver:
            assert ahead.wait(60)
            time.sleep(0.5)
            assert len(sent) < count
            assert [links.channels[sender].recv("x", np.uint8, CHUNK)[0] for _ in range(count)] == [
                *range(count)
            ]

    for party in job_of("abc").run(work).values():
        party.result()


def test_a_timeout_says_who_never_came(job_of):
    with pytest.raises(CoterieError, match=r"a never answered at 127\.0\.0\.1"):
        job_of("ab").start("b", wait=0.1).result()
    with pytest.raises(CoterieError, match="b, c never came"):
        job_of("abc").start("a", wait=0.1).result()


def test_a_taken_port_is_explained(job_of):
    job = job_of("ab")
    with (
        socket.create_server(("127.0.0.1", job.port), reuse_port=hasattr(socket, "SO_REUSEPORT")),
        pytest.raises(CoterieError, match="Cannot listen"),
    ):
        job.start("a").result()


def test_only_a_local_address_is_bound_as_given():
    for address in ("127.0.0.1:7400", "localhost:7400", "[::1]:7400"):
        assert bind_address(address) == address
    assert bind_address("bank.example.com:7400") == "[::]:7400"


def test_wrong_certificates_are_refused_without_disturbing_the_job(job_of, capfd):
    job, stranger, pins = job_of("abc"), generate("b"), job_of("abc").roster.certificates
    listener = job.start("a", greet)
    unknown = job.start("b", pins={"b": stranger.certificate}, key=stranger.key)
    misnamed = job.start("b", pins={"b": pins["c"], "c": pins["b"]}, key=IDENTITIES["c"].key)
    misled = job.start("b", pins={"a": generate("a").certificate})
    for party in (unknown, misnamed):
        assert "a refused the certificate of b" in str(party.exception())
    assert "does not have the certificate that the job pins for a" in str(misled.exception())
    parties = [listener, job.start("b", greet), job.start("c", greet)]
    assert [party.result() for party in parties] == [["a", "b", "c"]] * 3
    assert capfd.readouterr().err == ""


def test_a_second_run_of_one_party_is_refused(job_of):
    job, inside, release = job_of("ab"), threading.Event(), threading.Event()
    parties = job.run(lambda links: (inside.set(), release.wait(60), greet(links))[-1])
    assert inside.wait(60)
    error = job.start("b").exception()
    release.set()
    assert "already let in b" in str(error)
    assert [party.result() for party in parties.values()] == [["a", "b"]] * 2


def test_a_roster_mismatch_is_named_even_at_a_latecomer(job_of):
    job = job_of("abc")
    listener, odd = job.start("a"), job.start("b", pins={"c": generate("c").certificate})
    odd.exception()
    for party in (odd, job.start("c"), listener):
        assert "The certificate of party 'c' is" in str(party.exception())


def test_a_version_mismatch_is_named_at_both_ends(job_of, monkeypatch):
    versions, hello_of = iter([1, 2]), Hello.of
    monkeypatch.setattr(
        Hello, "of", lambda r: hello_of(r).model_copy(update={"version": next(versions)})
    )
    for party in job_of("ab").run(greet).values():
        assert "The protocol version is" in str(party.exception())


@pytest.mark.parametrize("culprit", "ab")
@pytest.mark.parametrize("blocked_in", ["get", "put", "exit"])
def test_a_failure_stops_everyone_and_tells_only_who(job_of, culprit, blocked_in):
    ready = threading.Barrier(3)

    def work(links):
        ready.wait(60)
        if links.name == culprit:
            raise ValueError("salary of 90,000")
        channel = links.channels[culprit]
        while blocked_in == "put":
            channel.send("x", np.zeros(CHUNK, np.uint8))
        if blocked_in == "get":
            channel.recv("x", np.uint8, 1)

    errors = {name: party.exception() for name, party in job_of("abc").run(work).items()}
    assert isinstance(errors.pop(culprit), ValueError)
    for error in errors.values():
        assert isinstance(error, PeerError)
        assert error.peer == culprit
        assert "salary" not in str(error)


def test_parties_waiting_on_each_other_hear_of_a_third_ones_failure(job_of):
    def work(links):
        if links.name == "c":
            raise ValueError
        links.channels["b" if links.name == "a" else "a"].recv("x", np.uint8, 1)

    parties = job_of("abc").run(work)
    assert [parties[name].exception().peer for name in "ab"] == ["c", "c"]


def test_parties_that_find_the_same_fault_each_see_their_own_error(job_of):
    for party in job_of("abc").run(lambda links: links.agree({"seed": links.name})).values():
        assert str(party.exception()).startswith("seed is")


@pytest.mark.parametrize(("sender", "receiver"), ["ab", "ba", "bc"])
def test_frames_outlive_the_party_that_sent_them(job_of, sender, receiver):
    job, gone = job_of(sorted({"a", sender, receiver})), threading.Event()

    def work(links):
        if links.name == sender:
            links.channels[receiver].send("x", np.arange(CHUNK // 4))
            raise ValueError
        if links.name == receiver:
            assert gone.wait(60)
            raise LookupError(links.channels[sender].recv("x", np.int64, CHUNK // 4)[-1])

    parties = job.run(work)
    parties[sender].exception()
    gone.set()
    assert parties[receiver].exception().args == (CHUNK // 4 - 1,)


def test_parties_out_of_step_do_not_hang_or_pass(job_of):
    early, surplus = job_of("ab"), job_of("ab")
    early.start("a")
    waiting = early.start("b", lambda links: links.channels["a"].recv("x", np.uint8, 1))
    surplus.start("a", lambda links: links.channels["b"].send("x", np.zeros(1)))
    assert "a sent more than was expected" in str(surplus.start("b").exception())
    assert "a finished early" in str(waiting.exception())


def test_connect_acts_as_a_party_of_a_job_file(job_of, tmp_path):
    job, path = job_of("ab"), tmp_path / "job.toml"
    path.write_text(
        f'[parties.a]\naddress = "{job.roster.address}"\ncertificate = "a.pem"\n'
        '[parties.b]\ncertificate = "b.pem"\n'
    )
    for name in "ab":
        write_identity(name, tmp_path)

    def play(name):
        with connect(path, name, wait=60):
            return greet(current_links())

    assert list(job.pool.map(play, "ab")) == [["a", "b"]] * 2
    with pytest.raises(CoterieError, match="no party 'c'"):
        play("c")
