from typing import Literal

import pytest

from coterie.errors import CoterieError
from coterie.store.manifest import Manifest, read_manifest, write_manifest


class Recipe(Manifest):
    kind: Literal["recipe"] = "recipe"
    version: int = 2
    eggs: int


def test_round_trip(tmp_path):
    write_manifest(tmp_path, Recipe(eggs=3))
    assert read_manifest(tmp_path, Recipe) == Recipe(eggs=3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Name the folder of a saved recipe"),
        (b'{"kind": "rec\xff', "damaged"),
        (b"[]", "damaged"),
        (b'{"kind": "recipe", "version": 2}', r"damaged \(eggs"),
        (b'{"kind": "table", "version": 1}', "saved table, not a recipe"),
        (b'{"kind": "recipe", "version": 3}', "Upgrade Coterie"),
    ],
)
def test_unusable_manifests(tmp_path, content, message):
    if content is not None:
        (tmp_path / "manifest.json").write_bytes(content)
    with pytest.raises(CoterieError, match=message):
        read_manifest(tmp_path, Recipe)
