"""Numbers and headings as people read them, the same in the terminal and in the report."""

import math
from numbers import Integral

from coterie.disclosure import Disclosure

LONGEST_CELL = 120
_MEASURES = {name: name.upper() for name in ("auc", "ks", "rmse", "mae", "psi", "vif")} | {
    "gini": "Gini",
    "brier": "Brier score",
    "logloss": "log loss",
    "r2": "R²",
    "f1": "F1",
    "iv": "IV",
}


def size(count: int) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count} B"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s"


def number(value: float) -> str:
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if isinstance(value, Integral) or 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:#.4g}".removesuffix(".") if value else "0"


def measure(key: str) -> str:
    """A metric's key, or a heading of ours, as words."""
    return " ".join(_MEASURES.get(word, word) for word in key.split("_"))


def cell(value: str | float | None, as_share: bool = False, whole: bool = False) -> str:
    if isinstance(value, str):
        return value if len(value) <= LONGEST_CELL else value[: LONGEST_CELL - 1] + "…"
    if value is None or math.isnan(value):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if as_share:
        return f"{value:.2%}" if 0 < value < 0.01 else f"{value:.1%}"
    if isinstance(value, float) and not whole and 1e7 <= abs(value) < math.inf:
        return f"{value:.3e}"  # keeps a wide table on the page
    return number(int(value) if whole and abs(value) < 1000 else value)


def statements(disclosure: Disclosure) -> dict[str, tuple[str, ...]]:
    """A disclosure's sentences under their headings, without the empty ones."""
    headed = {
        "Reveals": disclosure.reveals,
        "Learns": disclosure.learns,
        "Keeps hidden": disclosure.hidden,
        "What follows": disclosure.follows,
    }
    return {heading: sentences for heading, sentences in headed.items() if sentences}
