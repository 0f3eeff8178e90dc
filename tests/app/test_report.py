import csv
import json
import re
from html.parser import HTMLParser

import polars as pl
import pytest
from scored import binary_scores, count_scores, multiclass_scores, scores_of

from coterie import CoterieError, Table
from coterie.app.demo import write_demo
from coterie.app.job import load_job
from coterie.app.plan import Plan
from coterie.app.record import RunRecord, StepRecord
from coterie.app.report.figures import Bar, Bars, Curves, Grid
from coterie.app.report.page import render
from coterie.app.steps.evaluate import Evaluate
from coterie.app.steps.scorecard import Scorecard
from coterie.app.steps.statistics import Stability, Summary
from coterie.errors import PeerError

AWKWARD = ["<script>alert(1)</script>", "$x$ and $\\frac$", "年收入", "الدخل"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    write_demo(folder := tmp_path_factory.mktemp("report"))
    plan = Plan(load_job(folder / "job.toml"), "bank")

    def report(*figures, error=None):
        step = StepRecord(
            op="boost", seconds=75, bytes_sent=2_500_000, rows=4000, metrics={"auc": 0.8}, notes=()
        )
        run = RunRecord(
            party="bank", parties=["bank", "shop"], job_digest="", steps={"model": step}
        )
        if error:
            run.fail(error, "scores")
        return render(plan, run, {"model": figures})

    return report


def test_numbers_are_written_for_people(report):
    assert {"4,000", "1 min 15 s", "2.5 MB", "0.8000"} <= set(Page(report()).texts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AWKWARD)
def test_names_stay_text_and_nothing_is_loaded(report, name):
    curves = Curves("", "", dict.fromkeys([name, "other"], ([1, 2], [2, 1])), "x", name)
    html = report(Bars("", "", [Bar(name, 1)]), curves, Grid(name, "", [name], [[name]]))
    page = Page(html)
    assert page.texts.count(name) == 6
    assert "script" not in page.tags
    assert not re.search(r"https?:|src=|@import", html)


def test_a_weak_partner_is_still_shown_among_many_columns(report):
    bars = [*(Bar(f"column {i}", 1) for i in range(20)), Bar("shop", 0, partner=True)]
    shown, folded = report(Bars("", "", bars, as_shares=True)).split("<details>")
    assert {"shop", "5.0%", "0.0%"} <= set(Page(shown).texts)
    assert "8 more" in folded


def test_a_model_without_splits_is_drawn(report):
    assert "0.0%" in Page(report(Bars("", "", [Bar("age", 0)], as_shares=True))).texts


def test_a_failure_says_where_and_who(report):
    texts = Page(report(error=PeerError("shop", "failed."))).texts
    assert {"The run stopped in step scores.", "shop failed.", "not run"} <= set(texts)


def test_a_grid_writes_its_numbers_for_people(report):
    rows = [[3.0, 0.25, None], [4000.0, 0.001, float("inf")]]
    texts = Page(report(Grid("", "", ["a", "b", "c"], rows, shares=["b"]))).texts
    assert {"3", "25.0%", "0.10%", "–", "∞"} <= set(texts)


def test_a_long_grid_is_folded_and_then_cut(report):
    html = report(Grid("", "", ["name"], [[f"row {row}"] for row in range(2000)]))
    texts = Page(html).texts
    assert {"row 499", "488 more", "Cut to the first 500 of 2,000 rows."} <= set(texts)
    assert ("row 500" not in texts, html.count('class="folded"')) == (True, 488)


@pytest.fixture
def perform(report, tmp_path):
    """Run a step, and return its section's text and the cells of each CSV file."""

    def perform(kind, **inputs):
        result = kind(**dict.fromkeys(inputs, "input")).run(inputs, tmp_path)
        page = Page(report(*result.figures))
        assert "script" not in page.tags
        manifest = json.loads((tmp_path / "manifest.json").read_text())
        assert manifest["metrics"] == result.metrics
        sheets = {
            name: list(csv.reader((tmp_path / name).read_text().splitlines()))
            for name in manifest["files"]
        }
        return page.texts, sheets

    return perform


@pytest.mark.parametrize(
    ("make", "plot", "sheet"),
    [
        (binary_scores, "ROC curve", "thresholds.csv"),
        (count_scores, "Actual against predicted", "calibration.csv"),
        (multiclass_scores, "Confusion matrix", "confusion.csv"),
    ],
)
def test_an_evaluation_opens_with_what_the_partners_added(perform, make, plot, sheet):
    texts, sheets = perform(Evaluate, scores=make())
    assert texts.index("What did the partners add?") < texts.index(plot)
    assert texts.count("Your columns alone") == (2 if make is binary_scores else 1)
    assert {"comparison.csv", sheet} <= sheets.keys()


HOSTILE = ["<script>", "=SUM(A1)"]
OLD, NEW = (
    Table(pl.DataFrame(dict.fromkeys(HOSTILE, cells)).with_row_index("id"), id="id")
    for cells in (HOSTILE * 2, HOSTILE[:1])
)
BARE = Table(pl.DataFrame({"id": [1, 2]}), id="id")


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        (Summary, {"table": OLD}),
        (Stability, {"reference": OLD, "table": NEW}),
        (Evaluate, {"scores": multiclass_scores(50, HOSTILE)}),
        (Scorecard, {"scores": binary_scores(50, HOSTILE, "=SUM(A1)")}),
    ],
)
def test_users_text_stays_text_in_every_step(perform, kind, inputs):
    texts, sheets = perform(kind, **inputs)
    assert all(name in " ".join(texts) for name in HOSTILE)
    cells = [cell for rows in sheets.values() for row in rows for cell in row]
    assert any("=SUM(A1)" in cell for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("kind", "inputs", "shown"),
    [
        (Summary, {"table": BARE}, "model"),
        (Stability, {"reference": BARE, "table": BARE}, "Nothing to show."),
        (Stability, dict.fromkeys(["reference_scores", "scores"], count_scores(1)), "stable"),
        (Evaluate, {"scores": scores_of([1], [0.5])}, "Calibration"),
        (Evaluate, {"scores": scores_of([0], [0], None)}, "By bucket"),
        (Scorecard, {"scores": scores_of(None, [0.5])}, "Bands"),
    ],
)
def test_next_to_nothing_is_still_drawn(perform, kind, inputs, shown):
    assert shown in perform(kind, **inputs)[0]


def test_a_partner_gets_nothing_from_steps_on_scores(perform):
    assert perform(Evaluate, scores=None)[1] == perform(Scorecard, scores=None)[1] == {}
    assert perform(Stability, reference_scores=None, scores=None)[1] == {}


def test_the_scale_of_points_is_not_sent():
    assert Scorecard(scores="scores", pdo=40).terms() == {"scores": "scores"}


def test_stability_takes_one_pair_of_inputs():
    with pytest.raises(CoterieError, match="give `reference` and `table`, or"):
        Stability.parse({"reference": "a", "scores": "b"}, "steps.drift")
