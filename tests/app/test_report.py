import re
from html.parser import HTMLParser

import pytest

from coterie.app.demo import write_demo
from coterie.app.job import load_job
from coterie.app.plan import Plan
from coterie.app.record import RunRecord, StepRecord
from coterie.app.report.figures import Bar, Bars, Curve
from coterie.app.report.page import render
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
    html = report(Bars("", "", [Bar(name, 1)]), Curve("", "", [1, 2], [2, 1], "x", name))
    page = Page(html)
    assert page.texts.count(name) == 2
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
