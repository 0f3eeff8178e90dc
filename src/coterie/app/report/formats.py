"""Numbers and headings as people read them, the same in the terminal and in the report."""

from coterie.disclosure import Disclosure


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
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:#.4g}"


def statements(disclosure: Disclosure) -> dict[str, tuple[str, ...]]:
    """A disclosure's sentences under their headings, without the empty ones."""
    headed = {
        "Reveals": disclosure.reveals,
        "Learns": disclosure.learns,
        "Keeps hidden": disclosure.hidden,
        "What follows": disclosure.follows,
    }
    return {heading: sentences for heading, sentences in headed.items() if sentences}
