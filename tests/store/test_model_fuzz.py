"""Damaged models, with checksums that match: they load and score, or give a clear error."""

import copy
import hashlib
import json
import os
import shutil
from itertools import product

import numpy as np
import pytest
import safetensors.numpy
from parties import run_parties
from samples import deal, mixed_frame

from coterie import Boost, CoterieError, Glm, Rules, Table
from coterie.app.estimators import load_model
from coterie.app.inspection import describe
from coterie.app.party import acting_as
from coterie.learn.rules import replay_for_scoring
from coterie.net.identity import write_identity

SHARE = float(os.environ.get("COTERIE_FUZZ_SHARE", 0.03))  # of the damages; 1 tries them all
TREES = {"n_estimators": 3, "max_depth": 2, "max_bin": 4}
FRAME = mixed_frame(240).with_row_index("id")
COLUMNS = {"bank": ["age", "colour"], "shop": ["spend", "score"]}
KINDS = {
    "sealed": (lambda: Boost(**TREES), "flag", False),
    "classes": (lambda: Boost(**TREES), "grade", False),
    "shared": (lambda: Boost(**TREES, shared=True), "flag", False),
    "glm": (lambda: Glm(coefficients=True), "flag", False),
    "horizontal trees": (lambda: Boost(**TREES), "flag", True),
    "horizontal glm": (lambda: Glm(), "amount", True),
}
RULES = [
    {"rule": "fill", "column": "score", "value": 0.0},
    {"rule": "scale", "column": "age", "centre": 0.0, "spread": 1.0},
    {"rule": "derive", "name": "twice", "sql": "age * 2", "columns": {"age": "number"}},
    {"rule": "bin", "column": "spend", "edges": [0.0, 1.0], "woe": [0.0, 1.0, 2.0, 3.0]},
    {"rule": "bin", "column": "grade", "groups": [["low"], ["mid"]], "other": 1},
    {"rule": "one_hot", "column": "colour", "categories": ["red", "blue"]},
    {"rule": "select", "columns": ["age", "twice", "spend", "score", "grade", "colour=red"]},
    {"rule": "drop", "columns": ["score"]},
]


def together(work, tables):
    def play(links):
        with acting_as(links):
            work(links.name)
        links.agree({"step": "end"})  # as in a job, so that one who ends early is noticed

    return run_parties(dict.fromkeys(tables, play), dealer=True)


@pytest.fixture(scope="module", params=KINDS)
def trained(request, tmp_path_factory):
    make, label, horizontal = KINDS[request.param]
    tables = deal(FRAME.drop("id"), label, **COLUMNS)
    if horizontal:
        settings = {
            "id": "id",
            "label": label,
            "columns": ["age", "colour"],
            "layout": "horizontal",
        }
        tables = {name: Table(FRAME[at::2], **settings) for at, name in enumerate(COLUMNS)}
    home = tmp_path_factory.mktemp("models")
    together(lambda name: make().fit(tables[name]).save(home / name), tables)
    return home, tables


def damaged_documents(document, path=()):
    """(where, document) with one value of the JSON removed or replaced, in every way."""
    keys = document if isinstance(document, dict) else range(min(len(document), 2 if path else 9))
    for key in keys:
        value = document[key]
        others = [None, {}]
        if isinstance(value, bool):
            others += [not value]
        elif isinstance(value, int | float):
            others += [-1, 0, value + 1, 10**9, 10**30, 1e308, 1e-320, float("nan"), float("inf")]
        elif isinstance(value, str):
            others += ["", "*", "^a.*$", "shop", "bank", "id", "flag", "age", "colour", "text"]
            others += ["horizontal", "vertical", "category", "multi:softprob", "reg:gamma", "gamma"]
        elif isinstance(value, list):
            others += [[], value[:1], value * 2, value[::-1]]
        elif value is None:
            others += [[], ["a"], 1]
        changes = [((*path, key, other), other) for other in others]
        if isinstance(value, dict | list):
            changes += damaged_documents(value, (*path, key))
        for where, other in changes:
            changed = copy.copy(document)
            changed[key] = other
            yield where, changed
        changed = copy.copy(document)
        del changed[key]
        yield (*path, key, "removed"), changed


