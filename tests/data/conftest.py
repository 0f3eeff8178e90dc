import pytest

from coterie.data.table import Table


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file whose id column is `id`."""

    def read(content, **settings):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Table.read(path, **{"id": "id", **settings})

    return read


@pytest.fixture
def column(read):
    """Read cells as the feature `x` of a file."""

    def column(cells, separator=",", **settings):
        rows = "".join(f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))
        return read(f"id{separator}x\n{rows}", **settings)

    return column
