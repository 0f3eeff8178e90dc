import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pyarrow import orc
from typer.testing import CliRunner

import coterie
from coterie import Boost, CoterieError, Table
from coterie.app.cli import app
from coterie.app.inspection import describe
from coterie.app.job import load_job
from coterie.app.plan import make_plan
from coterie.app.runner import simulate
from coterie.learn.paramserv.state import Checkpoint, Epoch, State
from coterie.learn.scores import Scores
from coterie.net.identity import fingerprint, write_identity

SAMPLES = Path(__file__).parents[3] / "shared" / "formats" / "distdata"
SECRETFLOW = os.environ.get("COTERIE_SECRETFLOW_PYTHON")  # one that has secretflow-spec
ALICE = {"ids": ["id"], "features": ["age", "zip"], "labels": ["y"]}
ALICE |= {"idTypes": ["str"], "featureTypes": ["float64", "str"], "labelTypes": ["int64"]}
BOB = {"ids": ["key"], "features": ["spend"], "idTypes": ["str"], "featureTypes": ["int32"]}
ROWS = "id,age,zip,y,unlisted\n+a1,30,01,1,x\n+a2,-999,nil,0,x\n+a3,nil,7,1,x\n"
JOB = """
[parties.alice]
[parties.bob]
[tables.t]
alice = { path = "t.json" }
bob = { path = "t.json" }
[steps.scores]
op = "predict"
table = "t"
model = "MODEL"
"""


def described(folder, schemas=(ALICE, BOB), rows=3, **ref):
    refs = [
        {"uri": f"{party}.csv", "party": party, "format": "csv", "nullStrs": ["nil", "-999"]} | ref
        for party in ("alice", "bob")
    ]
    meta = {"@type": "type.googleapis.com/secretflow_spec.v1.VerticalTable", "schemas": schemas}
    document = {"type": "sf.table.vertical", "meta": meta | {"lineCount": str(rows)}}
    (folder / "alice.csv").write_text(ROWS)
    (folder / "bob.csv").write_text("key,spend\n+a1,1\n+a2,2\n+a3,3\n")
    (folder / "t.json").write_text(json.dumps(document | {"dataRefs": refs}))
    return folder / "t.json"


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output


@pytest.mark.parametrize("older", [False, True])
def test_a_slice_has_its_roles_types_and_nulls(tmp_path, older):
    path = described(tmp_path)
    if older:
        text = re.sub(
            r"(?<=[a-z])(Types|Count|Refs|Strs)", lambda m: f"_{m[0].lower()}", path.read_text()
        )
        path.write_text(text.replace("secretflow_spec", "secretflow.spec"), "utf-8-sig")
    table = Table.read(path, party="alice")
    assert (table.schema.ids, table.schema.label) == (["id"], "y")
    assert table.frame.rows() == [
        ("+a1", 30, "01", 1),
        ("+a2", None, None, 0),
        ("+a3", None, "7", 1),
    ]
    assert Table.read(path, party="bob").schema.names == ["key", "spend"]


def test_a_null_string_that_is_a_number_is_seen_in_a_long_column(tmp_path):
    path = described(tmp_path, rows=600)
    lines = [f"u{i},{-999 if i == 550 else i / 7},a,1" for i in range(600)]
    (tmp_path / "alice.csv").write_text("\n".join(["id,age,zip,y", *lines]))
    assert Table.read(path, party="alice").frame["age"].is_null().arg_true().to_list() == [550]


@pytest.mark.parametrize(
    ("settings", "names", "label"),
    [
        ({"drop": ["y", "zip"]}, ["id", "age"], None),
        ({"columns": ["unlisted"]}, ["id", "unlisted", "y"], "y"),
        ({"label": "zip"}, ["id", "age", "zip"], "zip"),
        ({"id": "(row)", "rows": 2}, ["(row)", "age", "zip", "y"], "y"),
    ],
)
def test_settings_override_the_description(tmp_path, settings, names, label):
    schema = Table.read(described(tmp_path), party="alice", **settings).schema
    assert (schema.names, schema.label) == (names, label)


def test_without_ids_in_one_slice_all_go_by_position(tmp_path):
    path = described(tmp_path, [ALICE, BOB | {"ids": [], "idTypes": []}])
    for party in "alice", "bob":
        assert Table.read(path, party=party).frame["(row)"].to_list() == ["1", "2", "3"]


def test_orc_is_read_under_a_description_or_alone(tmp_path):
    frame = pl.DataFrame({"id": ["a", "b", "c"], "age": [1.5, None, 3], "zip": [1, 2, 3], "y": 1})
    orc.write_table(frame.to_arrow(compat_level=pl.CompatLevel.oldest()), tmp_path / "psi")
    table = Table.read(described(tmp_path, uri="psi", format="orc"), party="alice")
    assert table.frame.rows() == [("a", 1.5, "1", 1), ("b", None, "2", 1), ("c", 3, "3", 1)]
    assert len(Table.read(tmp_path / "psi", id="id", rows=2)) == 2
    (tmp_path / "people").write_text("ORCID,age\na,1\n")
    assert len(Table.read(tmp_path / "people", id="ORCID")) == 1