def damaged_arrays(arrays):
    for name, array in arrays.items():
        others = [array.astype(kind) for kind in (np.float16, np.int8, np.uint64, np.bool_)]
        others += [array[:0], array[1:], array[None], array[::-1], np.zeros((), array.dtype)]
        others += [np.zeros_like(array), np.zeros((2**40, 0), array.dtype), array.repeat(2, -1)]
        values = [np.nan, np.inf, 1e308] if array.dtype.kind == "f" else [-2, -1, 0, 1, 3, 2**62]
        for value, place in product(values, {0, array.size // 2, -1} if array.size else ()):
            others.append(changed := array.copy())
            changed.flat[place] = np.array(value).astype(array.dtype)
        for number, other in enumerate(others):
            yield (name, number), arrays | {name: other.copy()}
        yield (name, "removed"), {key: kept for key, kept in arrays.items() if key != name}


def some(cases):
    rng = np.random.default_rng(0)
    return [case for case in cases if rng.random() < SHARE]


def write_part(folder, manifest, data):
    (folder / "part.safetensors").write_bytes(data)
    manifest = manifest | {"arrays_sha256": hashlib.sha256(data).hexdigest()}
    (folder / "manifest.json").write_text(json.dumps(manifest))


def read_part(folder):
    arrays = safetensors.numpy.load_file(folder / "part.safetensors")
    return json.loads((folder / "manifest.json").read_text()), arrays


def crashes(cases, attempt):
    found, refused = {}, 0
    for where, *damage in cases:
        try:
            attempt(*damage)
        except CoterieError:
            refused += 1
        except BaseException as error:
            if not isinstance(error, Exception) and "Panic" not in type(error).__name__:
                raise
            found[str(where)] = repr(error)
    assert refused or not cases
    return found


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("victim", COLUMNS)
def test_damaged_models_never_crash(trained, victim, tmp_path):
    home, tables = trained
    sound = {name: load_model(home / name) for name in tables}
    manifest, arrays = read_part(home / victim)
    cases = [(where, changed, arrays) for where, changed in damaged_documents(manifest)]
    cases += [(where, manifest, changed) for where, changed in damaged_arrays(arrays)]

    def attempt(manifest, arrays):
        write_part(tmp_path, manifest, safetensors.numpy.save(arrays))
        models = sound | {victim: (model := load_model(tmp_path))}
        describe(tmp_path)
        model.text_columns_, model.classes_  # noqa: B018
        model.check_scoring(tables[victim])
        explained = manifest["kind"] == "boost"
        together(lambda name: models[name].scores(tables[name], explained), tables)

    attempt(manifest, arrays)
    assert crashes(some(cases), attempt) == {}


def test_damaged_rules_never_crash(tmp_path):
    table = Table(FRAME, id="id", label="flag")
    evidence = {"column": "age", "iv": 0.1, "bins": ["a", "b"], "rows": [1, 2]}
    evidence |= {"positives": [0, 1], "woe": [0.0, 1.0]}
    sound = Rules(columns=RULES, evidence=[evidence]).model_dump(mode="json")

    def attempt(document):
        (tmp_path / "manifest.json").write_text(json.dumps(document))
        rules = Rules.load(tmp_path)
        rules.woe_table()
        describe(tmp_path)
        replay_for_scoring(table, rules.columns)

    attempt(sound)
    cases = list(damaged_documents(sound))
    cases += [(at, sound | {"columns": rules}) for at, rules in damaged_documents(RULES)]
    assert crashes(some(cases), attempt) == {}


def test_cycles_and_foreign_types_are_refused(trained, tmp_path):
    manifest, arrays = read_part(trained[0] / "bank")
    header = json.dumps({"share": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    files = [b"", b"\xff" * 64, len(header).to_bytes(8, "little") + header + b"00"]
    for name in {"left", "alone.left"} & {*arrays}:
        files.append(safetensors.numpy.save(arrays | {name: np.zeros_like(arrays[name])}))
    for data in files:
        write_part(tmp_path, manifest, data)
        with pytest.raises(CoterieError, match="is damaged"):
            load_model(tmp_path)


def test_an_undefined_measure_survives_saving(trained, tmp_path):
    model = load_model(trained[0] / "bank")
    if isinstance(model, Boost):
        model.history_["validation auc"] = [np.nan]
    model.save(tmp_path)
    assert repr(load_model(tmp_path)._view.manifest).count("[nan]") == isinstance(model, Boost)


def test_a_newer_format_is_refused(trained, tmp_path):
    shutil.copytree(trained[0] / "bank", tmp_path, dirs_exist_ok=True)
    newer = {"kind": read_part(tmp_path)[0]["kind"], "version": 2}
    (tmp_path / "manifest.json").write_text(json.dumps(newer))
    for read in load_model, describe:
        with pytest.raises(CoterieError, match=r"version 2 of .* Upgrade Coterie"):
            read(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_keys_and_parts_are_their_owners_alone(trained, tmp_path):
    umask = os.umask(0)
    try:
        load_model(trained[0] / "bank").save(tmp_path / "model")
        Rules(columns=RULES).save(tmp_path)
        write_identity("bank", tmp_path)
    finally:
        os.umask(umask)
    secret = ["model", "model/manifest.json", "model/part.safetensors", "rules/manifest.json"]
    for name in *secret, "bank.key":
        assert (tmp_path / name).stat().st_mode & 0o077 == 0, name
