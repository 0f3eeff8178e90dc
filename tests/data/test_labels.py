import numpy as np
import pytest
from numpy.testing import assert_array_equal

from coterie.data import labels
from coterie.errors import CoterieError


@pytest.mark.parametrize(
    ("cells", "settings", "classes", "indices"),
    [
        (["1", "0", "1.0", ""], {}, ["0", "1"], [1, 0, 1, -1]),
        (["10", "-1", "2.5"], {}, ["-1", "2.5", "10"], [2, 0, 1]),
        (["10", "2", "2.0"], {"text": ["x"]}, ["2", "10"], [1, 0, 0]),
        (["Yes", "no", "YES", "yes"], {}, ["no", "yes"], [1, 0, 1, 1]),
        (["bad", "good"], {"positive": "Bad"}, ["good", "bad"], [1, 0]),
        (["0", "1"], {"positive": 0}, ["1", "0"], [1, 0]),
        (["TRUE", "False"], {"positive": False}, ["true", "false"], [0, 1]),
        (["", ""], {}, [], [-1, -1]),
    ],
)
def test_classes(column, cells, settings, classes, indices):
    table = column(cells, label="x", **settings)
    assert labels.classes(table) == classes
    assert labels.class_indices(table, classes).tolist() == indices


def test_a_continuous_label(column):
    table = column([*range(101), "N/A"], label="x")
    assert labels.classes(table) is None
    assert_array_equal(labels.values(table), [*range(101), np.nan])


def test_unusable_labels(column):
    with pytest.raises(CoterieError, match="not a value of label"):
        labels.classes(column(["a", "b"], label="x", positive="c"))
    with pytest.raises(CoterieError, match=r"'maybe' at row 2 \(id '1'\)"):
        labels.class_indices(column(["no", "maybe"], label="x"), ["no", "yes"])
    with pytest.raises(CoterieError, match="'no' at row 1"):
        labels.values(column(["no"], label="x"))
    with pytest.raises(CoterieError, match=r"infinite .* at row 2"):
        labels.values(column(["1", "inf"], label="x"))
    with pytest.raises(CoterieError, match=r"missing in 2 of 3 rows, first at row 2 \(id '1'\)"):
        labels.require_labels(column(["1", "", "?"], label="x"))
    with pytest.raises(CoterieError, match="no label"):
        labels.classes(column(["1"]))


def test_weights_offsets_and_exposures_are_not_features(read):
    content = "id;x;years;base\na;1;0,5;-1\nb;2;0;2\n"
    table = read(content, weight="Years", exposure="years", offset="base")
    assert table.schema.features == {"x": "number"}
    assert labels.weights(table).tolist() == [0.5, 0]
    assert labels.offsets(table).tolist() == [np.log(0.5) - 1, -np.inf]
    assert labels.offsets(read(content, offset="base")).tolist() == [-1, 2]
    assert labels.weights(read(content)) is labels.offsets(read(content)) is None


@pytest.mark.parametrize(
    ("role", "cell", "message"),
    [
        ("weight", "", r"weight 'x' is missing in 1 of 2 rows, first at row 2 \(id '1'\)"),
        ("weight", "-1", "negative .* row 2"),
        ("weight", "0", "0 in every row"),
        ("weight", "heavy", r"'heavy' at row 2 \(line 3\)"),
        ("offset", "-inf", "infinite .* row 2"),
        ("exposure", "-1", "exposure 'x' is negative .* row 2"),
    ],
)
def test_unusable_weights_and_offsets(column, role, cell, message):
    use = labels.weights if role == "weight" else labels.offsets
    with pytest.raises(CoterieError, match=message):
        use(column(["0", cell], **{role: "x"}))
