"""Awkward files, from a job file to the predictions and the report. Parties run as threads."""

import csv
import subprocess
import sys
from functools import partial
from html import unescape

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from parties import run_parties

from coterie import CoterieError
from coterie.app.job import load_job
from coterie.app.party import acting_as
from coterie.app.plan import make_plan
from coterie.app.runner import run_party

PARTIES = "bank", "shop"
JOIN = '[steps.joined]\nop = "psi"\ntable = "rows"\n'
# One full, unshrunk step: each leaf is then the mean label of its rows.
TRAIN = (
    JOIN
    + """
[steps.model]
op = "boost"
table = "joined"
objective = "reg:squarederror"
n_estimators = 1
max_depth = 2
learning_rate = 1
reg_lambda = 1e-6
[steps.scores]
op = "predict"
model = "model"
table = "joined"
[steps.quality]
op = "evaluate"
scores = "scores"
"""
)
CLASSIFY = TRAIN.replace("reg:squarederror", "binary:logistic")
DESCRIBE = """
[steps.overview]
op = "summary"
table = "joined"
[steps.evidence]
op = "woe"
table = "joined"
[steps.drift]
op = "stability"
reference = "joined"
table = "rows"
[steps.points]
op = "scorecard"
scores = "scores"
"""
SCORE = '[steps.scores]\nop = "predict"\nmodel = "../out/{party}/model"\ntable = "rows"\n'
ROWS = np.arange(200)
HIGH = ROWS >= 120
STEP = 10.0 * HIGH


