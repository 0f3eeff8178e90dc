"""Every kind of step, with what its log says was opened held against what it disclosed.

A channel logs every message that is not on the list of masked ones, so a new message fails here
until a disclosure names it.
"""

import numpy as np
import polars as pl
import pytest
from parties import run_parties

from coterie.app.audit.checks import Level, check
from coterie.app.audit.entries import SIMULATED_LOG, Account
from coterie.app.audit.reader import read_log
from coterie.app.job import load_job
from coterie.app.party import acting_as
from coterie.app.plan import make_plan
from coterie.app.runner import run_party
from coterie.app.steps import OPS
from coterie.disclosure import Told

ROWS = 240
TREES = 'op = "boost", n_estimators = 2, max_depth = 2'
STOPPING = 'validation = "parts.test", early_stopping_rounds = 1'
VERTICAL = f"""
joined = {{ op = "psi", table = "raw" }}
parts = {{ op = "split", table = "joined" }}
adults = {{ op = "filter", table = "joined", b.where = "secret_b > -1" }}
chosen = {{ op = "filter", table = "joined", by_label = true, a.where = "secret_y >= 0" }}
fewer = {{ op = "sample", table = "joined", share = 0.5 }}
even = {{ op = "sample", table = "joined", share = 0.5, by_label = true }}
clean = {{ op = "prepare", table = "joined", rules = [{{ rule = "scale" }}] }}
again = {{ op = "apply", rules = "adults.rules", table = "parts.test" }}
iv = {{ op = "woe", table = "joined" }}
counts = {{ op = "woe", table = "joined", open_counts = true }}
pearson = {{ op = "correlation", table = "joined", vif = false }}
vif = {{ op = "correlation", table = "joined" }}
trees = {{ {TREES}, table = "parts.train" }}
stopped = {{ {TREES}, table = "parts.train", {STOPPING}, monotone_constraints.secret_b = 1 }}
shared = {{ {TREES}, table = "parts.train", shared = true }}
linear = {{ op = "glm", table = "joined" }}
errors = {{ op = "glm", table = "joined", family = "gaussian", coefficients = true }}
sgd = {{ op = "glm", table = "joined", solver = "sgd", max_iter = 1 }}
of_trees = {{ op = "predict", model = "trees", table = "parts.test" }}
of_shared = {{ op = "predict", model = "shared", table = "parts.test" }}
of_linear = {{ op = "predict", model = "linear", table = "parts.test" }}
quality = {{ op = "evaluate", scores = "of_trees" }}
points = {{ op = "scorecard", scores = "of_trees" }}
columns = {{ op = "summary", table = "joined" }}
drift = {{ op = "stability", reference = "parts.train", table = "parts.test" }}
"""
HORIZONTAL = f"""
parts = {{ op = "split", table = "raw" }}
trees = {{ {TREES}, table = "parts.train", max_bin = 4 }}
stopped = {{ {TREES}, table = "parts.train", max_bin = 4, {STOPPING} }}
linear = {{ op = "glm", table = "raw" }}
errors = {{ op = "glm", table = "raw", family = "gaussian", coefficients = true }}
scores = {{ op = "predict", model = "trees", table = "parts.test" }}
"""
JOBS = {
    "two parties": ("ab", False, False),
    "three parties and a dealer": ("abc", False, True),
    "two sites": ("ab", True, False),
    "three sites": ("abc", True, False),
}