@pytest.mark.parametrize(
    ("change", "party", "message"),
    [
        ({}, None, "several slices"),
        ({}, "alise", "Did you mean 'alice'"),
        ({"rows": 4}, "alice", "counts 4 rows, but 3"),
        ({"format": "pickle"}, "alice", "must be csv or orc"),
        ({"format": "orc"}, "alice", "ORC file is damaged"),
        ({"uri": "gone.csv"}, "alice", "no file 'gone.csv'"),
        ({"schemas": [ALICE]}, "alice", "one schema for each"),
        ({"schemas": [ALICE | {"idTypes": []}, BOB]}, "alice", "differ in number"),
        ({"schemas": [ALICE | {"idTypes": ["blob"]}, BOB]}, "alice", "unknown column type"),
        (
            {
                "schemas": [
                    ALICE | {"features": ["age", "unlisted"], "featureTypes": ["int"] * 2},
                    BOB,
                ]
            },
            "alice",
            "should hold numbers",
        ),
        (
            {"schemas": [ALICE | {"labels": ["y", "age"], "labelTypes": ["int"] * 2}, BOB]},
            "alice",
            "Choose one with `label`",
        ),
    ],
)
def test_faults_are_named(tmp_path, change, party, message):
    with pytest.raises(CoterieError, match=message):
        Table.read(described(tmp_path, **change), party=party)


@pytest.mark.parametrize(
    "uri",
    [
        "../alice.csv",
        "a/../../alice.csv",
        "..\\alice.csv",
        "OUTSIDE",
        "file://OUTSIDE",
        "C:alice.csv",
        "link.csv",
        "up/alice.csv",
        "alice.csv\0",
    ],
)
def test_a_uri_stays_in_the_data_folder(tmp_path, uri):
    described(tmp_path)
    (home := tmp_path / "home").mkdir()
    (home / "link.csv").symlink_to(tmp_path / "alice.csv")
    (home / "up").symlink_to(tmp_path)
    path = described(home, uri=uri.replace("OUTSIDE", str(tmp_path / "alice.csv")))
    with pytest.raises(CoterieError, match="not inside the data folder"):
        Table.read(path, party="alice")


def test_the_user_may_name_another_data_folder(tmp_path):
    path = described(tmp_path)
    (tmp_path / "notes").mkdir()
    path = path.rename(tmp_path / "notes" / "t.json")
    assert len(Table.read(path, party="bob", data_folder="..")) == 3


def test_a_pickled_model_is_explained(tmp_path):
    inner = json.dumps({"major_version": 0, "public_info": json.dumps({"label_col": ["y\x1b[2J"]})})
    model = tmp_path / "model.json"
    model.write_text(json.dumps({"type": "sf.model.sgb", "meta": {"public_info": inner}}))
    (tmp_path / "job.toml").write_text(JOB.replace("MODEL", "model.json"))
    for read in Boost.load, Table.read, lambda _: load_job(tmp_path / "job.toml"):
        with pytest.raises(CoterieError, match=r"pickles.*Retrain"):
            read(model)
    assert "label_col: y\\x1b[2J" in describe(model)


@pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are not beside the checkout")
def test_secretflows_own_files():
    shown = {path.stem: describe(path) for path in SAMPLES.glob("*.json")}
    assert "feature_names: a1, a2, b1, b2" in shown["model_sgb"]
    assert "auc = " in shown["report_eval"]
    for party in "alice", "bob":
        table = Table.read(SAMPLES / "vertical.json", party=party)
        assert table.frame.equals(Table.read(SAMPLES / f"individual_{party}.json").frame)
        assert len(table) == 24


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A job on a vertical table, with its results exported."""
    home = tmp_path_factory.mktemp("distdata")
    described(home, rows=60)
    alice = [f"+a{i},{'nil' if i == 5 else i},0{i % 3},{int(i > 30)}" for i in range(60)]
    (home / "alice.csv").write_text("\n".join(["id,age,zip,y", *alice]))
    (home / "bob.csv").write_text("\n".join(["key,spend", *(f"+a{i},{i % 7}" for i in range(60))]))
    model = '[steps.model]\nop = "boost"\ntable = "t"\nn_estimators = 2\n[steps.scores]'
    more = '[steps.quality]\nop = "evaluate"\nscores = "scores"\n'
    more += '[steps.parts]\nop = "split"\ntable = "t"\n'
    text = JOB.replace("MODEL", "model").replace("[steps.scores]", model) + more
    (home / "job.toml").write_text(text)
    simulate(load_job(home / "job.toml"), home / "results")
    alice, bob = home / "results" / "alice", home / "results" / "bob"
    command("export", alice / "parts/train", bob / "parts/train", home / "out/vertical.json")
    for name in "parts/test", "scores", "quality":
        command("export", alice / name, home / "out" / f"{Path(name).name}.json")
    return home


def test_exported_tables_read_back(home):
    for party, key in ("alice", "id"), ("bob", "key"):
        saved = pl.read_parquet(home / "results" / party / "parts/train/table.parquet")
        table = Table.read(home / "out/vertical.json", party=party)
        assert table.frame.equals(saved)
        assert table.schema.ids == [key]


def test_exported_predictions_and_reports_read_back(home):
    table = Table.read(home / "out/scores.json")
    written = pl.read_csv(home / "results/alice/scores/predictions.csv")
    assert table.frame["id"].to_list() == [f"+a{i}" for i in range(60)]
    assert table.frame["pred"].to_list() == written["prediction"].to_list()
    assert table.schema.label == "y"
    assert "auc = 1" in describe(home / "out/quality.json")


def test_export_from_python(tmp_path):
    truth = np.arange(20) % 3
    ids, odds = pl.DataFrame({"pred": list(map(str, range(20)))}), np.eye(3)[truth] * 0.7 + 0.1
    label = pl.Series("y", list("abc")).gather(truth)
    scores = Scores(ids, "multi:softprob", list("abc"), odds, label, truth.astype(float))
    coterie.export(scores, tmp_path / "p.json", party="alice")
    names = ["pred_", "pred", "probability_a", "probability_b", "probability_c", "y"]
    assert Table.read(tmp_path / "p.json").schema.names == names
    coterie.export(coterie.evaluate(scores), tmp_path / "r.json")
    assert "accuracy = 1" in describe(tmp_path / "r.json")


def test_export_refuses(home):
    alice, bob, new = home / "results/alice", home / "results/bob", home / "new.json"
    for result, target, message in [
        (alice / "scores", home / "out/scores.json", "exists"),
        (alice / "model", new, "holds a saved boost"),
        (bob / "scores", new, "label holder"),
        (bob / "quality", new, "label holder"),
        ({"alice": alice / "parts/train", "bob": bob / "parts/test"}, new, "same ids"),
        (Table.read(home / "out/test.json"), new, "whose rows"),
    ]:
        with pytest.raises(CoterieError, match=message):
            coterie.export(result, target)
    assert not new.exists()


@pytest.mark.skipif(not SECRETFLOW, reason="set COTERIE_SECRETFLOW_PYTHON")
def test_the_real_parser_takes_every_export(home):
    code = """
import sys
from google.protobuf.json_format import Parse
from secretflow_spec import VTable
from secretflow_spec.v1 import data_pb2, report_pb2
for path in sys.argv[1:]:
    data, report = Parse(open(path).read(), data_pb2.DistData()), report_pb2.Report()
    if data.meta.Unpack(report):
        print(data.name, report.tabs[0].name)
    else:
        table = VTable.from_distdata(data)
        print(data.name, table.line_count, *table.parties)
"""
    output = subprocess.check_output([SECRETFLOW, "-c", code, *home.glob("out/*.json")], text=True)
    expected = ["quality metrics", "scores 60 alice", "test 12 alice", "vertical 48 alice bob"]
    assert sorted(output.splitlines()) == expected


def test_a_job_takes_the_label_from_the_description(home):
    job = load_job(home / "job.toml")
    assert [make_plan(job, name).values["t"].schema.label for name in job.parties] == ["y", None]


def test_inspect_describes_results_without_rows(home):
    for path, words in {
        "job.toml": "Step model: boost",
        "t.json": "Features: age = float64, zip = str",
        "results": "Party: bob",
        "results/alice/run.json": "Status: ok",
        "results/bob/model": "Own columns: spend",
        "results/alice/model/part.safetensors": "Trees: 2",
        "results/alice/parts": "train = 48",
        "results/alice/parts/test/manifest.json": "Label: y",
        "results/alice/scores/predictions.csv": "Rows: 60",
        "results/alice/quality": "auc = 1",
    }.items():
        assert words in (output := command("inspect", home / path))
        assert "+a" not in output
    for path in "alice.csv", "out", "gone":
        with pytest.raises(CoterieError):
            describe(home / path)


def test_inspect_describes_keys_checkpoints_and_records(tmp_path):
    identity = write_identity("bank", tmp_path)
    assert fingerprint(identity.certificate) in describe(tmp_path / "bank.pem")
    assert describe(tmp_path / "bank.key").startswith("Kind: a private key")
    assert identity.key.decode().splitlines()[1] not in describe(tmp_path / "bank.key")
    Checkpoint(tmp_path / "saved", {"seed": 1}).save(State([np.zeros((2, 3))], [], [Epoch(1)]))
    assert "Epochs: 1" in describe(tmp_path / "saved")
    (tmp_path / "rows.csv").write_text("age\n1\n2\n3\n")
    command("records", "convert", tmp_path / "rows.csv", tmp_path / "rows.mindrecord")
    assert "Rows: 3" in describe(tmp_path / "rows.mindrecord")
