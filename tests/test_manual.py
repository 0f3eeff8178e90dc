"""Run the examples of README.md and docs/, on the demo's data and with fewer trees.

test_deployment.py follows its page with real parties, and test_examples.py the credit scoring.
"""

import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from coterie.app.cli import app
from coterie.app.demo import write_demo
from coterie.app.job import load_job
from coterie.app.runner import run_party
from coterie.app.simulation import simulate

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
CONTINUES = {"rules": "python", "evaluation": "python", "paramserv-parties": "paramserv"}
NEED_A_CLUSTER = {"scale"}
LOCAL_COMMANDS = {"check", "export", "audit", "inspect"}
AS_SHOP = {'"bank"': '"shop"', "loans": "orders", ', label="default"': ""}
AS_SHOP |= {"own-model": "shop-model", "audit.jsonl": "shop.jsonl"}


def blocks(page, language):
    text = re.sub(r"(n_estimators ?= ?)\d+", r"\g<1>2", PAGES[page].read_text("utf-8"))
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def coterie(*words):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output


def merged(*documents):
    """Later sections replace earlier ones of their name; a table's entries do so one by one."""
    sections = {}
    for document in documents:
        for name, body in re.findall(r"^\[(.+?)\](.*?)(?=^\[|\Z)", document, re.S | re.M):
            if name.startswith("tables.") and name in sections:
                lines = (sections[name] + body).splitlines()
                body = "\n".join({line.split("=")[0]: line for line in lines}.values())
            if 'op = "boost"' in body and "n_estimators" not in body:
                body += "n_estimators = 2\n"
            sections[name] = body
    return "".join(f"[{name}]{body}\n" for name, body in sections.items())


def run_job(text, out):
    """As `coterie simulate` does, but in processes that are kept for the next job."""
    Path("example.toml").write_text(text)
    job = load_job(Path("example.toml").absolute())
    records = simulate({party: partial(run_party, job, party, Path(out)) for party in job.parties})
    assert all(r.status == "ok" and r.steps.keys() == job.steps.keys() for r in records.values())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What a reader has after the demo and a real run of the job on the Jobs page."""
    folder = tmp_path_factory.mktemp("manual")
    with chdir(folder), socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        write_demo(folder)
        write_demo(folder / "coterie-demo")
        runpy.run_path(
            shutil.copy(ROOT / "examples/hospitals/make_data.py", folder), {}, "__main__"
        )
        for name in "bank", "shop", "notary":
            coterie("keygen", name)
    job = merged(blocks("jobs", "toml")[0]).replace("bank.example.com:7400", f"127.0.0.1:{port}")
    (folder / "job.toml").write_text(job)
    run = [sys.executable, "-m", "coterie", "run", "job.toml", "--wait", "60", "--as"]
    parties = [subprocess.Popen([*run, name], cwd=folder) for name in ("bank", "shop")]
    assert [party.wait() for party in parties] == [0, 0]
    shutil.copy(folder / "results/shop/audit.jsonl", folder / "shop-audit.jsonl")
    return folder


@pytest.fixture
def reader(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    with chdir(tmp_path):
        yield


def execute(code, names):
    """A block that connects is run by all of the job's parties at once."""
    if "import torch" in code and not find_spec("torch"):
        return
    if "coterie.deal(" in code:
        Path("job.toml").write_text(merged(Path("job.toml").read_text(), blocks("jobs", "toml")[1]))
        others = [f'with coterie.connect("job.toml", "{name}"): pass' for name in ("bank", "shop")]
    elif "coterie.connect(" in code:
        others = [re.sub("|".join(map(re.escape, AS_SHOP)), lambda m: AS_SHOP[m[0]], code)]
    else:
        others = []
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(exec, other, dict(names)) for other in others]
        exec(code, dict(names) if others else names)
        for other in running:
            other.result()


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page, reader):
    names, earlier = {}, blocks(CONTINUES[page], "python")[:1] if page in CONTINUES else []
    for code in ["import coterie", *earlier, *blocks(page, "python")]:
        compile(code, page, "exec") if page in NEED_A_CLUSTER else execute(code, names)


@pytest.mark.parametrize("page", pages_with("toml"))
def test_job_files(page, reader):
    """A page's sections take their places in the job of the Jobs page, or of the hospitals."""
    base = Path("job.toml").read_text()
    if page == "horizontal":
        base = re.sub(
            r"(n_estimators = )\d+", r"\g<1>2", (ROOT / "examples/hospitals/job.toml").read_text()
        )
    if page == "secretflow":
        coterie("export", "results/bank/joined", "results/shop/joined", "vertical.json")
    run_job(merged(base, *blocks(page, "toml")), "results")


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands(page, reader):
    """Commands that need no other party are run. The rest must at least be understood."""
    for words in commands(page):
        match words:
            case ["coterie", verb, *_] if verb in LOCAL_COMMANDS:
                coterie(*words[1:])
            case ["coterie", verb, *rest]:
                typer.main.get_command(app).commands[verb].make_context(verb, rest)
            case ["make", target] if shutil.which("make"):
                subprocess.run(["make", "-n", target], cwd=ROOT, check=True, capture_output=True)
            case ["python", script, *_] if script.startswith("benchmarks/"):
                usage = subprocess.check_output(
                    [sys.executable, ROOT / script, "--help"], text=True
                )
                assert all(word in usage for word in words if word.startswith("--"))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```", "", PAGES[page].read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    listed = re.findall(r"docs/([\w-]+)\.md", PAGES["README"].read_text("utf-8"))
    assert {*listed, "README"} == PAGES.keys()
