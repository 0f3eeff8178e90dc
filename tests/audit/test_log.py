"""Logs of real runs, and what `coterie audit` says once they are changed."""

import errno
import hashlib
import os
import random
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from parties import run_parties
from typer.testing import CliRunner

import coterie
from coterie.app import runner
from coterie.app.audit import entries
from coterie.app.audit.entries import LOG, Account, End, Head, Heads
from coterie.app.audit.reader import read_log
from coterie.app.audit.signing import Credentials
from coterie.app.audit.trail import Trail
from coterie.app.audit.writer import Writer
from coterie.app.cli import app
from coterie.app.job import load_job
from coterie.app.party import acting_as, signing_with
from coterie.errors import CoterieError, PeerError
from coterie.net.identity import generate, write_identity

NAMES = "bank", "shop"
JOB = """
[parties.bank]
certificate = "bank.pem"
address = "127.0.0.1:PORT"
[parties.shop]
certificate = "shop.pem"
[tables.raw]
bank = { path = "bank.csv", id = "id", label = "y" }
shop = { path = "shop.csv", id = "id" }
[steps]
joined = { op = "psi", table = "raw" }
parts = { op = "split", table = "joined" }
"""


def credentials(folder, name):
    certificates = {party: (folder / f"{party}.pem").read_bytes() for party in NAMES}
    return Credentials((folder / f"{name}.key").read_bytes(), certificates)


def run(folder):
    def play(links):
        with acting_as(links), signing_with(credentials(folder, links.name)):
            runner.run_party(load_job(folder / "job.toml"), links.name, folder / "out")

    run_parties(dict.fromkeys(NAMES, play))


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    with socket.create_server(("127.0.0.1", 0)) as free:
        (folder / "job.toml").write_text(JOB.replace("PORT", str(free.getsockname()[1])))
    for name, column in zip(NAMES, "yx", strict=True):
        write_identity(name, folder)
        rows = "".join(f"{row},{row % 2}\n" for row in range(20))
        (folder / f"{name}.csv").write_text(f"id,{column}\n{rows}")
    run(folder)
    run(folder)
    return folder


@pytest.fixture
def folder(twice, tmp_path, monkeypatch):
    shutil.copytree(twice, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def log(folder):
    return folder / "out/bank" / LOG


def audit(command):
    result = CliRunner().invoke(app, ["audit", *command.split()], catch_exceptions=False)
    return result.exit_code, result.output


def events(path, kind):
    return [line.entry.event for line in read_log(path).lines if isinstance(line.entry.event, kind)]


def test_a_log_tells_of_each_run(folder, log):
    first, second = read_log(log).runs
    assert first.start.job == load_job("job.toml").digest()
    digest = hashlib.sha256((folder / "bank.csv").read_bytes()).hexdigest()
    assert first.start.inputs == {"raw": digest}
    assert first.end == second.end == End(status="ok")
    steps = [account for account in events(log, Account) if account.step]
    assert [account.outcome for account in steps] == ["done", "done", "skipped", "skipped"]
    theirs = [account for account in events(folder / "out/shop" / LOG, Account) if account.step]
    assert steps[0].bytes_sent["shop"] == theirs[0].bytes_received["bank"] > 1000
    code, text = audit("show out/bank")
    assert code == 0
    assert "step joined (psi)" in text
    assert "to shop: common ids (20)" in text


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("out", 0, "not pinned"),
        ("out --job job.toml", 0, "signed with a pinned certificate"),
        ("out/bank --certificate bank.pem --against out/shop", 0, "shop holds confirm it"),
        ("out/bank --certificate shop.pem", 1, "not pinned for bank"),
        ("out/bank --certificate bank.key", 2, "not a certificate"),
        ("out/bank --against out/bank", 2, "a peer's log"),
        ("out/bank --against bank.csv", 3, "itself broken"),
        ("bank.csv", 1, "not an audit log"),
        ("nowhere", 2, "Cannot read"),
        ("out/bank/joined", 2, "There is no audit.jsonl"),
    ],
)
def test_verdicts(folder, command, code, words):
    found, text = audit(f"verify {command}")
    assert found == code
    assert words in text


def test_any_removed_moved_or_repeated_entry_is_found(log):
    lines = log.read_bytes().splitlines(keepends=True)
    for at in range(len(lines) - 1):
        this, following = lines[at : at + 2]
        for middle in [following], [following, this], [this, this, following]:
            log.write_bytes(b"".join([*lines[:at], *middle, *lines[at + 2 :]]))
            assert read_log(log).fault, at


