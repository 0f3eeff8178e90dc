"""What a step can show in the report. Each kind is drawn by its macro in figures.html."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import polars as pl

from coterie.app.report import formats

Cell = str | float | None
Line = tuple[Sequence[float], Sequence[float]]  # x and y


@dataclass(frozen=True)
class Figure:
    macro: ClassVar[str]
    leads: ClassVar[bool] = False  # opens its section, in place of the list of metrics
    title: str
    caption: str

    @property
    def wide(self) -> bool:
        """Whether it takes the page's whole width, rather than half."""
        return False


@dataclass(frozen=True)
class Curves(Figure):
    """Named lines on one pair of axes. A legend appears if there are several."""

    macro = "curves"
    series: Mapping[str, Line]
    x_label: str
    y_label: str
    _: KW_ONLY
    diagonal: bool = False  # draw y = x, to compare the lines with
    rates: bool = False  # both axes run from 0 to 1
    filled: bool = False  # shade the area under each line
    x_mark: float | None = None  # draw an upright line here, such as at the best tree


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    partner: bool = False


@dataclass(frozen=True)
class Bars(Figure):
    """Laid out by the browser, which can wrap a long column name in any script."""

    macro = "bars"
    bars: Sequence[Bar]
    as_shares: bool = False  # print each value as a share of the total


@dataclass(frozen=True)
class Shares(Figure):
    """Two distributions over the same bins, as pairs of bars."""

    macro = "shares"
    names: tuple[str, str]
    bins: Sequence[tuple[str, float, float]]


@dataclass(frozen=True)
class Histograms(Figure):
    """Many small ones, laid out by the browser."""

    macro = "histograms"
    columns: Sequence[tuple[str, float, float, Sequence[int]]]  # name, both ends, counts

    @property
    def wide(self) -> bool:
        return True


@dataclass(frozen=True)
class Grid(Figure):
    """A table of text and numbers. A long one is folded, and a very long or wide one is cut."""

    macro = "grid"
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    _: KW_ONLY
    shares: Collection[str] = ()  # the headings of columns to print as percentages
    shaded: bool = False  # tint each number by its share of its row

    @classmethod
    def of(
        cls, title: str, caption: str, frame: pl.DataFrame, shares: Collection[str] = ()
    ) -> Self:
        """A frame whose column names are ours, not the user's: they are spelled as words."""
        header = [formats.measure(name) for name in frame.columns]
        return cls(title, caption, header, frame.rows(), shares=[*map(formats.measure, shares)])

    @property
    def wide(self) -> bool:
        return len(self.header) > 4

    def text_columns(self) -> set[int]:
        return {at for row in self.rows for at, cell in enumerate(row) if isinstance(cell, str)}

    def whole_columns(self) -> set[int]:
        """Those that need no decimals, such as counts that were summed as weights."""
        cells = ((at, cell) for row in self.rows for at, cell in enumerate(row))
        broken = {at for at, cell in cells if isinstance(cell, float) and not cell.is_integer()}
        return set(range(len(self.header))) - broken


@dataclass(frozen=True)
class Matrix(Figure):
    """Numbers from -1 to 1, shaded by sign and size. Each row starts with its name."""

    macro = "matrix"
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def wide(self) -> bool:
        return True


@dataclass(frozen=True)
class Comparison(Grid):
    """A step's metrics beside those of a rival. The last column is the improvement."""

    macro = "comparison"
    leads = True
