import pytest
from numpy.testing import assert_array_equal
from samples import PlainModel, deal, mixed_frame, score_sealed, train_sealed

from coterie.learn.boost import sealed
from coterie.learn.boost.settings import BoostSettings


@pytest.mark.parametrize(("rows", "depth", "bins"), [(900, 7, 64), (17_000, 3, 16)])
def test_distant_parties_grow_the_twins_trees_and_send_ahead(monkeypatch, rows, depth, bins):
    monkeypatch.setattr(sealed, "is_far", lambda channel: True)
    tables = deal(mixed_frame(rows), "amount", bank=["visits"], shop=["age", "score", "colour"])
    settings, traffic = BoostSettings(n_estimators=2, max_depth=depth, max_bin=bins), {}
    parts = train_sealed(tables, settings, traffic)
    expected = PlainModel(tables, settings).predict(tables)
    assert_array_equal(score_sealed(parts, tables).prediction, expected)
    early, late = (
        sum(len(frame) for frame in traffic["bank", "shop"] if frame.startswith(tag))
        for tag in (b"early ciphertext", b"ciphertext")
    )
    assert early > 0.7 * late