def test_any_changed_byte_is_found(log):
    whole, rng = log.read_bytes(), random.Random(0)
    for at in [*rng.sample(range(len(whole)), 60), *range(len(whole) - 4, len(whole))]:
        changed = bytearray(whole)
        changed[at] ^= 1 << rng.randrange(8)
        log.write_bytes(changed)
        assert audit("verify out/bank")[0] != 0, at


def test_a_cut_shows_by_the_closing_entry_or_a_peers_head(log):
    lines = log.read_bytes().splitlines(keepends=True)
    for kept in range(1, len(lines)):
        log.write_bytes(b"".join(lines[:kept]))
        assert audit("verify out/bank")[0] == (0 if kept == len(lines) // 2 else 3)
        # Only the last heads and the closing entry come after all that the peer has seen.
        assert audit("verify out/bank --against out/shop")[0] == (1 if kept < len(lines) - 2 else 3)


def test_a_log_written_again_by_its_owner_fails_against_a_peer(folder, log):
    old = [line.entry.event for line in read_log(log).lines]
    log.unlink()
    writer = Writer(log, "bank", credentials(folder, "bank"))
    for event in old:
        writer.append(event.model_copy(update={"opened": []}) if event.kind == "account" else event)
    assert audit("verify out/bank --job job.toml")[0] == 0
    code, text = audit("verify out/bank --job job.toml --against out/shop")
    assert (code, "it was replaced" in text) == (1, True)


def test_an_entry_signed_with_another_key_is_found(log):
    *lines, last = log.read_bytes().splitlines()
    body, _ = entries.parts_of(last)
    signature = Credentials(generate("bank").key, {}).sign("entry", body)
    log.write_bytes(b"\n".join([*lines, entries.line_of(body, signature), b""]))
    code, text = audit("verify out/bank")
    assert (code, "signed again" in text) == (1, True)


def test_a_new_key_needs_both_certificates(folder):
    (folder / "bank.pem").rename("old.pem")
    (folder / "bank.key").unlink()
    write_identity("bank", folder)
    run(folder)
    assert audit("verify out/bank")[0] == 3
    assert audit("verify out/bank --job job.toml")[0] == 1
    assert audit("verify out --job job.toml --certificate old.pem")[0] == 0


@pytest.mark.parametrize("lost", [1, 2, 200])
def test_a_torn_line_is_sealed_by_the_next_run(folder, log, lost):
    log.write_bytes(torn := log.read_bytes()[:-lost])
    assert audit("verify out")[0] == (0 if lost == 1 else 3)
    run(folder)
    assert log.read_bytes().startswith(torn)
    code, text = audit("verify out --job job.toml")
    assert (code, "Torn lines" in text) == (0, lost > 1)
    log.write_bytes(torn[:-1] + log.read_bytes()[len(torn) :])
    assert audit("verify out/bank")[0] == 1


def test_no_beginning_of_a_line_passes_for_a_whole_one(log):
    line = next(line for line in log.read_bytes().splitlines() if b'"heads"' in line)
    assert not any(entries.parts_of(line[:end]) for end in range(len(line)))


def test_a_cut_is_not_healed_by_the_next_run(folder, log):
    log.write_bytes(log.read_bytes()[:-3000])
    run(folder)
    assert "cut short before the next run" in audit("verify out/bank")[1]
    assert audit("verify out")[0] == 1


def test_a_failure_is_logged_without_its_text(folder, log):
    (folder / "shop.csv").write_text("id,x\nnobody,1\n")
    with pytest.raises(CoterieError, match="no id in common"):
        run(folder)
    account = events(log, Account)[-1]
    assert (account.step, account.outcome) == ("joined", "failed")
    assert "size" in {opening.what for opening in account.opened}
    assert read_log(log).runs[-1].end.status == "failed"
    assert b"in common" not in log.read_bytes()
    assert audit("verify out")[0] == 0


def test_equal_entries_give_unrelated_heads(folder, log):
    start, own = read_log(log).runs[0].start, credentials(folder, "bank")
    for name in "one", "other":
        Writer(folder / name, "bank", own).append(start)
    one, other = (next(read_log(folder / name).lines).entry.salt for name in ("one", "other"))
    assert one != other
    assert len(bytes.fromhex(one)) == 16
    assert set(Head.model_fields) == {"log", "head", "signature"}


def test_a_head_that_the_peer_did_not_sign_is_refused(folder):
    def play(own, links):
        with Trail(folder / links.name, links, own).run(entries.GENESIS, {}):
            pass

    own = credentials(folder, "bank")
    with pytest.raises(PeerError, match="shop did not send a valid 'audit head'"):
        run_parties(dict.fromkeys(NAMES, partial(play, own)))


def test_a_writer_leaves_other_files_and_other_writers_alone(folder, log):
    own, end = credentials(folder, "bank"), End(status="ok")
    before = (folder / "bank.csv").read_bytes()
    with pytest.raises(CoterieError, match="not an audit log"):
        Writer(folder / "bank.csv", "bank", own).append(end)
    assert (folder / "bank.csv").read_bytes() == before
    one, other = Writer(log, "bank", own), Writer(log, "bank", own)
    one.append(end)
    other.append(end)
    with pytest.raises(CoterieError, match="Something else changed"):
        one.append(end)


def test_a_newer_format_is_refused(log):
    log.write_bytes(log.read_bytes().replace(b'"version":1', b'"version":2'))
    code, text = audit("verify out/bank")
    assert (code, "Upgrade Coterie" in text) == (2, True)


def test_a_simulation_keeps_a_log_apart(folder, log):
    before = log.read_bytes()
    runner.simulate(load_job("job.toml"), folder / "out")
    assert log.read_bytes() == before
    for name in NAMES:
        (folder / "out" / name / LOG).unlink()
    code, text = audit("verify out")
    assert (code, "throw-away" in text, "confirm it" in text) == (0, True, True)
    assert audit("verify out --job job.toml")[0] == 1


@pytest.mark.parametrize("keepers", [NAMES, NAMES[:1]])
def test_python_keeps_the_same_log(folder, keepers):
    def play(name):
        path = f"{name}.jsonl" if name in keepers else None
        with coterie.connect("job.toml", name, wait=20, audit=path):
            coterie.psi(coterie.Table.read(f"{name}.csv", id="id"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(play, NAMES))
    (account,) = [a for a in events(folder / "bank.jsonl", Account) if a.step]
    assert ("common ids", 20) in {(o.what, o.values) for o in account.opened}
    assert bool(events(folder / "bank.jsonl", Heads)) == (keepers == NAMES)
    against = " --against shop.jsonl" * (keepers == NAMES)
    assert audit(f"verify bank.jsonl --job job.toml{against}")[0] == 0


def test_a_peer_cannot_frame_a_pinned_log(folder):
    shutil.copytree(folder / "out/bank", folder / "honest")
    (folder / "bank.pem").rename("honest.pem")
    (folder / "bank.key").unlink()
    write_identity("bank", folder)
    run(folder)
    code, text = audit("verify honest --certificate honest.pem --against out/shop")
    assert (code, "left out" in text) == (3, True)


def test_an_owner_cannot_make_up_the_peer_that_confirms_its_log(folder):
    shutil.rmtree(folder / "out")
    (folder / "shop.pem").rename("true.pem")
    (folder / "shop.key").unlink()
    write_identity("shop", folder)
    run(folder)
    command = "verify out/bank --job job.toml --against out/shop"
    assert audit(command)[0] == 0
    (folder / "true.pem").replace("shop.pem")
    code, text = audit(command)
    assert (code, "not pinned for shop" in text) == (3, True)


def test_a_serving_log_is_not_passed_over_in_silence(log):
    log.with_name(entries.SERVING_LOG).write_text("edited")
    for path in "out", "out/bank":
        assert f"{entries.SERVING_LOG}: not checked" in audit(f"verify {path}")[1]


def test_a_run_goes_on_logging_after_a_write_that_tore(folder, log, monkeypatch):
    def full(descriptor):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - 50)
        raise OSError(errno.ENOSPC, "No space left on device")

    writer = Writer(log, "bank", credentials(folder, "bank"))
    writer.append(read_log(log).runs[0].start)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(CoterieError, match="No space left"):
            writer.append(End(status="ok"))
    writer.append(End(status="failed", failed="bank"))
    assert read_log(log).runs[-1].end.status == "failed"
    code, text = audit("verify out")
    assert (code, "Torn lines" in text) == (0, True)