class Job:
    """A job on the two parties' files; `bank` and `shop` are columns, or a file's bytes."""

    def __init__(self, folder, bank, shop, steps=TRAIN, id='"id"', **settings):
        self.folder, self.path = folder, folder / "job.toml"
        folder.mkdir(exist_ok=True)
        lines = ["[parties.bank]", "[parties.shop]", "[tables.rows]"]
        for party, content in zip(PARTIES, (bank, shop), strict=True):
            keys = [f'path = "{party}.csv"', f"id = {id}", settings.get(f"{party}_keys")]
            if isinstance(content, dict):
                keys.append('label = "y"' if "y" in content else None)
                content = as_csv(content)
            (folder / f"{party}.csv").write_bytes(content)
            lines.append(f"{party} = {{ {', '.join(filter(None, keys))} }}")
        self.path.write_text("\n".join([*lines, steps]), encoding="utf-8")

    def check(self, party):
        return make_plan(load_job(self.path), party)

    def run(self):
        def play(party, links):
            with acting_as(links):
                return run_party(load_job(self.path), party, self.folder / "out")

        self.steps = run_parties({party: partial(play, party) for party in PARTIES})["bank"].steps
        return self

    def command(self, *words):
        arguments = [sys.executable, "-m", "coterie", *words]
        done = subprocess.run(arguments, cwd=self.folder, capture_output=True, encoding="utf-8")
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def joined(self, party):
        return pl.read_parquet(self.folder / "out" / party / "joined" / "table.parquet")

    def exported(self):
        with (self.folder / "out/bank/scores/predictions.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def predictions(self):
        rows = sorted(self.exported(), key=lambda row: int(row["id"]))
        return np.array([float(row["prediction"]) for row in rows])

    def report(self, party):
        return (self.folder / "out" / party / "report.html").read_text(encoding="utf-8")


def as_csv(columns):
    ids = {"id": range(len(next(iter(columns.values()), ROWS)))}
    return pl.DataFrame(ids | columns).write_csv().encode()


def cells(values, at):
    """`values` as text, with other text `at` some rows."""
    return [at.get(row, str(value)) for row, value in enumerate(values)]


def assert_predicts(job, expected):
    assert_allclose(job.predictions(), expected, atol=1e-3)


@pytest.fixture
def job(tmp_path):
    return partial(Job, tmp_path)


def test_ids_match_as_written_and_come_back_as_written(job):
    common = ["007", "123456789012345678", "NA", "null", "1e5", "Юля", "東京", "محمد", "José"]
    ours = [*common, "7", "123456789012345679", "100000"]
    theirs = ["07", "123456789012345677", *common[:-1], "Jose\u0301"][::-1]
    done = job({"id": ours, "y": range(12)}, {"id": theirs, "x": range(11)}).run()
    assert {row["id"]: row["y"] for row in done.exported()} == {
        id: str(place) for place, id in enumerate(common)
    }
    assert dict(done.joined("shop").rows()) == {id: 8 - place for place, id in enumerate(common)}


def test_a_composite_key_joins_on_every_part(job):
    bank = {"id": ["1", "11", "1"], "born": ["11", "1", "12"], "y": [1, 2, 3]}
    shop = {"born": ["1", "12", "13"], "id": ["11", "1", "1"], "x": [20, 30, 40]}
    done = job(bank, shop, JOIN, id='["id", "born"]').run()
    assert done.joined("bank").rows() == [("1", "12", 3), ("11", "1", 2)]
    assert done.joined("shop").rows() == [("1", "12", 30), ("11", "1", 20)]


def test_repeated_ids_are_treated_as_the_job_says(job):
    bank, shop = {"id": [1, 2, 2, 3], "y": [0, 5, 6, 7]}, {"id": [2, 3, 2, 1], "x": [1, 2, 4, 8]}
    summed = 'duplicates = "first", combine = { x = "sum" }'
    done = job(bank, shop, JOIN, bank_keys='duplicates = "drop"', shop_keys=summed).run()
    assert done.joined("shop").rows() == [("1", 8), ("3", 2)]
    done = job(bank, shop, JOIN, bank_keys='duplicates = "last"', shop_keys=summed).run()
    assert done.joined("bank").rows() == [("1", 0), ("2", 6), ("3", 7)]
    assert done.joined("shop").rows() == [("1", 8), ("2", 5), ("3", 2)]


def test_files_from_a_spreadsheet_train_and_score_from_the_command_line(job):
    bank = '\ufeff"id";"Größe";"y"\r\n' + "".join(f"{i};1;{STEP[i] / 4}\r\n" for i in ROWS)
    shop = '"id";"Büro"\r\n' + "".join(f"{i};{i / 8}\r\n" for i in ROWS)
    files = bank.replace(".", ",").encode(), shop.replace(".", ",").encode("cp1252")
    refused = job(*files, bank_keys='label = "y"').command("check", "job.toml", "--as", "shop")
    assert refused.returncode == 1
    assert 'encoding = "cp1252"' in refused.stderr

    steps = TRAIN.replace("max_depth", "max_bin = 200\nmax_depth")
    named = job(*files, steps, bank_keys='label = "y"', shop_keys='encoding = "cp1252"')
    assert named.command("simulate", "job.toml", "--out", "out").returncode == 0
    assert_predicts(named, STEP / 4)
    assert named.joined("shop")["Büro"].sum() == ROWS.sum() / 8
    assert "Büro" in named.report("shop")


@pytest.mark.parametrize("late", [2803676068, 0.5])
def test_a_late_value_among_small_integers_survives_the_join(job, late):
    shop = {"x": cells(np.arange(20_000) % 3, at={19_999: str(late)})}
    done = job({"id": [4, 19_999], "y": [0, 1]}, shop, JOIN).run()
    assert dict(done.joined("shop").rows()) == {"4": 1, "19999": late}


@pytest.mark.parametrize("holder", PARTIES)
@pytest.mark.parametrize(
    "column",
    [
        pytest.param(np.where(HIGH, np.resize(["", "?", "N/A"], 200), ROWS.astype(str)), id="gaps"),
        pytest.param(np.where(HIGH, ROWS, 0), id="60% on one value"),
        pytest.param(np.where(HIGH, np.inf, np.where(ROWS % 2, ROWS, -np.inf)), id="infinities"),
        pytest.param(1e9 + 0.01 * HIGH, id="a cent in a billion"),
        pytest.param(1e-6 + 1e-12 * HIGH, id="tiny ratios"),
    ],
)
def test_an_awkward_column_is_learned_among_useless_ones(job, holder, column):
    useless = {
        "empty": [None] * 200,
        "constant": [3] * 200,
        "note": [f"call {i}" for i in ROWS],
        "amount": 1e9 + ROWS % 2,
        "ratio": 1e-6 * (ROWS % 5),
    }
    files = {"bank": {**useless, "y": STEP}, "shop": dict(useless)}
    files[holder]["x"] = column
    done = job(**files).run()
    assert_predicts(done, STEP)
    assert done.joined(holder)["x"].dtype == pl.Float64


@pytest.mark.parametrize(
    "shop",
    [
        pytest.param({}, id="no features"),
        pytest.param({"x": [None] * 200}, id="all missing"),
        pytest.param({"x": [1] * 200 + [2] * 50}, id="constant after the join"),
        pytest.param({"x": [f"call {i}" for i in ROWS]}, id="a different text in every row"),
    ],
)
def test_a_partner_with_nothing_to_add_changes_nothing(job, shop):
    assert_predicts(job({"x": 1 * HIGH, "y": STEP}, shop).run(), STEP)
    assert_predicts(job({"y": STEP}, shop).run(), np.full(200, STEP.mean()))


def test_awkward_columns_can_be_described_binned_and_scaled(job):
    columns = {
        "empty": [None] * 200,
        "constant": [3] * 200,
        "note": [f"call {i}" for i in ROWS],
        "endless": np.where(HIGH, np.inf, -np.inf),
        "cent": 1e9 + 0.01 * HIGH,
        "ratio": 1e-6 * HIGH,
    }
    clean = '[steps.clean]\nop = "prepare"\ntable = "joined"\n'
    clean += 'rules = [{ rule = "fill" }, { rule = "scale" }, { rule = "one_hot" }]\n'
    done = job({**columns, "y": 1 * HIGH}, columns, CLASSIFY + DESCRIBE + clean).run()
    separating = np.log(80 / 0.5) + np.log(120 / 0.5)  # an empty side of a bin counts as half a row
    expected = dict(zip(columns, [0] * 3 + [separating] * 3, strict=True))
    for party in PARTIES:
        out = done.folder / "out" / party
        found = dict(pl.read_csv(out / "evidence/iv.csv")["column", "iv"].rows())
        assert {name: found[name] for name in columns} == pytest.approx(expected, abs=1e-4)
        scaled = pl.read_parquet(out / "clean/table.parquet").sort(pl.col("id").cast(int))
        for name in "cent", "ratio":
            assert_allclose(scaled[name], (HIGH - HIGH.mean()) / HIGH.std(), atol=1e-3)


def test_the_same_column_name_at_both_parties_is_two_columns(job):
    label = STEP + ROWS % 2
    assert_predicts(job({"x": 1 * HIGH, "y": label}, {"x": ROWS % 2}).run(), label)


def test_ten_rows(job):
    label = np.arange(10) // 5
    assert_predicts(job({"y": 3.0 * label}, {"x": range(10)}).run(), 3.0 * label)
    # Five rows weigh 5/4 in a logistic loss, enough for a leaf; its step is -G/H = ±2.
    done = job({"y": label}, {"x": range(10)}, CLASSIFY).run()
    assert_predicts(done, 1 / (1 + np.exp(2 - 4 * label)))
    assert done.steps["quality"].metrics["auc"] == 1


@pytest.mark.parametrize(
    ("bank", "settings", "message"),
    [
        ({"born": ["1", ""], "y": [0, 1]}, {"id": '["id", "born"]'}, "'born' is blank .* row 2"),
        ({"id": [1, 2, 1, 1], "y": [0, 1, 0, 1]}, {}, "repeated in 2 of 4 rows.*duplicates ="),
        ({"x": cells(ROWS, at={150: "lots"}), "y": STEP}, {}, r"'lots' at row 151 \(line 152\)"),
        ({"y": [0, None, 1]}, {}, "'y' is missing in 1 of 3 rows, first at row 2"),
        ({"y": [1, 1, 1]}, {"steps": CLASSIFY}, "'y' has the same value in all"),
        ({"y": [0, 1, 2]}, {"steps": CLASSIFY}, "steps.model.*'y'"),
        ({"y": [0.0, np.inf]}, {}, "infinite .* row 2"),
        ({"y": [0, 1]}, {"steps": CLASSIFY, "bank_keys": 'positive = "bad"'}, "not a value"),
        ({"w": [1, -1], "y": [0, 1]}, {"bank_keys": 'weight = "w"'}, "negative .* row 2"),
        ({"t": [1, None], "y": [0, 1]}, {"bank_keys": 'offset = "t"'}, "missing .* row 2"),
        ({"y": [0, 1]}, {"bank_keys": 'drop = ["nme"]'}, "no column 'nme'"),
    ],
)
def test_check_finds_a_local_problem_without_the_partner(job, bank, settings, message):
    alone = job(bank, b"", **settings)
    with pytest.raises(CoterieError, match=message):
        alone.check("bank")


def test_a_single_class_after_the_join_is_explained(job):
    with pytest.raises(CoterieError, match="'y' has the same value in all"):
        job({"y": 1 * HIGH}, {"x": range(100)}, CLASSIFY).run()


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """A later job, beside a saved model of 10 * (a is 1) + (kids is "3+")."""
    folder, kids = tmp_path_factory.mktemp("model"), np.resize(["0", "1", "02", "3+"], 200)
    bank = {"a": 1 * HIGH, "b": ROWS % 3, "y": STEP + (kids == "3+")}
    Job(folder, bank, {"kids": kids, "c": ROWS % 5}).run()
    return partial(Job, folder / "later", steps=SCORE)


def test_columns_may_be_reordered_or_added_at_scoring_time(later):
    bank = {"new": ["p", "q", "r"], "B": [0, 0, 0], "a": [1, 0, 0]}
    shop = {"c": [1, 1, 1], "extra": [9, 8, 7], "kids": ["02", "3+", "0"]}
    assert_predicts(later(bank, shop).run(), [10, 1, 0])


def test_a_category_that_now_looks_like_numbers_is_still_a_category(later):
    bank = {"a": [0] * 200, "b": [0] * 200}
    assert_predicts(later(bank, {"kids": ["02"] * 200, "c": ROWS}).run(), np.zeros(200))
    shop = {"kids": cells(ROWS % 2, at={7: "3+"}), "c": ROWS}
    assert_predicts(later(bank, shop).run(), ROWS == 7)


@pytest.mark.parametrize(
    ("bank", "message"),
    [({"a": [1]}, "no column 'b'"), ({"a": ["yes", "no"], "b": [0, 0]}, "'a'.*'yes' at row 1")],
)
def test_check_finds_a_column_that_is_missing_or_unreadable_at_scoring_time(later, bank, message):
    with pytest.raises(CoterieError, match=message):
        later(bank, b"").check("bank")


def test_rows_without_a_label_are_scored_but_not_measured(later):
    bank, shop = {"a": [1, 0, 0], "b": [0] * 3, "y": [8, None, 2]}, {"kids": [0] * 3, "c": [0] * 3}
    done = later(bank, shop, steps=SCORE + TRAIN[TRAIN.index("[steps.quality]") :]).run()
    assert_predicts(done, [10, 0, 0])
    assert done.steps["quality"].metrics["rmse"] == pytest.approx(2, abs=1e-3)


def test_markup_and_formulas_stay_text(job):
    script, formula = "<script>alert(1)</script>", "=SUM(A1)"
    ids = [formula, script, *map(str, ROWS[2:])]
    bank = {formula: ids, script: 1 * HIGH, "y": np.where(HIGH, script, "=1+1")}
    shop = {formula: ids, script: np.where(HIGH, script, formula)}
    bank["=A1"], keys = np.where(ROWS % 2, script, formula), 'drop = ["id"]'
    steps = CLASSIFY.replace('model = "model"', 'model = "model"\ncontributions = true') + DESCRIBE
    done = job(bank, shop, steps, f'"{formula}"', bank_keys=keys, shop_keys=keys).run()
    assert "<script" not in done.report("bank") + done.report("shop")
    assert script in unescape(done.report("bank"))
    assert "'" + formula in (done.folder / "out/shop/overview/categories.csv").read_text()
    for path in (done.folder / "out").rglob("*.csv"):
        rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
        assert not any(cell.startswith("=") for row in rows for cell in row), path
    labels = {row["'" + formula]: row["y"] for row in done.exported()}
    assert (labels["'" + formula], labels[script], labels["199"]) == ("'=1+1", "'=1+1", script)
