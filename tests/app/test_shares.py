"""Models on shares and their dealer, from job files and from Python."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from parties import run_parties
from samples import deal, mixed_frame
from sklearn.linear_model import LogisticRegression

import coterie
from coterie import DEALER, Boost, CoterieError, Glm, PeerError
from coterie.app.job import load_job
from coterie.app.party import acting_as
from coterie.app.plan import make_plan
from coterie.app.steps.correlation import Correlation
from coterie.net import ends
from coterie.net.channel import Channel
from coterie.net.identity import write_identity

FRAME = mixed_frame(400)
COLUMNS = {"bank": ["age"], "shop": ["spend"], "telco": ["visits"]}
NUMBERS = FRAME["age", "spend", "visits"].to_numpy()
POOLED = LogisticRegression(C=1e9, tol=1e-10).fit(NUMBERS, FRAME["flag"])
PARTIES = """
[parties]
bank = { certificate = "bank.pem" }
shop = { certificate = "shop.pem" }
telco = { certificate = "telco.pem" }
notary = { certificate = "notary.pem", role = "dealer" }
[tables.rows]
bank = { path = "rows.csv", id = "id", columns = ["age"], label = "flag" }
shop = { path = "rows.csv", id = "id", columns = ["spend"] }
telco = { path = "rows.csv", id = "id", columns = ["visits"] }
[steps]
joined = { op = "psi", table = "rows" }
"""
TRAIN = """
related = { op = "correlation", table = "joined" }
linear = { op = "glm", table = "joined", coefficients = true }
hasty = { op = "glm", table = "joined", max_iter = 1 }
by_linear = { op = "predict", model = "linear", table = "joined" }
trees = { op = "boost", table = "joined", shared = true, n_estimators = 3, max_depth = 2 }
by_trees = { op = "predict", model = "trees", table = "joined" }
"""
RESCORE = """
by_linear = { op = "predict", model = "results/{party}/linear", table = "joined" }
by_trees = { op = "predict", model = "results/{party}/trees", table = "joined" }
"""


def write_job(folder, steps=TRAIN, listener="bank", name="job.toml"):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f'address = "127.0.0.1:{probe.getsockname()[1]}",'
    FRAME.with_row_index("id").write_csv(folder / "rows.csv")
    for party in *COLUMNS, "notary":
        if not (folder / f"{party}.key").exists():
            write_identity(party, folder)
    text = PARTIES.replace(f"{listener} = {{", f"{listener} = {{ {address}", 1)
    (folder / name).write_text(text + steps)
    return folder / name


def edited(path, *changes):
    text = path.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (copy := path.with_name("edited.toml")).write_text(text)
    return copy


def command(folder, line, status=0):
    arguments = [sys.executable, "-m", "coterie", *line.split()]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=100)
    assert done.returncode == status, done.stderr
    assert status or not done.stderr
    return " ".join((done.stdout + done.stderr).split())


def record(folder):
    return json.loads((folder / "run.json").read_text())


def predictions(folder):
    return pl.read_csv(folder / "predictions.csv").sort("id")["prediction"]


def together(work):
    """Each party's outcome, over real links."""
    with ThreadPoolExecutor(4) as pool:
        return {name: pool.submit(work, name) for name in (*COLUMNS, "notary")}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shares")
    write_job(folder)
    output = command(folder, "simulate job.toml")
    assert output.count("Warning: hasty: The fit did not converge in 1 iteration,") == 1
    return folder


def test_three_parties_and_a_dealer_match_the_pooled_table(trained):
    results = trained / "results"
    expected = POOLED.predict_proba(NUMBERS)[:, 1]
    assert_allclose(predictions(results / "bank/by_linear"), expected, atol=1e-3)
    own = pl.read_csv(results / "shop/linear/coefficients.csv")
    assert own["term", "coefficient"].rows() == [("spend", pytest.approx(POOLED.coef_[0, 1], 1e-2))]
    assert not (results / "shop/hasty/coefficients.csv").exists()
    steps = record(results / "shop")["steps"]
    assert steps["linear"]["metrics"]["converged"] == 1
    assert steps["hasty"]["metrics"] == {"iterations": 1, "converged": 0}

    pearson, plain = pl.read_csv(results / "shop/related/pearson.csv"), np.corrcoef(NUMBERS.T)
    assert pearson.columns == ["term", "bank 1", "spend", "telco 1"]
    assert_allclose(pearson.row(0)[1:], plain[1], atol=1e-3)
    strongest = steps["related"]["metrics"]["max_correlation"]
    assert strongest == pytest.approx(np.abs(plain[1, [0, 2]]).max(), abs=1e-3)
    vif = pl.read_csv(results / "shop/related/vif.csv")["vif"]
    assert_allclose(vif, np.linalg.inv(plain)[1, 1], atol=1e-2)
    report = (results / "shop/report.html").read_text()
    for part in "Your coefficients", "Strongest pairs", "separable", "notary, must collude with":
        assert part in report


