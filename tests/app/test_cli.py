"""The commands as a user types them, each in a real process."""

import json
import shutil
import signal
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from coterie.disclosure import CAVEAT
from coterie.learn.boost.model import Part

PARTIES = "bank", "shop"
STEPS = ["joined", "parts", "model", "scores", "quality"]
RESCORE = """
[parties.bank]
[parties.shop]
[tables.fresh]
bank = { path = "results/bank/parts/test/table.parquet", id = "phone", drop = ["default"] }
shop = { path = "results/shop/parts/test/table.parquet", id = "phone" }
[steps.again]
op = "predict"
model = "results/{party}/model"
table = "fresh"
"""


@pytest.fixture(scope="module")
def start():
    processes = []

    def start(folder, command):
        arguments = [sys.executable, "-m", "coterie", *command.split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        processes.append(subprocess.Popen(arguments, cwd=folder, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


@pytest.fixture(scope="module")
def coterie(start):
    return lambda folder, command, status=0: finish(start(folder, command), status)


def finish(process, status=0):
    output = process.stdout.read()
    assert process.wait() == status, output
    assert "Traceback" not in output, output
    return " ".join(output.split())


def read_until(process, text):
    seen = ""
    while text not in seen:
        line = process.stdout.readline()
        assert line, seen
        seen += line
    return seen


def edit(path, old, new, to=None):
    assert old in path.read_text()
    (to or path).write_text(path.read_text().replace(old, new))


def record(folder, party):
    return json.loads((folder / party / "run.json").read_text(), parse_constant=pytest.fail)


def predictions(folder):
    return pl.read_csv(folder / "predictions.csv").sort("phone")


def contents(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def telling_thresholds(model):
    """Those on sums of money, which the other party's numbers cannot equal by chance."""
    splits = Part.load(model).splits
    money = [column.name in ("income", "average_basket") for column in splits.columns]
    return splits.high[np.array(money)[splits.feature] & np.isfinite(splits.high)]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, coterie):
    folder = tmp_path_factory.mktemp("cli")
    assert "coterie-demo/results/bank/report.html" in coterie(folder, "demo")
    for party in PARTIES:
        assert f"Wrote {party}.key" in coterie(folder / "coterie-demo", f"keygen {party}")
    return folder / "coterie-demo"


@pytest.fixture
def home(demo, tmp_path):
    return shutil.copytree(demo, tmp_path / "home")


@pytest.fixture
def real(home):
    """The demo's job, made ready for `run` as its comments say."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    edit(home / "job.toml", '# address = "bank.example.com:7400"', f'address = "{address}"')
    edit(home / "job.toml", "# certificate", "certificate")
    return home


def test_the_demo_writes_every_result(demo):
    bank, shop = (record(demo / "results", party) for party in PARTIES)
    for party, run in zip(PARTIES, (bank, shop), strict=True):
        assert (run["status"], run["version"], list(run["steps"])) == ("ok", 1, STEPS)
        assert [run["steps"][step]["rows"] for step in STEPS[:4]] == [5000, 5000, 4000, 1000]
        assert run["steps"]["model"]["bytes_sent"] > 0
        for step in STEPS:
            manifest = demo / "results" / party / step / "manifest.json"
            assert json.loads(manifest.read_text())["version"] == 1
    assert bank["job_digest"] == shop["job_digest"]
    assert 0.8 < bank["steps"]["quality"]["metrics"]["auc"] < 0.9
    assert shop["steps"]["quality"]["metrics"] == {}
    assert predictions(demo / "results/bank/scores").columns == ["phone", "prediction", "default"]
    assert not (demo / "results/shop/scores/predictions.csv").exists()

    report = (demo / "results/bank/report.html").read_text()
    for part in "Learning curve", "ROC curve", "credit_used", "shop (all its columns)", CAVEAT:
        assert part in report
    assert "night_share" in (demo / "results/shop/report.html").read_text()


def test_the_demo_runs_again_on_a_users_edits(home, coterie):
    edit(home / "job.toml", "n_estimators = 30", "n_estimators = 1")
    assert "Kept your job.toml" in coterie(home, "demo .")
    assert record(home / "results", "bank")["steps"]["model"]["metrics"]["trees"] == 1


def test_regression_is_measured_as_such(home, coterie):
    edit(home / "job.toml", 'label = "default"', 'label = "credit_used"')
    edit(home / "job.toml", "binary:logistic", "reg:squarederror")
    edit(home / "job.toml", "n_estimators = 30", "n_estimators = 3")
    coterie(home, "simulate job.toml")
    scored = predictions(home / "results/bank/scores")
    mae = (scored["prediction"] - scored["credit_used"]).abs().mean()
    metrics = record(home / "results", "bank")["steps"]["quality"]["metrics"]
    assert (list(metrics)[:3], metrics["mae"]) == (["rmse", "mae", "r2"], pytest.approx(mae))


def test_three_parties_can_join(tmp_path, coterie):
    job = "steps.all = { op = 'psi', table = 'ids' }\n"
    for party, ids in {"a": "1 2 3 4", "b": "2 3 4 5", "c": "4 3 9"}.items():
        (tmp_path / f"{party}.csv").write_text("\n".join(["id", *ids.split()]))
        job += f"parties.{party} = {{}}\n"
        job += f"tables.ids.{party} = {{ path = '{party}.csv', id = 'id' }}\n"
    (tmp_path / "job.toml").write_text(job)
    coterie(tmp_path, "simulate job.toml")
    for party in "abc":
        joined = pl.read_parquet(tmp_path / "results" / party / "all/table.parquet")
        assert joined["id"].to_list() == ["3", "4"]


def test_help_loads_nothing_heavy():
    code = "import sys, coterie.app.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "polars", "pydantic", "grpc"} & set(loaded)


def test_check_needs_only_this_partys_data(home, coterie):
    (home / "loans.csv").unlink()
    output = coterie(home, "check job.toml --as shop")
    for part in "6,000 rows, 6 features", "Reveals", "Learns", "Keeps hidden", "What follows":
        assert part in output
    assert CAVEAT in output
    assert "loans.csv" in coterie(home, "check job.toml --as bank", 1)


def test_check_refuses_anothers_key(real, coterie):
    assert "does not match" in coterie(real, "check job.toml --as bank --key shop.key", 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('model = "model"', 'model = "modle"', "Did you mean 'model'?"),
        ('label = "default"', 'label = "[/red]"', "'[/red]'"),
        ('id = "phone", label', 'id = "age", label', "Ids must be unique"),
        ("bank = {", "# bank = {", "tables.customers has no entry for bank"),
    ],
)
def test_check_finds_local_problems(home, coterie, old, new, message):
    edit(home / "job.toml", old, new)
    assert message in coterie(home, "check job.toml --as bank", 1)


def test_an_unwritable_folder_is_explained(home, coterie):
    assert "Not a directory" in coterie(home, "simulate job.toml --out loans.csv/out", 1)


@pytest.mark.parametrize("order", [PARTIES, PARTIES[::-1]])
def test_a_real_run_equals_the_simulation_and_keeps_secrets(real, start, order):
    processes, logs = {}, {}
    for party, other in order, order[::-1]:
        edit(real / "job.toml", f"{other} = {{", "# ", to=real / f"{party}.toml")
        processes[party] = start(real, f"run {party}.toml --as {party} --out real")
        logs[party] = read_until(processes[party], "Waiting")
        assert CAVEAT in logs[party]
    for party in order:
        logs[party] += finish(processes[party])
    assert_frame_equal(*(predictions(real / out / "bank/scores") for out in ("real", "results")))

    held = {party: logs[party].encode() + contents(real / "real" / party) for party in PARTIES}
    for owner, other, file in ("bank", "shop", "loans.csv"), ("shop", "bank", "orders.csv"):
        # Short names, such as "age", occur in ordinary words.
        names = [name.encode() for name in pl.read_csv(real / file).columns if len(name) > 5]
        cuts = telling_thresholds(real / "real" / owner / "model")
        stored = [*names, *(cut.tobytes() for cut in cuts)]
        assert len(cuts) and all(secret in held[owner] for secret in stored)
        for secret in *stored, file.encode():
            assert secret not in held[other]


def test_a_mismatch_names_the_setting(real, start):
    edit(real / "job.toml", "max_depth = 3", "max_depth = 4", to=real / "shop.toml")
    message = "steps.model.max_depth is {} here but {} at"
    bank, shop = start(real, "run job.toml --as bank"), start(real, "run shop.toml --as shop")
    assert message.format(3, 4) in finish(bank, 1)
    assert message.format(4, 3) in finish(shop, 1)
    assert record(real / "results", "bank")["steps"] == {}


def test_when_one_party_stops_the_other_says_who(real, start):
    edit(real / "job.toml", "n_estimators = 30", "n_estimators = 5000")
    bank, shop = (start(real, f"run job.toml --as {party}") for party in PARTIES)
    read_until(shop, "Growing trees")
    running = record(real / "results", "shop")
    assert (running["status"], list(running["steps"])) == ("running", STEPS[:2])
    shop.send_signal(signal.SIGTERM)
    assert "Interrupted" in finish(shop, 130)
    assert "Error: shop " in finish(bank, 1)
    for party in PARTIES:
        run = record(real / "results", party)
        assert (run["status"], run["error"]["party"]) == ("failed", "shop")


def test_one_partys_bad_data_fails_a_simulation_and_stays_its_own(home, coterie):
    edit(home / "job.toml", 'id = "phone" }', 'id = "phone", drop = ["night_shar"] }')
    assert "Did you mean 'night_share'?" in coterie(home, "simulate job.toml", 1)
    for party in PARTIES:
        run = record(home / "results", party)
        assert (run["status"], run["error"]["party"]) == ("failed", "shop")
        assert ("night_shar" in run["error"]["message"]) == (party == "shop")


def test_a_later_job_scores_the_same_with_the_saved_model(home, coterie):
    (home / "later.toml").write_text(RESCORE)
    coterie(home, "simulate later.toml --out results")
    first, again = (predictions(home / "results/bank" / step) for step in ("scores", "again"))
    assert_frame_equal(again, first.drop("default"))


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (RESCORE.replace('["default"]', '["income"]'), "no column 'income'"),
        (RESCORE + "[steps.quality]\nop = 'evaluate'\nscores = 'again'", "no label to evaluate"),
    ],
    ids=["column", "label"],
)
def test_check_finds_what_scoring_would_lack(home, coterie, job, message):
    (home / "later.toml").write_text(job)
    assert message in coterie(home, "check later.toml --as bank", 1)


def test_a_later_job_cannot_replace_the_model_it_reads(home, coterie):
    (home / "later.toml").write_text(RESCORE.replace("steps.again", "steps.model"))
    assert "its step 'model' would replace" in coterie(home, "simulate later.toml", 1)
    assert record(home / "results", "bank")["status"] == "ok"


def test_parts_of_different_models_are_refused(home, coterie):
    edit(home / "job.toml", "n_estimators = 30", "n_estimators = 1")
    coterie(home, "simulate job.toml --out other")
    shutil.rmtree(home / "results/shop/model")
    shutil.move(home / "other/shop/model", home / "results/shop")
    (home / "later.toml").write_text(RESCORE)
    assert "different model" in coterie(home, "simulate later.toml", 1)
    assert not (home / "results/bank/again").exists()
