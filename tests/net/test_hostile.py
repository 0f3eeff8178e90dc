"""Busy, lost and ill-behaved parties, and strangers at the port. Real parties are processes."""

import json
import random
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress

import pytest
from proxy import Proxy, reserve_port

from coterie.net.identity import write_identity
from coterie.net.pipe import MAX_MESSAGE
from coterie.net.roster import Roster
from coterie.net.status import DONE, Hello, Status
from coterie.net.transport import Client, Server

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

PARTY = """
import ctypes, hashlib, os, resource, signal, sys, time
from pathlib import Path
from coterie.errors import CoterieError
from coterie.net import connect, transport
from coterie.net.interrupt import interruptible
from coterie.net.roster import Roster

name, names, port, setup, work = sys.argv[1:]
roster = Roster({n: Path(n + ".pem").read_bytes() for n in names}, "a", "127.0.0.1:" + port)
greet = lambda: print(*links.announce("name", name, str))
exec(setup)
try:
    with connect.open_links(roster, name, Path(name + ".key").read_bytes()) as links:
        print("linked")
        exec(work)
except CoterieError as error:
    print(error)
"""
# The usual pings, and a timeout short enough for a test to outlast.
IMPATIENT = """
for options in transport._LISTENER_OPTIONS, transport._DIALER_OPTIONS:
    options["grpc.keepalive_timeout_ms"] = options["grpc.http2.ping_timeout_ms"] = 2000
"""
# Prints, on leaving, by how many kilobytes the peak memory grew.
PEAK = """
import atexit
peak = lambda: int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
atexit.register(lambda before=peak(): print(peak() - before))
"""


