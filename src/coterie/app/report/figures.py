"""What a step can show in the report. Each kind is drawn by its macro in figures.html."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

ACCENT, MUTED, RULE = "#0f6b6b", "#5c6670", "#e2e5e8"  # as in style.css


@dataclass(frozen=True)
class Figure:
    macro: ClassVar[str]
    title: str
    caption: str


@dataclass(frozen=True)
class Curve(Figure):
    macro = "curve"
    x: Sequence[float]
    y: Sequence[float]
    x_label: str
    y_label: str
    diagonal: bool = False  # both axes are rates, to be compared with y = x

    def svg(self) -> str:
        import matplotlib as mpl  # slow to import, and many reports have no curve
        from matplotlib.figure import Figure as Canvas
        from matplotlib.ticker import MaxNLocator

        with mpl.rc_context(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
            mpl.rcdefaults()  # a user's own style could call for LaTeX or a dark ground
            mpl.rcParams.update(_STYLE)
            canvas = Canvas(figsize=(4.6, 3.4), layout="constrained")
            axes = canvas.subplots()
            dots = "o" if len(self.x) <= 12 and not self.diagonal else ""
            axes.plot(self.x, self.y, color=ACCENT, lw=2, marker=dots, clip_on=False, zorder=3)
            axes.set(xlabel=self.x_label, ylabel=self.y_label)
            if self.diagonal:
                axes.plot([0, 1], [0, 1], color=MUTED, linewidth=1, linestyle="--")
                axes.fill_between(self.x, self.y, color=ACCENT, alpha=0.07, linewidth=0)
                axes.set(xlim=(0, 1), ylim=(0, 1))
            elif all(isinstance(x, int) for x in self.x):
                axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
            canvas.savefig(text := io.StringIO(), format="svg", transparent=True)
        # Inline SVG needs neither the XML prologue, nor namespaces, nor metadata.
        svg = text.getvalue()[text.getvalue().index("<svg") :]
        return re.sub(r' xmlns(:\w+)?="[^"]*"|<metadata>.*?</metadata>', "", svg, flags=re.DOTALL)


_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, so the browser picks fonts for any script
    "text.parse_math": False,
    "font.size": 9,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "grid.color": RULE,
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
}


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