def write_job(folder, names, horizontal, dealer):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(len(names), ROWS))
    y = (x.sum(axis=0) + rng.normal(size=ROWS) > 0).astype(int)
    text = "".join(f"[parties.{name}]\n" for name in names)
    text += '[parties.d]\nrole = "dealer"\n' * dealer + "[tables.raw]\n"
    text += 'layout = "horizontal"\n' * horizontal
    for index, name in enumerate(names):
        frame = pl.DataFrame({"secret_id": np.arange(ROWS), "secret_y": y})
        if horizontal:
            kind = rng.choice(["secret_red", "secret_blue"], ROWS)
            frame = frame.with_columns(secret_x=x[0], secret_kind=kind)[index :: len(names)]
        else:
            frame = frame.with_columns(pl.Series(f"secret_{name}", x[index]))[index:]
        labelled = horizontal or not index
        (frame if labelled else frame.drop("secret_y")).write_csv(folder / f"{name}.csv")
        label = ', label = "secret_y"' * labelled
        text += f'{name} = {{ path = "{name}.csv", id = "secret_id"{label} }}\n'
    (folder / "job.toml").write_text(f"{text}[steps]{HORIZONTAL if horizontal else VERTICAL}")
    return load_job(folder / "job.toml")


@pytest.fixture(scope="module", params=JOBS)
def ran(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    job = write_job(folder, *JOBS[request.param])

    def play(links):
        with acting_as(links):
            run_party(job, links.name, folder / "out", checkpoint_every=0)
        return make_plan(job, links.name), read_log(folder / "out" / links.name / SIMULATED_LOG)

    return run_parties(dict.fromkeys(job.parties, play))


def accounts(log):
    return [line.entry.event for line in log.lines if isinstance(line.entry.event, Account)]


def test_the_jobs_hold_every_kind_of_step(tmp_path):
    job = write_job(tmp_path, *JOBS["two parties"])
    assert {step.op for step in job.steps.values()} == set(OPS)


def test_all_that_opens_is_disclosed(ran):
    undisclosed = set()
    for party, (plan, log) in ran.items():
        for account in accounts(log):
            told = plan.connecting + plan.disclosures.get(account.step, plan.connecting)
            opened = {(o.what, o.way) for o in account.opened}
            undisclosed |= {(party, account.step, *o) for o in opened - told.openings()}
    assert not undisclosed


def test_all_that_is_disclosed_opens(ran):
    unopened, possible, seen = set(), set(), set()
    for party, (plan, log) in ran.items():
        steps = {account.step: account for account in accounts(log) if account.step}
        assert list(steps) == list(plan.disclosures)
        for step, told in plan.disclosures.items():
            opened = {(o.what, o.way) for o in steps[step].opened}
            unopened |= {(party, step, *o) for o in told.openings(certain=True) - opened}
            possible |= {what for what, _ in told.openings()}
            seen |= {what for what, _ in opened}
    assert not unopened
    # What depends on the data or the role must happen somewhere in the job.
    assert not possible - seen


def test_every_sentence_says_which_openings_it_covers(ran):
    for plan, _ in ran.values():
        for told in plan.connecting, *plan.disclosures.values():
            assert [s for s in told.reveals + told.learns if not isinstance(s, Told)] == []


def test_both_ends_log_the_same_openings(ran):
    logs = [log for _, log in ran.values()]
    for log in logs:
        found = check(log, None, [other for other in logs if other is not log])
        assert [text for level, text in found if level > Level.NOTE] == []


def test_a_log_names_no_column_and_no_value(ran):
    for _, log in ran.values():
        assert b"secret_" not in log.path.read_bytes()


def test_counts_are_of_values(ran):
    plan, log = ran["a"]
    opened = {(a.step, o.what, o.way, o.peer): o.values for a in accounts(log) for o in a.opened}
    if plan.job.horizontal:
        assert opened["linear", "rows: totals", "from", "b"] == 1
        assert opened["linear", "columns: flags", "to", "b"] == 2
        return
    common = ROWS - len(plan.job.data_parties) + 1
    assert opened["even", "rows", "to", "b"] == common
    assert opened["of_linear", "linear predictors", "from", "b"] == round(0.2 * common)


def test_a_message_of_an_unknown_kind_is_an_opening():
    def play(links):
        (channel,) = links.channels.values()
        channel.exchange("masked values", np.zeros(5))
        channel.exchange("novelty", np.zeros((2, 3)))
        return channel.opened

    assert run_parties({"a": play, "b": play})["a"] == {
        ("novelty", "to"): 6,
        ("novelty", "from"): 6,
    }
