"""The scoring API against offline scores, with each party in a thread."""

import signal
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from parties import run_parties
from pydantic import ValidationError

import coterie
from coterie.app.job import Source, load_job
from coterie.app.party import acting_as
from coterie.app.serving import desk as desks
from coterie.app.serving import disclosure, protocol
from coterie.app.serving.caps import Caps, Ledger, Verdict
from coterie.app.serving.desk import Desk, Query, Unavailable
from coterie.app.serving.gate import read_token
from coterie.app.serving.holdings import Holdings, find_model
from coterie.app.serving.http import Rows, make_api
from coterie.app.serving.server import Server
from coterie.app.serving.stopping import stopping_between_batches
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.net.links import Links

ROWS = 300
IDS = [f"{row:03}" for row in range(ROWS)]
ROOMY = Caps(1000, 100_000)
TREES = {"n_estimators": 3, "max_depth": 2, "max_bin": 8}
RULES = [
    {"rule": "derive", "name": "load", "sql": "debt / NULLIF(income, 0)"},
    {"rule": "fill"},
    {"rule": "one_hot", "columns": ["region"]},
    {"rule": "drop", "columns": ["unused"]},
]


def frames():
    rng = np.random.default_rng(0)
    debt, income, spend, calls, noise = rng.normal(size=(5, ROWS))
    risk = debt + spend - calls + noise / 2
    keys = {"id": IDS, "branch": ["a", "b"] * (ROWS // 2)}
    bank = {
        "debt": pl.Series(np.where(noise > 1.5, np.nan, debt), nan_to_null=True),
        "income": np.exp(income / 4),
        "region": rng.choice(["01", "1", "Zürich"], ROWS),
        "unused": noise,
        "years": rng.uniform(0.5, 2, ROWS),
        "default": (risk > 0).astype(int),
        "grade": np.array(list("abcdefghi"))[np.digitize(risk, np.linspace(-2, 2, 8))],
        "claims": rng.poisson(np.exp(risk / 3)),
    }
    own = {"bank": bank, "shop": {"spend": spend}, "telco": {"calls": calls}}
    return {name: pl.DataFrame(keys | columns) for name, columns in own.items()}


FRAMES = frames()
FEATURES = ["debt", "income", "region", "unused"]


@dataclass
class Trained:
    tables: dict
    models: dict
    offline: np.ndarray
    dealer: bool

    def holdings(self, name):
        # Partners hold their rows in another order, and the shop lacks the first.
        rows = np.arange(ROWS) if name == "bank" else np.arange(name == "shop", ROWS)[::-1]
        table = self.tables[name].take(rows)
        return Holdings.of(self.models[name], Source(path="", id="id"), table)


def train(make, parties=2, dealer=False, id="id", **roles):
    tables = {name: coterie.Table(FRAMES[name], id=id, columns=FRAMES[name].columns[2:])
              for name in list(FRAMES)[1:parties]}  # fmt: skip
    tables["bank"] = coterie.Table(FRAMES["bank"], id=id, columns=FEATURES, text="region", **roles)

    def play(links):
        with acting_as(links):
            raw = tables[links.name]
            model = make().fit(coterie.prepare(raw, RULES)[0] if links.name == "bank" else raw)
            return model, model.scores(raw)

    done = run_parties(dict.fromkeys(tables, play), dealer=dealer)
    models = {name: model for name, (model, _) in done.items()}
    return Trained(tables, models, done["bank"][1].prediction, dealer)


class Stop(Exception):
    pass


@contextmanager
def serving(trained, folder, caps=ROOMY, token=None):
    desk, stopping = Desk(trained.holdings("bank"), 60), threading.Event()
    next_batch = desk._next_batch

    def next_or_stop():
        if stopping.is_set():
            raise Stop
        return next_batch()

    def play(links):
        if links.name == "bank":
            desk.work(links, protocol.begin(links, desk.holdings))
        holdings = trained.holdings(links.name)
        session = protocol.begin(links, holdings)
        with closing(Ledger(folder / links.name, caps)) as ledger:
            while True:
                protocol.answer(links, holdings, session, ledger)

    def run():
        with suppress(Stop):
            run_parties(dict.fromkeys(trained.models, play), dealer=trained.dealer)

    desk._next_batch = next_or_stop
    thread = threading.Thread(target=run)
    thread.start()
    try:
        while thread.is_alive() and not desk.ready:
            time.sleep(0.01)
        with TestClient(make_api(desk, token), "http://localhost") as client:
            client.desk = desk
            yield client
    finally:
        stopping.set()
        thread.join()


@pytest.fixture(scope="module")
def sealed():
    return train(lambda: coterie.Boost(**TREES), label="default")


@pytest.fixture(scope="module")
def client(sealed, tmp_path_factory):
    with serving(sealed, tmp_path_factory.mktemp("counts")) as client:
        yield client


def features(row, *more):
    return FRAMES["bank"].select(*FEATURES, *more).row(row, named=True)


KINDS = {
    "sealed, many classes, three parties, two id columns": (
        lambda: coterie.Boost(**TREES),
        {"parties": 3, "label": "grade", "id": ["id", "branch"]},
    ),
    "shared": (lambda: coterie.Boost(shared=True, **TREES), {"label": "default"}),
    "shared, dealer": (
        lambda: coterie.Boost(shared=True, **TREES),
        {"parties": 3, "dealer": True, "label": "default"},
    ),
    "glm": (
        lambda: coterie.Glm(family="poisson", alpha=0.01),
        {"label": "claims", "exposure": "years"},
    ),
    "glm, dealer": (
        lambda: coterie.Glm(alpha=0.01),
        {"parties": 3, "dealer": True, "label": "default"},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_scores_are_the_same_singly_in_a_batch_and_offline(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("coterie.learn.glm.scoring._MATRICES", 3)
    make, settings = KINDS[kind]
    trained = train(make, **settings)
    ids = FRAMES["bank"].select(trained.tables["bank"].schema.ids).rows()
    more = ["years"] * ("exposure" in settings)
    by_id = [{"id": key} for key in ids]
    raw = [{"id": key, "features": features(row, *more)} for row, key in enumerate(ids)]
    mixed = [(by_id, raw)[row % 2][row] for row in range(ROWS)]
    with serving(trained, tmp_path) as client:
        for rows in by_id, raw, mixed:
            lacked, *batch = client.post("/scores", json={"rows": rows}).json()["results"]
            singly = [client.post("/score", json=row).json() for row in rows[1:6]]
            assert (lacked["status"], lacked["parties"]) == ("unknown_id", ["shop"])
            assert "prediction" not in lacked
            for answers in batch, singly:
                got = [
                    list(a.get("probabilities", {}).values()) or a["prediction"] for a in answers
                ]
                expected = trained.offline[1 : 1 + len(got)]
                np.testing.assert_allclose(got, expected, rtol=1e-4 * kind.startswith("glm"))


@pytest.mark.parametrize("make", [lambda: coterie.Boost(**TREES), lambda: coterie.Glm(alpha=0.01)])
def test_a_horizontal_model_is_served_alone(make, tmp_path):
    roles = {"id": "id", "label": "default", "columns": ["income", "unused"]}
    sites = {
        name: coterie.Table(FRAMES["bank"][start::3], layout="horizontal", **roles)
        for start, name in enumerate(FRAMES)
    }

    def play(links):
        with acting_as(links):
            return make().fit(sites[links.name])

    model = run_parties(dict.fromkeys(sites, play))["bank"]
    whole = coterie.Table(FRAMES["bank"], layout="horizontal", **roles)
    offline = model.scores(whole).prediction
    with serving(Trained({"bank": whole}, {"bank": model}, offline, False), tmp_path) as client:
        for row in range(10):
            own = FRAMES["bank"].select("income", "unused").row(row, named=True)
            for body in {"id": IDS[row]}, {"features": own}:
                assert client.post("/score", json=body).json()["prediction"] == offline[row]


def test_ids_are_text(client):
    assert client.post("/score", json={"id": "007"}).status_code == 200
    assert client.post("/score", json={"id": " 007\u00a0"}).status_code == 200
    for body, lacking in (
        ({"id": "7"}, "bank"),
        ({"id": "7", "features": features(7)}, "shop"),
        ({"id": "000"}, "shop"),
    ):
        answer = client.post("/score", json=body)
        assert (answer.status_code, answer.json()["parties"]) == (404, [lacking])


def test_features_are_read_as_a_file_is(client, sealed):
    row = FRAMES["bank"]["region"][1:].to_list().index("Zürich") + 1
    own = features(row)
    written = {"Debt ": f" {own['debt']}", "income": f"${own['income']}", "region": "Zu\u0308rich "}
    answer = client.post("/score", json={"id": IDS[row], "features": written})
    assert answer.json()["prediction"] == sealed.offline[row]
    kinds = {"debt": "number", "income": "number", "region": "text"}
    assert client.get("/model").json()["features"] == kinds


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ({}, "`id` is missing"),
        ({"id": 7}, "id: Input should be a valid string"),
        ({"id": " "}, "blank"),
        ({"id": ["007", "a"]}, "one text for each"),
        ({"id": "x" * 257}, "at most 256"),
        ({"id": "007", "feature": {}}, "feature: Extra"),
        ({"id": "007", "features": {}}, "Missing features: debt, income, region"),
        ({"id": "007", "features": features(7) | {"incom": 1}}, "Did you mean 'income'"),
        ({"id": "007", "features": features(7) | {"INCOME": 1}}, "twice"),
        ({"id": "007", "features": features(7) | {"income": "lots"}}, "should hold numbers"),
        ({"id": "007", "features": features(7) | {"income": "1,234"}}, "two ways"),
        ({"id": "007", "features": features(7) | {"income": "03/04/2020"}}, "two ways"),
        ({"id": "007", "features": features(7) | {"income": [1]}}, "features.income"),
        ({"id": "007", "features": features(7) | {"income": 10**400}}, "features.income"),
        ({"id": "007", "features": features(7) | {"region": 1}}, "as a string"),
    ],
)
def test_a_bad_request_is_explained(client, body, problem):
    answer = client.post("/score", json=body)
    assert answer.status_code == 422
    assert problem in answer.json()["detail"]


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"{",
        b"\xff",
        b"[" * 100_000,
        rb'{"id": "\ud800"}',
        rb'{"id": "007", "features": {"\ud800": 1}}',
        rb'{"id": "007", "features": {"debt": 1, "income": 1, "region": "\ud800"}}',
        b'{"id": "007", "features": {"debt": NaN, "income": 1, "region": "1"}}',
    ],
    ids=range(8),
)
def test_a_malformed_body_is_refused(client, text):
    answer = client.post("/score", content=text, headers={"content-type": "application/json"})
    assert answer.status_code in (400, 422)
    assert client.get("/health").status_code == 200


def test_a_bad_request_fails_no_other_in_its_batch(client, sealed):
    queries = [Query((IDS[row],), features(row)) for row in (1, 2, 3)]
    queries[1].features["income"] = "lots"
    with client.desk._changed:  # so that all three wait together
        done = [client.desk.submit([query]) for query in queries]
    assert [type(future.exception()) for future in done] == [type(None), CoterieError, type(None)]
    assert [query.prediction for query in queries[::2]] == sealed.offline[[1, 3]].tolist()


def test_no_row_settles_how_anothers_date_is_read(client):
    dates = "03/04/2020", "25/04/2020"
    rows = [{"id": "007", "features": features(7) | {"debt": date}} for date in dates]
    answer = client.post("/scores", json={"rows": rows})
    assert (answer.status_code, "two ways" in answer.text) == (422, True)
    assert client.post("/score", json=rows[1]).status_code == 200


def test_the_order_of_ids_does_not_show_which_came_with_features(sealed):
    queries = [Query((IDS[row],), features(row) if row % 3 else None) for row in range(1, 8)]
    holdings = sealed.holdings("bank")
    asked, inputs = Desk(holdings, 60)._inputs("bank", [Query(("nobody",), None), *queries])
    assert asked == queries
    np.testing.assert_array_equal(inputs.values, holdings.inputs.values[:, 1:8])


def test_several_partners_are_told_what_they_learn_of_each_other(sealed):
    three = train(lambda: coterie.Boost(**TREES), parties=3, label="default")
    for trained in sealed, three:
        for model in trained.models.values():
            follows = " ".join(disclosure.serving(model, ROOMY).follows)
            assert ("other partners also hold" in follows) == (trained is three)


def test_a_listening_dealer_is_disclosed(tmp_path, capsys):
    text = '[parties.a]\n[parties.b]\n[parties.c]\nrole = "dealer"\naddress = "127.0.0.1:1"\n'
    text += '[tables.t]\na = { path = "a", id = "id" }\n[steps.m]\nop = "glm"\ntable = "t"\n'
    (path := tmp_path / "job.toml").write_text(text)
    server = Server(load_job(path), "a", tmp_path, None, None, None, None, ROOMY, "", None, 1)
    server._show(Disclosure())
    shown = " ".join(capsys.readouterr().out.split())
    assert "Connecting" in shown
    assert "their total length" in shown


def test_a_body_full_of_mistakes_is_not_described_in_full(client):
    many = dict.fromkeys(map(str, range(10_001)), ())
    for row in many, {"features": many}, {"id": [1] * 10_001}:
        assert "at most 10,000" in client.post("/score", json=row).json()["detail"]
        with pytest.raises(ValidationError) as caught:
            Rows.model_validate({"rows": [row] * 3})
        assert caught.value.error_count() == 1


def test_limits(client, monkeypatch):
    assert client.post("/scores", json={"rows": [{"id": "001"}] * 1001}).status_code == 422
    assert client.post("/score", json={"id": "x" * 2**20}).status_code == 413
    monkeypatch.setattr(desks, "MAX_WAITING", 2)
    answer = client.post("/scores", json={"rows": [{"id": "001"}] * 3})
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")


def test_metrics_and_description(client):
    client.post("/score", json={"id": "secret-id", "features": features(1)})
    text = client.get("/metrics").text
    assert 'coterie_rows_total{status="unknown_id"}' in text
    assert "coterie_ready 1.0" in text
    assert "secret-id" not in text
    assert {"/score", "/scores", "/health"} <= client.get("/openapi.json").json()["paths"].keys()


def test_without_partners_nothing_is_ready(sealed):
    desk = Desk(sealed.holdings("bank"), 60)
    client = TestClient(make_api(desk, None), "http://localhost")
    assert client.get("/health").status_code == 503
    assert client.post("/score", json={"id": "007"}).status_code == 503
    with pytest.raises(Unavailable):
        desk.submit([Query(("007",), None)])


def test_access(sealed, tmp_path, monkeypatch):
    monkeypatch.delenv("COTERIE_TOKEN", raising=False)
    assert read_token(None, "::1") is None
    with pytest.raises(CoterieError, match="needs a token"):
        read_token(None, "0.0.0.0")
    (tmp_path / "token").write_text("\n")
    with pytest.raises(CoterieError, match="at least 16"):
        read_token(tmp_path / "token", "127.0.0.1")
    monkeypatch.setenv("COTERIE_TOKEN", "s" * 20)

    desk = Desk(sealed.holdings("bank"), 60)
    guarded = TestClient(make_api(desk, read_token(None, "0.0.0.0")))
    for shown, code in ("", 401), ("Bearer " + "s" * 19, 401), ("Bearer " + "s" * 20, 200):
        assert guarded.get("/metrics", headers={"authorization": shown}).status_code == code
    assert guarded.get("/health").json() == {"ready": False}
    local = TestClient(make_api(desk, None), "http://localhost")
    assert local.get("/model", headers={"host": "[::1]:8400"}).status_code == 200
    for headers in {"host": "example.com"}, {"origin": "https://example.com"}:
        assert local.get("/model", headers=headers).status_code == 403


def test_caps_are_explicit_and_outlast_a_restart(sealed, tmp_path):
    def ask(*ids):
        rows = [{"id": key, "features": features(1)} for key in ids]
        return [a["status"] for a in client.post("/scores", json={"rows": rows}).json()["results"]]

    with serving(sealed, tmp_path, Caps(per_id=2, total=6)) as client:
        assert ask("001", "001", "001", "nobody") == ["ok", "ok", "capped", "unknown_id"]
    with serving(sealed, tmp_path, Caps(per_id=2, total=6)) as client:
        assert client.post("/score", json={"id": "001"}).status_code == 429
        assert ask("002", "003", "nobody") == ["ok", "capped", "capped"]


def test_counts_start_again_only_on_a_later_day(tmp_path):
    now, key = [10 * 86_400], ("a-private-id",)
    with closing(Ledger(tmp_path / "counts", Caps(1, 100), lambda: now[0])) as ledger:
        for shift, verdict in (0, "FOUND"), (-86_400, "ID_CAPPED"), (2 * 86_400, "FOUND"):
            now[0] += shift
            assert ledger.admit([key], {key}) == [Verdict[verdict]]
    assert b"private" not in (tmp_path / "counts").read_bytes()
    (tmp_path / "counts").write_bytes(b"damaged" * 100)
    with pytest.raises(CoterieError, match="Cannot count"):
        Ledger(tmp_path / "counts", ROOMY)


def test_the_disclosure_covers_what_opens(sealed, tmp_path):
    query = Query(("007",), None)

    def play(links: Links):
        holdings = sealed.holdings(links.name)
        session = protocol.begin(links, holdings)
        if links.name == "bank":
            Desk(holdings, 60)._score(links, session, [desks._Request([query])])
        else:
            with closing(Ledger(tmp_path / "counts", ROOMY)) as ledger:
                protocol.answer(links, holdings, session, ledger)
        return {opening for channel in links.every_channel for opening in channel.opened}

    for name, opened in run_parties(dict.fromkeys(sealed.models, play)).items():
        told = disclosure.serving(sealed.models[name], ROOMY)
        assert told.openings(certain=True) <= opened <= told.openings()
        assert ("ids", "to" if name == "bank" else "from") in opened


def test_a_stop_waits_for_the_end_of_the_batch():
    reached = []
    with pytest.raises(KeyboardInterrupt), stopping_between_batches() as stop_if_asked:
        stop_if_asked()
        signal.raise_signal(signal.SIGTERM)
        reached.append("the batch's end")
        stop_if_asked()
        reached.append("the next batch")
    assert reached == ["the batch's end"]


def test_the_model_is_found_if_there_is_only_one(tmp_path):
    text = '[parties.a]\n[parties.b]\n[tables.t]\na = { path = "a", id = "id" }\n'
    step = '[steps.{}]\nop = "glm"\ntable = "t"\n'.format
    (path := tmp_path / "job.toml").write_text(text + step("one"))
    with pytest.raises(CoterieError, match="Run the job first"):
        find_model(load_job(path), "a", tmp_path, None)
    (tmp_path / "a/one").mkdir(parents=True)
    assert find_model(load_job(path), "a", tmp_path, None) == tmp_path / "a/one"
    path.write_text(text + step("one") + step("two"))
    with pytest.raises(CoterieError, match=r"--model\. Choices: one, two"):
        find_model(load_job(path), "a", tmp_path, None)
    for wanted in "one", str(tmp_path / "a/one"):
        assert find_model(load_job(path), "a", tmp_path, wanted) == tmp_path / "a/one"
