"""Draw curves as inline SVG. The legend is left to the browser, which can wrap any name."""

import io
import re
import warnings
from itertools import cycle
from typing import TYPE_CHECKING, Any

from coterie.app.report.figures import Curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MUTED, RULE = "#5c6670", "#e2e5e8"  # as in style.css, like the first two colours
COLOURS = "#0f6b6b", "#c47a1c", "#5a55a8", "#b5486a", "#5c6670", "#4f9bd0"
MOST_DOTS = 12  # a line of more points than this has none

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, so the browser picks fonts for any script
    "text.parse_math": False,
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.formatter.limits": (-3, 5),  # keeps tick labels within the fixed margins
    "grid.color": RULE,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
}


def legend(figure: Curves) -> list[tuple[str, str]]:
    """Each line's name and colour."""
    return list(zip(figure.series, cycle(COLOURS)))


def svg(figure: Curves) -> str:
    import matplotlib as mpl  # slow to import, and many reports have no curve
    from matplotlib.figure import Figure as Canvas

    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        mpl.rcdefaults()  # a user's own style could call for LaTeX or a dark ground
        mpl.rcParams.update(_STYLE)
        canvas = Canvas(figsize=(4.6, 3.2))
        # Fixed margins: a layout engine would draw everything twice.
        _draw(canvas.add_axes((0.155, 0.14, 0.815, 0.8)), figure)
        canvas.savefig(text := io.StringIO(), format="svg", transparent=True)
    # Inline SVG needs neither the XML prologue, nor namespaces, nor metadata.
    drawing = text.getvalue()[text.getvalue().index("<svg") :]
    return re.sub(r' xmlns(:\w+)?="[^"]*"|<metadata>.*?</metadata>', "", drawing, flags=re.DOTALL)


def _draw(axes: "Axes", figure: Curves) -> None:
    from matplotlib.ticker import MaxNLocator

    for rank, (name, colour) in enumerate(legend(figure)):
        x, y = figure.series[name]
        dots = "o" if len(x) <= MOST_DOTS and not figure.rates else ""
        on_top = 3 + 1 / (1 + rank)  # the first line matters most
        axes.plot(x, y, color=colour, lw=1.8, marker=dots, ms=4.5, clip_on=False, zorder=on_top)
        if figure.filled:
            axes.fill_between(x, y, color=colour, alpha=0.1, linewidth=0)
    axes.set(xlabel=figure.x_label, ylabel=figure.y_label)
    if figure.rates:
        axes.set(xlim=(0, 1), ylim=(0, 1))
    elif figure.filled:
        axes.set_ylim(bottom=0)
    dashed: dict[str, Any] = {"color": MUTED, "linewidth": 1, "linestyle": "--"}
    if figure.diagonal:
        limits = *axes.get_xlim(), *axes.get_ylim()
        ends = min(limits), max(limits)
        axes.plot(ends, ends, **dashed)
        axes.set(xlim=ends, ylim=ends)
    if figure.x_mark is not None:
        axes.axvline(figure.x_mark, **dashed)
    whole = all(isinstance(x, int) for line, _ in figure.series.values() for x in line)
    ticks: dict[str, Any] = {"nbins": 6, "steps": [1, 2, 5, 10]}
    axes.xaxis.set_major_locator(MaxNLocator(**ticks, integer=whole, min_n_ticks=2 - whole))
    axes.yaxis.set_major_locator(MaxNLocator(**ticks))
