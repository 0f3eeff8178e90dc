import numpy as np
import pytest
from numpy.testing import assert_allclose

from coterie.mpc.fixed import concatenate
from coterie.mpc.linear import COLUMN_BITS, LARGEST, UNIDENTIFIED, Columns, Factored


@pytest.mark.parametrize(("rows", "widths"), [(1, (1, 1, 1)), (700, (5, 0, 2)), (5000, (2, 7, 3))])
def test_private_columns_times_shared_vectors(compute, supply, rows, widths):
    rng, widths = np.random.default_rng(rows), dict(zip(supply[0], widths, strict=False))
    own = {name: rng.standard_normal((width, rows)) for name, width in widths.items()}
    own["a"][0, 0] = -LARGEST
    x = np.rint(np.vstack(list(own.values())) * 2**COLUMN_BITS).T / 2**COLUMN_BITS
    w, v = (rng.integers(-(2**7), 2**7, size) / 2**7 for size in x.shape[::-1])

    def products(name, w, v):
        columns = Columns(w.engine, own[name], widths)
        found = [columns @ w, v @ columns, columns @ -w, columns.gram(v).reshape(-1)]
        return concatenate([part.rescale(16) for part in found])

    expected = np.r_[x @ w, v @ x, x @ -w, ((x.T * v) @ x).ravel()]
    found = compute(products, w, v, bits=7, named=True)
    assert_allclose(found, expected, atol=2**-15, rtol=0)


@pytest.mark.parametrize("size", [1, 2, 12])
def test_a_positive_definite_system(compute, size):
    rng = np.random.default_rng(size)
    x = rng.standard_normal((size, 50)) + 5 * rng.standard_normal(50)
    scales = 2 ** rng.uniform(-3, 3, size)
    a, b = np.atleast_2d(np.corrcoef(x)) * np.outer(scales, scales), rng.standard_normal(size) / 50

    def solve(a, b):
        factored = Factored(a)
        solution, energy = factored.solve(b)
        return concatenate([solution, energy[None].rescale(26), factored.inverse_diagonal()])

    inverse = np.linalg.inv(a)
    expected = np.r_[inverse @ b, b @ inverse @ b, np.diag(inverse)]
    assert_allclose(compute(solve, a, b, bits=26), expected, rtol=2e-3, atol=1e-4)


def test_collinear_columns_are_marked_and_spoil_no_other(compute):
    x = np.random.default_rng(0).standard_normal((3, 200))
    a = np.corrcoef([x[0], x[1], x[0] - x[1], x[2]])
    found = compute(lambda a: Factored(a).inverse_diagonal(), a, bits=26)
    assert (found[:3] > UNIDENTIFIED).all()
    assert found[3] == pytest.approx(np.linalg.inv(np.corrcoef(x))[2, 2], rel=1e-3)
