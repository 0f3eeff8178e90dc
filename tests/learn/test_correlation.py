import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from parties import run_parties
from samples import deal, mixed_frame

from coterie.learn.correlation import CorrelationSettings, correlate


def run(frame, dealer, **columns):
    tables = deal(frame, None, **columns)
    work = dict.fromkeys(
        tables, lambda links: correlate(links, tables[links.name], CorrelationSettings())
    )
    return run_parties(work, dealer=dealer)


@pytest.mark.parametrize(("rows", "dealer"), [(50, False), (9000, False), (20_000, True)])
def test_each_party_gets_its_own_rows_of_numpy_s_matrix(rows, dealer):
    frame = mixed_frame(rows).with_columns(
        near=1e9 * (pl.col("age") + 0.2 * pl.col("spend") + 0.1 * pl.col("years"))
    )
    bank, shop = run(
        frame, dealer, bank=["age", "amount"], shop=["spend", "price", "near"]
    ).values()
    expected = np.corrcoef(frame.select("age", "amount", "spend", "price", "near").to_numpy().T)
    assert bank.pearson.columns == ["term", "age", "amount", "shop 1", "shop 2", "shop 3"]
    assert shop.pearson.columns == ["term", "bank 1", "bank 2", "spend", "price", "near"]
    assert_allclose(
        np.vstack([bank.pearson.drop("term"), shop.pearson.drop("term")]), expected, atol=1.5e-4
    )
    assert_allclose(
        [*bank.vif["vif"], *shop.vif["vif"]], np.diag(np.linalg.inv(expected)), rtol=0.005
    )


def test_a_column_that_two_parties_hold_has_no_finite_inflation():
    found = run(mixed_frame(500), True, air=["colour"], bank=["age", "spend"], shop=["age"])
    assert found["bank"].vif["vif"].is_null().to_list() == [True, False]
    assert found["shop"].pearson["bank 1"].to_list() == [1]
    assert len(found["air"].vif) == 3
