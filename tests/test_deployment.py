"""Follow docs/deployment.md with real processes, each party in a network namespace if possible."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pytest

from coterie.app.demo import write_demo

PAGE = (Path(__file__).parents[1] / "docs" / "deployment.md").read_text("utf-8")
DATA = {"bank": "loans.csv", "shop": "orders.csv"}
ADDRESSES = {"bank": "192.0.2.1", "shop": "192.0.2.2"}

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="the page uses curl")


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def started(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def namespaces(stack):
    """For each party, the prefix that runs a command in its own; None if there can be none."""
    if not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        return None
    pids, keep = {}, ["unshare", "-n", "sh", "-c", "echo made; read line"]
    for name in ADDRESSES:
        keeper = started(stack, keep, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not keeper.stdout.readline():
            return None
        pids[name] = keeper.pid
    enter = {name: ["nsenter", "-t", str(pid), "-n"] for name, pid in pids.items()}
    cable = f"ip link add bank type veth peer name shop netns {pids['shop']}"
    if subprocess.run([*enter["bank"], *cable.split()]).returncode:
        return None
    for name, address in ADDRESSES.items():
        up = f"ip addr add {address}/24 dev {name} && ip link set {name} up && ip link set lo up"
        subprocess.run([*enter[name], "sh", "-c", up], check=True)
    return enter


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Sites:
    def __init__(self, stack, folder):
        self.stack, self.folder, self.enter = stack, folder, namespaces(stack)
        address = f"{ADDRESSES['bank']}:7400" if self.enter else f"127.0.0.1:{free_port()}"
        self.api = f"127.0.0.1:{8400 if self.enter else free_port()}"
        page = PAGE.replace("bank.example.com:7400", address).replace("127.0.0.1:8400", self.api)
        (self.job,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
        blocks = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
        lines = [re.findall(r"^(.*?) +# at the (\w+)$", block, re.MULTILINE) for block in blocks]
        self.stages = [{name: command for command, name in found} for found in lines if found]

    def start(self, name, command, output=subprocess.PIPE):
        words = shlex.split(command)
        words = [sys.executable, "-m", *words] if words[0] == "coterie" else words
        return started(
            self.stack,
            [*(self.enter[name] if self.enter else []), *words],
            cwd=self.folder / name,
            env={key: value for key, value in os.environ.items() if "proxy" not in key.lower()},
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, stage):
        processes = {name: self.start(name, command) for name, command in stage.items()}
        outputs = {name: process.communicate()[0] for name, process in processes.items()}
        assert not any(process.returncode for process in processes.values()), outputs
        return outputs

    def serve(self, name, command):
        with (self.folder / f"{name}.log").open("a") as log:
            return self.start(name, command, log)

    def ready(self):
        return "true" in self.start("bank", f"curl -s http://{self.api}/health").communicate()[0]


def test_from_keygen_to_serving_through_restarts(tmp_path):
    write_demo(tmp_path)
    with ExitStack() as stack:
        sites = Sites(stack, tmp_path)
        print("in namespaces" if sites.enter else "on loopback")
        keygen, check, train, serve, request = sites.stages
        for name, table in DATA.items():
            (tmp_path / name).mkdir()
            (tmp_path / name / "job.toml").write_text(sites.job)
            shutil.move(tmp_path / table, tmp_path / name)
        sites.run(keygen)
        shutil.copy(tmp_path / "bank/bank.pem", tmp_path / "shop")
        shutil.copy(tmp_path / "shop/shop.pem", tmp_path / "bank")
        sites.run(check)
        sites.run(train)

        def ask():
            return json.loads(sites.run(request)["bank"])

        servers = {name: sites.serve(name, command) for name, command in serve.items()}
        until(sites.ready)
        answer = ask()
        scores = pl.read_csv(tmp_path / "bank/results/bank/scores/predictions.csv")
        offline = scores.filter(pl.col("phone") == int(answer["id"]))["prediction"].item()
        assert answer["prediction"] == offline

        servers["shop"].kill()
        until(lambda: not sites.ready(), 10)
        assert "Not all parties" in ask()["detail"]
        servers["shop"] = sites.serve("shop", serve["shop"])
        until(sites.ready)
        assert ask() == answer

        servers["bank"].terminate()
        assert servers["bank"].wait(30) == 0
        servers["bank"] = sites.serve("bank", serve["bank"])
        until(sites.ready)
        assert ask() == answer

        servers["shop"].send_signal(signal.SIGSTOP)
        until(lambda: not sites.ready(), 10)
        servers["shop"].send_signal(signal.SIGCONT)
        until(sites.ready)
        # Three of the shop's twenty answers for this id went before, across both restarts.
        assert [ask()["status"] for _ in range(18)] == ["ok"] * 17 + ["capped"]

        for name, server in servers.items():
            server.terminate()
            assert server.wait(30) == 0
            log = (tmp_path / f"{name}.log").read_text()
            assert "Each id that the label holder asks for" in log
            assert answer["id"] not in log
            assert "Traceback" not in log
        logs = [f"../{name}/results/{name}/serving-audit.jsonl" for name in DATA]
        sites.run({"bank": "coterie audit verify {} --against {}".format(*logs)})
        entries = (tmp_path / "bank" / logs[1]).read_text()
        assert '"what":"ids"' in entries
        assert answer["id"] not in entries
