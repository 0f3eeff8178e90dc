"""The start of any training on a horizontal table: the sites settle its columns and classes.

Semi-honest. The openings are those of `categories`, the total of rows, and for each column whether
any site holds text in it and, among three or more, how many have values. `disclosure` says so in
words. A sum hides a site only among three, so a column that fewer have is left out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from coterie.data import labels
from coterie.data.schema import MAX_COLUMNS, MAX_ROWS, find_column, fold
from coterie.data.table import Table
from coterie.disclosure import Disclosure, mutual, told
from coterie.errors import CoterieError
from coterie.learn.columns import Column
from coterie.learn.models import new_identity
from coterie.learn.sites.categories import FEWEST_ROWS, open_categories, open_distinct
from coterie.mpc.pool import Pool
from coterie.net.links import Links

_SPELLINGS = 4  # of one class, such as yes, Yes and YES


def disclosure(sites: int) -> Disclosure:
    counts = (
        "Of counts over both sites, only which is the larger and whether each reaches a public "
        "limit. They are compared on shares."
        if sites == 2
        else "Counts of rows over all sites, never one site's: by ranges of values, and by the "
        "first bits of texts' hashes. How many sites have values in each column. Where the "
        "question is whether any site has something, also whether any other than oneself does."
    )
    counted = [] if sites == 2 else ["columns: totals", "categories: totals"]
    opened = (
        mutual(
            "The names of the columns, which all sites share, and whether any site has text in "
            "each.",
            "columns",
            "columns: flags",
        ),
        mutual(
            "The total of rows, the label's classes, and each column's categories that have at "
            f"least {FEWEST_ROWS} rows over all sites, commonest first.",
            "rows: totals",
            perhaps=["classes: flags", "categories: flags"],
        ),
        mutual(counts, perhaps=counted),
    )
    follows = (
        "With two sites, whatever is true of both and not of your rows is true of the other's: "
        "its number of rows, and any category or class that you lack."
        if sites == 2
        else "Sites that collude can subtract their own rows, and have the sums over the rest. If "
        "one site has nearly all the rows, or the only ones of a class or range, sums describe it, "
        "and two such sites can each work out the other's."
    )
    again = "Two runs that differ only in one site's rows give away the difference."
    return Disclosure(
        reveals=opened,
        learns=(told("The same."),),
        hidden=("Your ids and rows, and the spelling of any rare text but a label.",),
        follows=(follows, again),
    )


@dataclass(frozen=True)
class Meeting:
    pool: Pool
    identity: dict[str, Any]  # the fields of a `ModelManifest`
    table: Table  # this site's, with gaps for the values that are left out
    rows: int  # over all sites
    columns: list[Column]  # the same at every site, in the first one's order and spelling

    def open_classes(self, most: int) -> list[str] | None:
        """All sites' labels in order, as `labels.classes` gives them; None if over `most`."""
        table, own = self.table, labels.classes(self.table)
        with self.pool.about("classes"):
            if self.pool.open_any(np.array([own is None or len(own) > most]))[0]:
                return None
            spellings = most * (_SPELLINGS if self.open_has_text_label() else 1)
            words = open_distinct(self.pool, labels.words(table), self.rows, spellings)
        found = None if words is None else labels.in_order(words, table.schema)
        return found if found is not None and len(found) <= most else None

    def open_has_text_label(self) -> bool:
        text = not self.table.frame[str(self.table.schema.label)].dtype.is_numeric()
        with self.pool.about("classes"):
            return bool(self.pool.open_any(np.array([text]))[0])


def meet(links: Links, table: Table) -> Meeting:
    schema = table.schema
    require_crowd(table)
    amounts = {role: getattr(schema, role) is not None for role in ("offset", "exposure")}
    links.agree({"positive": schema.positive, **amounts, "combine": schema.combine})
    names, pool = _common_columns(links, table), Pool(links)
    with pool.about("rows"):
        rows = int(pool.open_total(np.array([len(table)]))[0])
    if not len(table) <= rows <= MAX_ROWS:
        raise CoterieError(f"The sites have over {MAX_ROWS:,} rows in all. Set `rows` at each.")
    own_text = {fold(name) for name, kind in schema.features.items() if kind == "text"}
    with pool.about("columns"):
        is_text = pool.open_any(np.array([fold(name) in own_text for name in names], np.bool_))
        table, left_out = _open_crowded(pool, len(links.parties), table, names)
    texts = [name for name, text in zip(names, is_text, strict=True) if text]
    with pool.about("categories"):
        lists = open_categories(pool, [table.texts(name).drop_nulls() for name in texts], rows)
    categories = dict(zip(texts, lists, strict=True))
    columns = [Column(name=name, categories=categories.get(name)) for name in names]
    identity = new_identity(links, table, links.name) | {"left_out": left_out}
    return Meeting(pool, identity, table, rows, columns)


def require_crowd(table: Table) -> None:
    labels.require_labels(table)
    weights = labels.weights(table)
    if (len(table) if weights is None else np.count_nonzero(weights)) < FEWEST_ROWS:
        raise CoterieError(
            f"Each site needs at least {FEWEST_ROWS} rows with a weight above 0, or sums would "
            "give its rows or another's away. Add rows, or leave this site out of the job."
        )


def _open_crowded(
    pool: Pool, sites: int, table: Table, names: list[str]
) -> tuple[Table, tuple[str, ...]]:
    """The table without the values that sums would not hide, and the columns that lost some."""
    own = [table.frame[find_column(name, list(table.schema.features))] for name in names]
    counts = np.array([c.is_finite().sum() if c.dtype.is_float() else c.count() for c in own])
    exposed = (counts < FEWEST_ROWS) & (sites == 2)
    if sites > 2:
        holders = pool.open_total((counts >= FEWEST_ROWS).astype(np.int64))
        exposed = holders < 3
        counts += holders  # so that a site with no values hears of the others' too
    gaps = [pl.lit(None, own[at].dtype).alias(own[at].name) for at in np.flatnonzero(exposed)]
    lost = tuple(names[at] for at in np.flatnonzero(exposed & (counts > 0)))
    return table.with_frame(table.frame.with_columns(gaps)) if gaps else table, lost


def _common_columns(links: Links, table: Table) -> list[str]:
    named = links.announce("columns", list(table.schema.features), list[str])
    first, names = next(iter(named.items()))
    for site, theirs in named.items():
        for having, lacking in (first, site), (site, first):
            known = set(map(fold, named[lacking]))
            if extra := [name for name in named[having] if fold(name) not in known]:
                raise CoterieError(
                    f"{having} has the column {extra[0][:100]!r}, and {lacking} has not. All sites "
                    "need the same features: add it, rename it or `drop` it."
                )
        if len(theirs) != len(names) or len(theirs) > MAX_COLUMNS:
            raise CoterieError(f"Columns at {site} or {first} differ only in case. Rename one.")
    if not names:
        raise CoterieError("The table has no features to learn from. Check `columns` and `drop`.")
    return names
