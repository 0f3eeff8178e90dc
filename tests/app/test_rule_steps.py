import re

import polars as pl
import pytest
from parties import run_parties
from polars.testing import assert_frame_equal
from samples import deal, mixed_frame

import coterie
from coterie import CoterieError
from coterie.app.job import load_job
from coterie.app.party import acting_as
from coterie.app.plan import make_plan
from coterie.app.runner import run_party

PARTIES = "bank", "shop"
SHOP_RULES = """
[steps.clean.shop]
rules = [
  { rule = "derive", name = "<script>", sql = "spend * score" },
  { rule = "one_hot", columns = ["size"] },
]"""
JOB = f"""
[parties.bank]
[parties.shop]
[tables.customers]
bank = {{ path = "bank.csv", id = "id", label = "flag" }}
shop = {{ path = "shop.csv", id = "id" }}
[steps.adults]
op = "filter"
table = "customers"
bank.where = "age > -2"
[steps.parts]
op = "split"
table = "adults"
[steps.fewer]
op = "sample"
table = "parts.train"
share = 0.9
[steps.clean]
op = "prepare"
table = "fewer"
rules = [{{ rule = "fill" }}, {{ rule = "scale" }}]
{SHOP_RULES}
[steps.strong]
op = "woe"
table = "clean"
encode = true
min_iv = 0.05
[steps.test]
op = "apply"
rules = "strong"
table = "parts.test"
[steps.model]
op = "boost"
table = "strong"
n_estimators = 2
max_depth = 3
[steps.of_raw]
op = "predict"
model = "model"
table = "parts.test"
[steps.of_prepared]
op = "predict"
model = "model"
table = "test"
"""
LATER = """
[parties.bank]
[parties.shop]
[tables.new]
bank = { path = "new_bank.csv", id = "id" }
shop = { path = "new_shop.csv", id = "id" }
[steps.ready]
op = "apply"
rules = "results/{party}/clean"
table = "new"
[steps.scores]
op = "predict"
model = "results/{party}/model"
table = "ready"
"""


def load(folder, old="", new="", text=JOB):
    assert old in text
    (folder / "job.toml").write_text(text.replace(old, new, 1))
    return load_job(folder / "job.toml")


def run(jobs, out, traffic=None):
    def play(links):
        with acting_as(links):
            return run_party(jobs[links.name], links.name, out)

    return run_parties(dict.fromkeys(jobs, play), traffic)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    size = pl.col("colour").replace({"red": "1", "green": "2", "blue": "3+", "grey": "4"})
    frame = mixed_frame(800).with_row_index("id").with_columns(size=size).fill_nan(None)
    frame["id", "age", "colour", "flag"].write_csv(folder / "bank.csv")
    frame["id", "spend", "score", "size"].write_csv(folder / "shop.csv")
    return folder


@pytest.fixture(scope="module")
def traffic(folder):
    jobs, traffic = {"bank": load(folder, SHOP_RULES), "shop": load(folder)}, {}
    run(jobs, folder / "results", traffic)
    return traffic


def test_own_settings_stay_at_home(folder, traffic):
    sent = b"".join(frame for frames in traffic.values() for frame in frames)
    assert not any(word in sent for word in (b"<script>", b"spend", b"age > -2", b"colour"))
    assert "spend" not in (folder / "results/bank/report.html").read_text()
    assert "shop 1" in (folder / "results/bank/strong/iv.csv").read_text()
    report = (folder / "results/shop/report.html").read_text()
    assert "&lt;script&gt;" in report and "<script>" not in report


def test_a_model_scores_raw_rows_and_prepared_ones_alike(folder, traffic):
    raw, prepared = (
        pl.read_csv(folder / f"results/bank/{step}/predictions.csv")
        for step in ("of_raw", "of_prepared")
    )
    assert_frame_equal(raw, prepared)
    assert raw["prediction"].n_unique() > 4


@pytest.mark.parametrize("scored", ["ready", "new"])
def test_a_later_job_replays_saved_rules(folder, traffic, scored):
    earlier = pl.read_csv(folder / "results/bank/of_raw/predictions.csv")
    shop = pl.read_csv(folder / "shop.csv").join(earlier, "id", "semi")
    # One "3+" among numbers would be a stray word, were the column not known as a category.
    shop = shop.filter((pl.col("size") != "3+") | pl.col("size").is_first_distinct()).sort("id")
    shop.write_csv(folder / "new_shop.csv")
    bank = pl.read_csv(folder / "bank.csv").join(shop, "id", "semi").sort("id")
    bank["colour", "age", "id"].write_csv(folder / "new_bank.csv")
    job = load(folder, 'table = "ready"', f'table = "{scored}"', LATER)
    run(dict.fromkeys(PARTIES, job), folder / "later")
    scores = pl.read_csv(folder / "later/bank/scores/predictions.csv")
    assert_frame_equal(scores, earlier.join(shop, "id", "semi").sort("id")["id", "prediction"])


@pytest.mark.parametrize(
    ("party", "old", "new", "message"),
    [
        ("shop", "clean.shop", "clean.shpo", "unknown key 'shpo'. Did you mean 'shop'?"),
        ("bank", "bank.where", "bank.were", "Did you mean 'where'?"),
        ("bank", "bank.where", "where", "such as [steps.adults.bank]"),
        ("bank", '"fill"', '"fill", columns = ["age"]', "cannot name columns"),
        ("shop", '"one_hot"', '"onehot"', "steps.clean.shop, rule 2: unknown rule 'onehot'"),
        ("shop", "spend * score", "spend * scor", "steps.clean: The table has no column 'scor'"),
        ("shop", '"fill"', '"bin", method = "chimerge"', "ChiMerge needs the label"),
        ("shop", "min_iv = 0.05", "shop.columns = ['size']", "steps.strong: The table has no"),
        ("bank", "age > -2", "flag = 'no'", "by_label = true"),
        ("bank", "share = 0.9", "", "either `share` or `rows`"),
        ("bank", 'rules = "strong"', 'rules = "strog"', "Did you mean 'strong'?"),
        ("bank", 'rules = "strong"', 'rules = "customers"', "is a table, not fitted rules"),
        ("bank", 'table = "strong"', 'table = "clean"', "steps.of_prepared: This table has been"),
    ],
)
def test_check_finds_a_mistake_without_any_link(folder, party, old, new, message):
    with pytest.raises(CoterieError, match=re.escape(message)):
        make_plan(load(folder, old, new), party)


def test_a_simulation_takes_own_settings_by_party(tmp_path):
    frame = mixed_frame(200)
    tables = deal(frame, "flag", bank=["age"], shop=["spend"])
    with pytest.raises(CoterieError, match="Did you mean 'shop'"):
        coterie.filter(tables, {"shpo": "spend > 0"})
    kept, rules = coterie.filter(tables, {"shop": "spend > 0"})
    assert len(kept["bank"]) == (frame["spend"] > 0).sum()
    for party in PARTIES:
        rules[party].save(tmp_path / party)
    assert coterie.apply(tmp_path / "{party}", tables)["bank"].frame.equals(kept["bank"].frame)
