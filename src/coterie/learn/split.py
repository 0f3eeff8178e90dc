"""Deal rows into a training and a test table: alike at every party, unless each has its own."""

import numpy as np
from pydantic import Field

from coterie.crypto.aes import Stream, derive_key
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError
from coterie.learn.join import ALIGNMENT, require_aligned
from coterie.net.links import Links
from coterie.settings import Settings


class SplitSettings(Settings):
    test: float = Field(0.2, gt=0, lt=1)
    seed: int = 0


def disclosure(horizontal: bool) -> Disclosure:
    return (Disclosure() if horizontal else ALIGNMENT) + Disclosure(
        hidden=("Your ids and columns: the job's seed alone decides where each row goes.",)
    )


def split(links: Links, table: Table, settings: SplitSettings) -> tuple[Table, Table]:
    links.agree({"step": "split", "layout": table.schema.layout, **settings.model_dump()})
    if not table.horizontal:
        require_aligned(links, table)
    count = round(settings.test * len(table))
    if not 0 < count < len(table):
        raise CoterieError(
            f"test = {settings.test} of {len(table):,} rows leaves one part empty. "
            "Choose another share, or bring more rows."
        )
    # AES, unlike NumPy's generators, gives the same order under every version at every party.
    draws = Stream(derive_key("split", settings.seed)).words(len(table))
    tested = draws < np.partition(draws, count)[count]
    return table.take(np.flatnonzero(~tested)), table.take(np.flatnonzero(tested))
