"""The Python interface, simulated from one process and played by real parties."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from parties import run_parties
from samples import deal, mixed_frame
from sklearn.base import clone

import coterie
from coterie import Boost, CoterieError, Table
from coterie.app.party import acting_as


def overlapping_tables():
    frame = mixed_frame(1500).with_row_index("id")
    return {
        "bank": Table(frame[:1200].to_pandas(), id="id", label="flag", columns=["age", "visits"]),
        "shop": Table(
            frame[200:].reverse().to_arrow(), id="id", columns=["spend", "score", "colour"]
        ),
    }


def workflow(tables):
    train, test = coterie.split(coterie.psi(tables), test=0.3)
    model = Boost(n_estimators=10, max_depth=3, learning_rate=0.3).fit(train)
    return model, test, model.predict_proba(test)


def test_a_simulation_equals_real_parties_and_survives_saving(tmp_path):
    tables = overlapping_tables()
    model, test, probabilities = workflow(tables)
    assert probabilities.shape == (300, 2)
    assert coterie.evaluate(model.scores(test)).metrics["auc"] > 0.75
    assert_array_equal(model.predict(test), model.classes_[probabilities.argmax(axis=1)])
    assert list(model.importances_) == ["age", "visits"]
    assert model.partner_importances_["shop"] > 0

    model.save(tmp_path)
    assert_array_equal(Boost.load(tmp_path).predict_proba(test), probabilities)
    with pytest.raises(CoterieError, match="none for shop"):
        Boost.load(tmp_path / "bank").predict(test)

    def play(links):
        with acting_as(links):
            return workflow(tables[links.name])[2]

    real = run_parties({"bank": play, "shop": play})
    assert_array_equal(real["bank"], probabilities)
    assert real["shop"] is None


def test_whole_number_classes_come_back_as_numbers():
    frame = mixed_frame(300)
    frame = frame.with_columns(flag=np.where(frame["flag"] == "yes", 1, -1))
    tables = deal(frame, "flag", bank=["age"], shop=["spend"])
    assert set(Boost(n_estimators=5, learning_rate=1).fit(tables).predict(tables)) == {-1, 1}


def test_parameters_follow_scikit_learn():
    model = clone(Boost(max_depth=3).set_params(gamma=2))
    assert repr(model) == "Boost(max_depth=3, gamma=2.0)"
    with pytest.raises(CoterieError, match="Did you mean 'max_depth'"):
        Boost(maxdepth=3)


def test_misuse_is_explained():
    with pytest.raises(CoterieError, match="not trained yet"):
        Boost().predict(overlapping_tables())
    with pytest.raises(CoterieError, match=r"Give a coterie\.Table"):
        Boost().fit(mixed_frame(10))
    with pytest.raises(CoterieError, match="connect"):
        coterie.psi(overlapping_tables()["bank"])
