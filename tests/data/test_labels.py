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
