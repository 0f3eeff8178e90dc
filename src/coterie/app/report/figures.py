"""What a step can show in the report. Each kind is drawn by its macro in figures.html."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import polars as pl

Cell = str | float | None
Line = tuple[Sequence[float], Sequence[float]]  # x and y


@dataclass(frozen=True)
class Figure:
    macro: ClassVar[str]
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
class Curve(Figure):
    """One line."""

    macro = "curve"
    x: Sequence[float]
    y: Sequence[float]
    x_label: str
    y_label: str
    diagonal: bool = False

    def as_curves(self) -> Curves:
        line = {self.y_label: (self.x, self.y)}
        labels = self.x_label, self.y_label
        return Curves("", "", line, *labels, diagonal=self.diagonal, rates=self.diagonal)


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
        """A frame whose column names are ours, not the user's: underscores become spaces."""
        header = [name.replace("_", " ") for name in frame.columns]
        spaced = [name.replace("_", " ") for name in shares]
        return cls(title, caption, header, frame.rows(), shares=spaced)

    @property
    def wide(self) -> bool:
        return len(self.header) > 4

    def text_columns(self) -> set[int]:
        return {at for row in self.rows for at, cell in enumerate(row) if isinstance(cell, str)}
