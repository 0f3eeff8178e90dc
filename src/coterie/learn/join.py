"""Join the parties' tables on their common ids, or check that they are joined already.

One party leads a private set intersection (`crypto.psi`) with each of the others, then tells each
only which ids are common to all. Rows end in the order of their ids, which all can work out alone.
"""

import hashlib
from functools import reduce
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from coterie.crypto import psi
from coterie.crypto.curve import open_equality
from coterie.data.ids import sorting_order
from coterie.data.schema import MAX_ROWS
from coterie.data.table import Table
from coterie.disclosure import Disclosure, told
from coterie.errors import CoterieError
from coterie.net.links import Links

ALIGNMENT = Disclosure(
    reveals=(
        "Your numbers of rows and id columns, and whether your ids and their order equal each "
        "other party's.",
    ),
    learns=("Each other party's row count, and whether its ids and their order equal yours.",),
).covering("size", "equality")


def disclosure(label_holder: bool, parties: int) -> Disclosure:
    ids = "matches", "common ids"  # one goes each way, and the sizes can decide which
    statement = Disclosure(
        reveals=(
            told(
                "Which of your ids all parties hold, your row count and your number of id columns.",
                "size",
                perhaps=ids,
            ),
        ),
        learns=(
            told("The ids that all parties hold, and each party's row count.", "size", perhaps=ids),
        ),
        hidden=("Every other id, every other column, and the order of your file.",),
        follows=(
            "For each of its own ids, a party learns whether it is in the join. One that lists "
            "guessed ids can test them, so agree on how many rows each party brings.",
        ),
    )
    if parties == 2:
        return statement
    if label_holder:
        return statement + Disclosure(
            learns=("Which of your ids each single partner holds.",)
        ).covering("matches")
    return statement + Disclosure(
        reveals=(
            told(
                "To the label holder: which of its ids you hold, even if another party lacks them.",
                perhaps=["matches"],
            ),
        ),
        follows=("If nobody names a label, the first party by name has the label holder's part.",),
    )


class _Size(BaseModel):
    rows: Annotated[int, Field(ge=1, le=MAX_ROWS)]
    id_columns: int
    has_label: bool


def join(links: Links, table: Table) -> Table:
    table.require_unique_ids()
    links.agree({"step": "psi"})
    sizes = _sizes(links, table)
    if len(sizes) == 2:  # both learn the same, and it is cheaper for the smaller one to ask
        leader = min(sizes, key=lambda party: sizes[party].rows)
    else:
        leader, *others = [party for party, size in sizes.items() if size.has_label] or [*sizes][:1]
        if others:
            raise CoterieError(f"{leader} and {others[0]} each name a label. Keep one.")

    keys = _keys(table)
    if links.name == leader:
        channels = links.channels.items()
        places = {party: psi.ask(channel, keys, sizes[party].rows) for party, channel in channels}
        rows = np.flatnonzero(reduce(np.minimum, places.values()) != psi.ABSENT)
        for party, channel in channels:
            psi.open_matches(channel, places[party][rows], sizes[party].rows)
    else:
        channel = links.channels[leader]
        rows = psi.learn_matches(channel, psi.answer(channel, keys, sizes[leader].rows))
    if not len(rows):
        raise CoterieError(
            "The parties have no id in common. Ids are compared as exact text, so check that all "
            "use the same columns, in the same order and spelling (leading zeros, prefixes, case)."
        )
    rows.sort()  # the answerer's are shuffled, and text is gathered faster in order
    return table.take(rows[sorting_order([table.frame[n].gather(rows) for n in table.schema.ids])])


def require_aligned(links: Links, table: Table) -> None:
    counts = {party: size.rows for party, size in _sizes(links, table).items()}
    advice = "Join the tables with a psi step first."
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{party} has {rows:,}" for party, rows in counts.items())
        raise CoterieError(f"The parties' rows do not match: {listed}. {advice}")
    keys = _keys(table)
    digest = hashlib.sha256(keys.str.len_bytes().to_numpy().astype("<u4").tobytes())
    digest.update(keys.str.join("").item().encode())
    equal = [open_equality(channel, digest.digest()) for channel in links.channels.values()]
    if not all(equal):
        raise CoterieError(
            f"The parties' rows do not have the same ids in the same order. {advice}"
        )


def find_label_holder(links: Links, table: Table) -> str:
    holders = [party for party, holds in who_has_a_label(links, table).items() if holds]
    if len(holders) != 1:
        found = f"{' and '.join(holders)} do" if holders else "none does"
        raise CoterieError(
            f"This step needs exactly one party to name a label, but {found}. "
            "Set `label` in the table of that party alone."
        )
    return holders[0]


def who_has_a_label(links: Links, table: Table) -> dict[str, bool]:
    require_vertical(table)
    return links.announce("has label", table.schema.label is not None, bool)


def require_vertical(table: Table) -> None:
    if table.horizontal:
        raise CoterieError(
            "This needs a vertical table, whose parties have the same rows. A horizontal one goes "
            "with split, boost, glm, predict, evaluate, summary, stability and scorecard."
        )


def _sizes(links: Links, table: Table) -> dict[str, _Size]:
    require_vertical(table)
    schema = table.schema
    ours = _Size(rows=len(table), id_columns=len(schema.ids), has_label=schema.label is not None)
    sizes = links.announce("size", ours, _Size)
    if len({size.id_columns for size in sizes.values()}) > 1:
        listed = ", ".join(f"{party} names {size.id_columns}" for party, size in sizes.items())
        raise CoterieError(f"All parties must name equally many id columns, but {listed}.")
    return sizes


def _keys(table: Table) -> pl.Series:
    """One text for each row. Lengths keep ("ab", "c") apart from ("a", "bc")."""
    *leading, last = (table.frame[name] for name in table.schema.ids)
    for part in reversed(leading):
        last = part.str.len_bytes().cast(pl.String) + ":" + part + last
    return last