class Job:
    """Party "a" listens."""

    def __init__(self, names, folder, stack):
        self.names, self.folder, self.stack = names, folder, stack
        self.port = stack.enter_context(reserve_port()).getsockname()[1]
        self.identities = {name: write_identity(name, folder) for name in names}
        pins = {name: identity.certificate for name, identity in self.identities.items()}
        self.roster = Roster(pins, "a", f"127.0.0.1:{self.port}")
        self.hello = Hello.of(self.roster)

    def start(self, name, work="greet()", setup="", port=None):
        arguments = name, self.names, str(port or self.port), setup, work
        process = subprocess.Popen(
            [sys.executable, "-uc", PARTY, *arguments],
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def pose_as(self, name):
        """A client with the key of `name`, and its control stream once the listener answers."""
        client = self.stack.enter_context(
            closing(Client(self.roster, name, self.identities[name].key))
        )
        for _ in range(400):
            control = client.open("")
            if control.recv():
                return client, control
            time.sleep(0.05)
        raise AssertionError(f"never let in: {control.why_closed()}")

    def pose_as_listener(self, messages):
        """Answers each stream with `messages(lane)`."""
        streams = []  # kept, or they would close

        def accept(caller, lane, stream):
            streams.append(stream)
            for message in messages(lane):
                stream.send(message)
            return True

        server = Server(self.roster, self.identities["a"].key, self.roster.address, accept)
        self.stack.callback(server.close)


@pytest.fixture
def job_of(tmp_path):
    with ExitStack() as stack:
        yield lambda names: Job(names, tmp_path, stack)


def linked(*parties):
    assert [party.stdout.readline() for party in parties] == ["linked\n"] * len(parties)


def last_words(party, within=25):
    party.stdin.close()
    party.wait(within)
    return party.stdout.read().splitlines()[-1]


def test_a_loss_interrupts_whatever_the_others_are_doing(job_of):
    job, block = (
        job_of("abcd"),
        "with interruptible(links, lambda e: [print('Stuck:', e), os._exit(1)]):",
    )
    looping = job.start("a", f"{block}\n while True: pass")
    asleep = job.start("b", f"{block} time.sleep(3600)")
    compiled = job.start("c", f"{block} hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)")
    victim = job.start("d", "input()")
    linked(looping, asleep, compiled, victim)
    victim.kill()
    for party in looping, asleep:
        assert last_words(party).startswith("d was killed")
    assert last_words(compiled).startswith("Stuck: d was killed")


def test_parties_that_hold_the_interpreter_outlast_timeouts_and_an_impatient_proxy(job_of):
    job = job_of("ab")
    proxy = job.stack.enter_context(closing(Proxy(job.port, idle=4.5)))
    work = "with interruptible(links): ctypes.PyDLL(None).sleep(9); greet()"
    parties = job.start("a", work, IMPATIENT), job.start("b", work, IMPATIENT, proxy.port)
    linked(*parties)
    with socket.create_connection(("127.0.0.1", proxy.port)):  # shows that it does drop links
        assert [last_words(party) for party in parties] == ["a b"] * 2
    assert proxy.dropped == 1


@pytest.mark.parametrize("second", ["busy", "lost"])
def test_after_a_loss_the_others_wait_for_a_busy_party_but_not_for_a_lost_one(job_of, second):
    job, setup = job_of("abcd"), "connect._REGROUP, connect.GRACE = 2, 0.5"
    work = (
        "try: links.channels['d'].recv_count('x', 1)\n"
        "except CoterieError as error: links.drop(error.peer); greet()"
    )
    prompt = [job.start(name, work, setup) for name in "ab"]
    late, victim = job.start("c", f"time.sleep(6)\n{work}", setup), job.start("d", "input()")
    linked(*prompt, late, victim)
    victim.kill()
    if second == "busy":
        assert [last_words(party) for party in (*prompt, late)] == ["a b c"] * 3
    else:
        time.sleep(0.5)
        late.kill()
        assert last_words(prompt[0]).startswith("c was lost as well")
        assert last_words(prompt[1]) == "a stopped waiting; c never came."


def test_a_flood_of_strangers_leaves_the_job_its_links_and_its_files(job_of):
    job, rng = job_of("ab"), random.Random(0)
    work = "input(); files = [open('a.pem') for _ in range(20)]; greet()"
    listener = job.start("a", work, "resource.setrlimit(resource.RLIMIT_NOFILE, (96, 96))")
    dialer = job.start("b")
    linked(listener, dialer)
    write_identity("stranger", job.folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    tls.set_alpn_protocols(["h2"])
    tls.load_cert_chain(job.folder / "stranger.pem", job.folder / "stranger.key")
    with ExitStack() as flood:
        for index in range(200):
            stranger = flood.enter_context(socket.create_connection(("127.0.0.1", job.port), 10))
            with suppress(OSError):
                if index < 20:
                    flood.enter_context(tls.wrap_socket(stranger)).sendall(b"PRI * HTTP/2.0\r\n")
                elif index < 40:
                    stranger.sendall(rng.randbytes(rng.randrange(1 << 16)))
                elif index % 2:
                    stranger.sendall(b"\x16\x03\x01\x20\x00\x01")  # half a handshake
        time.sleep(0.5)
        print(file=listener.stdin, flush=True)
        assert [last_words(listener), last_words(dialer)] == ["a b"] * 2


@pytest.mark.parametrize(
    "messages",
    [
        lambda hello: [b"\xff{"],
        lambda hello: [DONE],
        lambda hello: [hello[:-1] + b" " * (1 << 19) + b"}"],
        lambda hello: [hello, hello],
        lambda hello: [hello, DONE, DONE],
        lambda hello: [hello, bytes(MAX_MESSAGE + 1)],
    ],
    ids=["garbage", "no hello", "long hello", "two hellos", "done twice", "oversized"],
)
def test_a_dialer_that_abuses_the_control_stream_is_named(job_of, messages):
    job = job_of("ab")
    listener = job.start("a", setup="connect.GRACE = 0.1")
    _, control = job.pose_as("b")
    for message in messages(job.hello.model_dump_json().encode()):
        control.send(message)
    assert last_words(listener, within=10).startswith("b ")


@pytest.mark.parametrize(
    "lie", [{"hellos": {}}, {"done": True}, {"failed": "nobody"}, {"failed": "\x1b[2J"}]
)
def test_a_listener_that_sends_an_impossible_status_is_named(job_of, lie):
    job = job_of("ab")
    status = Status(hellos={"a": job.hello, "b": job.hello}).model_dump()
    told = [json.dumps(each).encode() for each in (status, status | lie)]
    job.pose_as_listener(lambda lane: [] if lane else told)
    assert last_words(job.start("b", setup="connect.GRACE = 0.1")).startswith("a was")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("sender", "ab")
def test_a_huge_message_is_refused_before_it_is_held(job_of, sender):
    job, huge = job_of("ab"), bytes(256 << 20)
    receiver = job.start("ab".strip(sender), f"links.channels['{sender}'].recv_count('x', 1)", PEAK)
    if sender == "b":
        client, control = job.pose_as("b")
        control.send(job.hello.model_dump_json().encode())
        client.open("a").send(huge)
    else:
        status = Status(hellos={"a": job.hello, "b": job.hello}).model_dump_json().encode()
        job.pose_as_listener(lambda lane: [huge if lane else status])
    linked(receiver)
    assert receiver.stdout.readline().startswith(f"{sender} ")
    assert int(last_words(receiver)) < 64 << 10
