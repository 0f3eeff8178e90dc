"""Pearson correlations and variance inflation factors across parties.

Semi-honest; the arithmetic is `mpc`'s. The correlation matrix of all standardised terms is computed
on shares. Each party learns its own terms' rows of it, and their entries on the inverse's diagonal.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from coterie.arrays import spans
from coterie.data.table import Table
from coterie.disclosure import Disclosure, mutual, told
from coterie.errors import CoterieError
from coterie.learn.design import TERMS, Design, open_widths
from coterie.learn.join import ALIGNMENT, require_aligned
from coterie.learn.scores import side_by_side
from coterie.mpc.engines import engine_for
from coterie.mpc.fixed import total
from coterie.mpc.linear import MAX_ROWS_AT_ONCE, MAX_SOLVED, UNIDENTIFIED, Columns, Factored
from coterie.mpc.matrix import blocks
from coterie.net.links import Links
from coterie.progress import track
from coterie.settings import Settings

_DECIMALS = 4  # all that the fixed point gets right; more would only help to solve for values
_INFLATION_TELLS = (
    "Each inflation factor is an equation in the correlations among the other parties' own terms. "
    "With few terms, it can be solved for them.",
)


class CorrelationSettings(Settings):
    vif: bool = True


@dataclass(frozen=True)
class Correlation:
    pearson: pl.DataFrame  # a row for each own term, and a column for every party's
    vif: pl.DataFrame | None  # null for a term that the others determine


def disclosure(settings: CorrelationSettings) -> Disclosure:
    inflation = (
        (mutual("The variance inflation factor of each of your terms.", "inflation"),)
        if settings.vif
        else ()
    )
    return (
        ALIGNMENT
        + TERMS.covering("terms")
        + Disclosure(
            reveals=(
                told(
                    "To each other party: how each of its terms correlates with each of yours.",
                    "correlations",
                ),
            ),
            learns=(
                told(
                    "How each of your terms correlates with every other party's, unnamed.",
                    "correlations",
                ),
                *inflation,
            ),
            hidden=("Your column names, and the correlations among your own terms.",),
            follows=(
                *(_INFLATION_TELLS if settings.vif else ()),
                "Each correlation is a linear equation in the other party's standardised column. "
                "A term that marks a rare category or a rare missing value gives away those "
                "rows' mean, and a party with about as many terms as there are rows could solve "
                "for whole columns.",
            ),
        )
    )


def correlate(links: Links, table: Table, settings: CorrelationSettings) -> Correlation:
    links.agree({"step": "correlation", **settings.model_dump()})
    require_aligned(links, table)
    design = Design.of(table)
    x, widths = design.standardised(table), open_widths(links, len(design.terms))
    _require_terms(sum(widths.values()), least=1)
    engine, own = engine_for(links), blocks(widths)
    grams = [
        Columns(engine, x[:, rows], widths).gram(engine.public(np.ones(rows.stop - rows.start), 0))
        for rows in track(spans(len(table), MAX_ROWS_AT_ONCE), "correlating")
    ]
    fraction, exponent = np.frexp(len(table))
    matrix = total(grams).halved(int(exponent)).rescale(26) * (1 / fraction)

    pearson = matrix.rescale(16).open_blocks("correlations", links.name, own)
    names = [
        name
        for party, width in widths.items()
        for name in (
            design.names if party == links.name else (f"{party} {i + 1}" for i in range(width))
        )
    ]
    terms = pl.Series("term", design.names, pl.String)
    columns = map(pl.Series, names, pearson.T.clip(-1, 1).round(_DECIMALS))
    vif = None
    if settings.vif:
        factors = Factored(matrix).inverse_diagonal().open_blocks("inflation", links.name, own)
        known = np.where((factors > 0) & (factors < UNIDENTIFIED), factors.round(3), np.nan)
        vif = pl.DataFrame([terms, pl.Series("vif", known, nan_to_null=True)])
    return Correlation(side_by_side([terms, *columns]), vif)


def check(table: Table) -> None:
    _require_terms(len(Design.of(table).terms), least=0)


def _require_terms(count: int, least: int) -> None:
    if not least <= count <= MAX_SOLVED:
        raise CoterieError(
            f"The columns make {count:,} terms that vary, and correlation takes 1 to {MAX_SOLVED}. "
            "Choose other columns."
        )
