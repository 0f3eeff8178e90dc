"""Numbers and headings as people read them, the same in the terminal and in the report."""

import math
from numbers import Integral

from coterie.disclosure import Disclosure

LONGEST_CELL = 120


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
    return f"{value:#.4g}" if value else "0"


def cell(value: str | float | None, as_share: bool = False) -> str:
    if isinstance(value, str):
        return value if len(value) <= LONGEST_CELL else value[: LONGEST_CELL - 1] + "…"
    if value is None or math.isnan(value):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.1%}" if as_share else number(value)


def statements(disclosure: Disclosure) -> dict[str, tuple[str, ...]]:
    """A disclosure's sentences under their headings, without the empty ones."""
    headed = {
        "Reveals": disclosure.reveals,
        "Learns": disclosure.learns,
        "Keeps hidden": disclosure.hidden,
        "What follows": disclosure.follows,
    }
    return {heading: sentences for heading, sentences in headed.items() if sentences}