def test_the_dealer_keeps_a_record_and_nothing_else(trained):
    folder = trained / "results/notary"
    assert {path.name for path in folder.iterdir()} == {
        *("run.json", "report.html", "audit-simulated.jsonl", ".lock")
    }
    run = record(folder)
    assert run["status"] == "ok"
    idle = [name for name, step in run["steps"].items() if not step["bytes_sent"]]
    assert idle == ["joined"]
    assert "must collude with nobody" in (folder / "report.html").read_text()
    output = command(trained, "check job.toml --as notary")
    assert "rows in common You take no part" in output
    assert "must collude with nobody" in output


def test_saved_shares_score_the_same_in_new_processes_while_the_dealer_listens(trained):
    write_job(trained, RESCORE, listener="notary", name="again.toml")
    runs = together(lambda name: command(trained, f"run again.toml --as {name} --out again"))
    assert "As the listener" in runs["notary"].result()
    assert "To the dealer, notary" in runs["shop"].result()
    for step in load_job(trained / "again.toml").steps.keys() - {"joined"}:
        before, after = (predictions(trained / out / "bank" / step) for out in ("results", "again"))
        assert_allclose(after, before, atol=1e-4)


def test_the_dealer_fails_with_a_party_that_fails_in_its_last_local_step(tmp_path):
    write_job(tmp_path, 'looked = { op = "summary", table = "joined" }')
    script = (
        "from coterie.app import cli, statistics\n"
        "def fail(table): import time; time.sleep(1); raise MemoryError\n"
        "statistics.summary = fail; cli.main()"
    )

    def play(name):
        line = f"run job.toml --as {name}"
        if name != "telco":
            return command(tmp_path, line, 1)
        return subprocess.run([sys.executable, "-c", script, *line.split()], cwd=tmp_path)

    assert "telco failed" in together(play)["notary"].result()
    run = record(tmp_path / "results/notary")
    assert (run["status"], run["error"]["party"]) == ("failed", "telco")


NO_DEALER = 'notary = { certificate = "notary.pem", role = "dealer" }', ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (NO_DEALER, "steps.related: Computing on shares among 3 parties needs a dealer"),
        (('"shop.pem"', '"shop.pem", role = "dealer"'), "shop and notary are each a dealer"),
        (('"dealer"', '"deeler"'), "Did you mean 'dealer'"),
        (("telco = { path", "notary = { path"), "notary is the dealer, which has no table"),
        (('"correlation",', '"filter", notary = {},'), "has no settings of its own"),
        (('model = "linear"', 'model = "linear", contributions = true'), "has no contributions"),
        (('model = "trees"', 'model = "trees", contributions = true'), "has no contributions"),
        (("shared = true", 'shared = true, validation = "rows"'), "take no `validation`"),
    ],
)
def test_check_refuses(tmp_path, change, message):
    with pytest.raises(CoterieError, match=message):
        make_plan(load_job(edited(write_job(tmp_path), change)), "bank")


def test_a_saved_model_on_shares_needs_a_dealer_too(trained):
    job = edited(write_job(trained, RESCORE, name="alone.toml"), NO_DEALER)
    with pytest.raises(CoterieError, match=r"steps\.by_linear: .* needs a dealer"):
        make_plan(load_job(job), "shop")


def test_a_relay_cannot_read_what_the_dealer_sends_to_another(tmp_path, monkeypatch):
    job, tables = write_job(tmp_path), deal(FRAME, "flag", **COLUMNS)
    relayed, keys, splice, send = [], {}, ends.splice, Channel.send

    class Tap:
        def __init__(self, stream):
            self.recv, self.close = stream.recv, stream.close
            self.send = lambda message: relayed.append(message) or stream.send(message)

    def noting_keys(channel, tag, array, values=None):
        if tag == "dealt key":
            keys[channel.peer] = array.tobytes()
        send(channel, tag, array, values)

    monkeypatch.setattr(ends, "splice", lambda source, sink: splice(source, Tap(sink)))
    monkeypatch.setattr(Channel, "send", noting_keys)

    def play(name):
        if name == "notary":
            return coterie.deal(job, name, wait=60)
        with coterie.connect(job, name, wait=60) as links:
            assert links.parties == list(COLUMNS)
            return Glm(coefficients=True).fit(tables[name]).coefficients_

    found = {name: outcome.result() for name, outcome in together(play).items()}
    assert_allclose(found["telco"]["coefficient"], POOLED.coef_[0, 2], atol=1e-2)
    seen = b"".join(relayed)
    assert len(seen) > 100_000
    assert len(set(keys.values())) == 3
    assert not any(secret in seen for secret in (*keys.values(), b"dealt key"))


