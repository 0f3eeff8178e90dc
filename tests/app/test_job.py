import re

import pytest
from parties import run_parties

from coterie.app.job import load_job, load_roster
from coterie.errors import CoterieError
from coterie.net.identity import write_identity

JOB = """
seed = 7
[parties.bank]
[parties.shop]
[tables.customers]
bank = { path = "loans.csv", id = "phone", label = "default" }
shop = { path = "orders.csv", id = "phone" }
[steps.joined]
op = "psi"
table = "customers"
[steps.parts]
op = "split"
table = "joined"
seed = 1
[steps.model]
op = "boost"
table = "parts.train"
objective = "binary:logistic"
max_depth = 3
[steps.scores]
op = "predict"
model = "model"
table = "parts.test"
[steps.quality]
op = "evaluate"
scores = "scores"
"""


@pytest.fixture
def load(tmp_path):
    def load(old="", new="", text=JOB):
        assert old in text
        (tmp_path / "job.toml").write_text(text.replace(old, new, 1), "utf-8")
        return load_job(tmp_path / "job.toml")

    return load


def test_a_job_keeps_its_order_and_hands_its_seed_down(load, tmp_path):
    job = load()
    assert list(job.steps) == ["joined", "parts", "model", "scores", "quality"]
    assert (job.steps["parts"].seed, job.steps["model"].seed) == (1, 7)
    assert job.locate(job.tables["customers"]["shop"].path) == tmp_path / "orders.csv"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed = 7", "sead = 7", "unknown key 'sead'. Did you mean 'seed'?"),
        ("[steps.joined]", "[step.joined]", "unknown key 'step'. Did you mean 'steps'?"),
        ("[parties.bank]", "[parties.bank]\nadress = 'a:1'", "Did you mean 'address'?"),
        ("[parties.bank]", "[parties.bank]\naddress = 'a'", "'a' is not an address"),
        ("shop = {", "shpo = {", "unknown party 'shpo'. Did you mean 'shop'?"),
        ("label =", "lable =", "tables.customers.bank: unknown key 'lable'. Did you mean 'label'?"),
        ('path = "loans.csv", ', "", "tables.customers.bank.path is missing"),
        ('"phone" }', '"phone", label = "y" }', "bank and shop each name a label"),
        ("bank = {", "layout = 'diagonal'\nbank = {", "unknown layout 'diagonal'"),
        ('"boost"', '"bost"', "steps.model: unknown op 'bost'. Did you mean 'boost'?"),
        ('op = "psi"', "", "steps.joined.op is missing"),
        ('op = "psi"', 'opp = "psi"', "unknown key 'opp'. Did you mean 'op'?"),
        ("max_depth", "maxdepth", "steps.model: unknown key 'maxdepth'. Did you mean 'max_depth'?"),
        ("max_depth = 3", "max_depth = 'deep'", "steps.model.max_depth"),
        ("binary:logistic", "binary:logistc", "Did you mean 'binary:logistic'?"),
        ('= "customers"', '= "costumers"', "'costumers'. Did you mean 'customers'?"),
        ('= "joined"', '= "joind"', "'joind'. Did you mean 'joined'?"),
        ("parts.train", "parts.trian", "'parts.trian'. Did you mean 'parts.train'?"),
        ("parts.train", "parts", "that step gives parts.train and parts.test"),
        ('scores = "scores"', 'scores = "model"', "'model' is a model, not scores"),
        ('model = "model"', 'model = "parts.test"', "'parts.test' is a table, not a model"),
        ('= "customers"', '= "parts.train"', "'parts' comes later"),
        ('= "customers"', '= "joined"', "cannot take its own result"),
        ("steps.quality", "steps.customers", "names both a table and a step"),
        ("steps.quality", "steps.Model", "'model' and 'Model' differ only in case"),
        ("steps.quality", 'steps."run.json"', "'run.json' cannot be a name"),
        ("steps.quality", "steps.NUL", "'NUL' cannot be a name"),
        ("parties.shop", 'parties."../shop"', "'../shop' cannot be a name"),
        ("[parties.shop]", "", "at least two parties"),
        ("[steps.quality]", "[[steps.quality]]", "steps.quality must be a section"),
        ('"loans.csv"', r'"C:\Users\loans.csv"', "a path with backslashes in single quotes"),
        ("seed = 7", "seed =\xa07", r"The line reads 'seed =\xa07'"),
    ],
)
def test_a_mistake_is_named(load, old, new, message):
    with pytest.raises(CoterieError, match=re.escape(message)):
        load(old, new)


def test_a_job_saved_on_windows_is_the_same_job(load):
    assert load(text="\ufeff" + JOB.replace("\n", "\r\n")).digest() == load().digest()


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ('shop = { path = "orders.csv", id = "phone" }', "", True),
        ('"loans.csv"', '"other.csv", drop = ["age"]', True),
        ("[parties.bank]", "[parties.bank]\naddress = 'localhost:1'", True),
        ("[parties.bank]\n[parties.shop]", "[parties.shop]\n[parties.bank]", True),
        ("max_depth = 3", "max_depth = 3\nseed = 7", True),
        ("max_depth = 3", "max_depth = 4", False),
        ('model = "model"', 'model = "earlier/model"', False),
    ],
)
def test_the_digest_covers_all_but_local_settings(load, old, new, same):
    assert (load(old, new).digest() == load().digest()) is same


def test_parties_must_order_their_steps_alike(load):
    first, second = (f"[steps.{name}]\nop = 'psi'\ntable = 'customers'\n" for name in "ab")
    here, there = load(text=JOB + first + second), load(text=JOB + second + first)
    with pytest.raises(CoterieError, match="the order of steps is"):
        run_parties(
            {
                "bank": lambda links: links.agree(here.terms()),
                "shop": lambda links: links.agree(there.terms()),
            }
        )


def test_a_saved_models_folder_is_local(load):
    here, there = (load('model = "model"', f'model = "{path}"') for path in ("a/{party}", "b"))
    assert here.terms() == there.terms()


def test_a_roster_needs_only_the_parties(tmp_path):
    pems = {name: write_identity(name, tmp_path).certificate for name in ("bank", "shop")}
    path = tmp_path / "parties.toml"
    path.write_text(
        "[parties]\nbank.certificate = 'bank.pem'\n"
        "shop = { certificate = 'shop.pem', address = 'localhost:7400' }"
    )
    roster = load_roster(path)
    assert roster.certificates == pems
    assert (roster.listener, roster.address) == ("shop", "localhost:7400")

    path.write_text(path.read_text().replace("bank.certificate = 'bank.pem'", "bank = {}"))
    with pytest.raises(CoterieError, match="coterie keygen bank"):
        load_roster(path)