def test_connect_compares_who_deals_and_blames_the_right_party(tmp_path):
    job = write_job(tmp_path)

    def play(name, shops_copy):
        if name == "notary":
            return coterie.deal(job, name, wait=60)
        with coterie.connect(shops_copy if name == "shop" else job, name, wait=60):
            if name == "shop":
                raise KeyError
        return None

    outcomes = together(lambda name: play(name, job))
    assert isinstance(error := outcomes["notary"].exception(), PeerError)
    assert error.peer == "shop"
    other = edited(job, (', role = "dealer"', ""))
    outcomes = together(lambda name: play(name, other))
    assert 'the dealer is "notary" here but not set at shop' in str(outcomes["bank"].exception())
    with pytest.raises(CoterieError, match="bank is not the dealer"):
        coterie.deal(job, "bank")
    with pytest.raises(CoterieError, match=r"coterie\.deal"), coterie.connect(job, "notary"):
        pass


def test_shared_trees_in_python_follow_sealed_ones(tmp_path):
    tables = deal(FRAME, "flag", bank=["age"], shop=["spend", "colour"])
    settings = {"n_estimators": 2, "max_depth": 1}
    model = Boost(shared=True, **settings).fit(tables | {"notary": DEALER})
    probabilities = model.predict_proba(tables | {"notary": DEALER})
    assert (model.n_trees_, model.history_, model.partner_importances_) == (2, {}, {})
    model.save(tmp_path)
    assert Boost.load(tmp_path / "shop").text_columns_ == {"colour"}
    assert_allclose(Boost.load(tmp_path).predict_proba(tables), probabilities, atol=1e-4)
    assert_allclose(Boost(**settings).fit(tables).predict_proba(tables), probabilities, atol=1e-3)


def test_correlation_names_collinear_terms_and_takes_awkward_names(tmp_path):
    frame = FRAME.with_columns(term=pl.col("age"), variable=2 * pl.col("age"))
    tables = deal(frame, "flag", bank=["term", "variable"], shop=["spend"], telco=[])
    step = Correlation(table="rows")

    def play(links):
        with acting_as(links):
            (folder := tmp_path / links.name).mkdir()
            return step.run({"table": tables[links.name]}, folder)

    results = run_parties(dict.fromkeys(tables, play), dealer=True)
    assert results["bank"].notes[0].endswith("no VIF: term, variable.")
    assert {row[1] for row in results["bank"].figures[0].rows} == {"shop 1"}
    assert results["telco"].metrics == {"terms": 0}


def test_every_simulated_call_passes_the_dealer_on(tmp_path):
    tables = coterie.psi({"notary": DEALER} | deal(FRAME, "flag", **COLUMNS))
    tables, rules = coterie.prepare(tables, [{"rule": "fill", "method": "median"}])
    tables, kept = coterie.filter(coterie.apply(rules, tables), {"shop": "spend < 100"})
    train, test = coterie.split(coterie.apply(kept, tables))
    assert train["notary"] is test["notary"] is DEALER
    for found in rules, coterie.summary(test), coterie.stability(train, test):
        assert list(found) == list(COLUMNS)
    assert coterie.correlation(train, vif=False)["shop"].vif is None

    model = Glm().fit(train)
    assert (model.converged_, model.coefficients_, model.family_) == (True, None, "binomial")
    model.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(COLUMNS)
    assert_allclose(Glm.load(tmp_path).predict_proba(test), model.predict_proba(test), atol=1e-4)
    with pytest.warns(coterie.ConvergenceWarning, match="max_iter.*learning_rate.*separable"):
        assert Glm(solver="sgd", max_iter=1).fit(train).n_iter_ == 1
    with pytest.raises(CoterieError, match="one party only"):
        coterie.psi(train | {"second": DEALER})
