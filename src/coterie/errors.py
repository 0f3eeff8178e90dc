"""Errors that a user can act on. Their text stays with the party that raised them."""

from collections.abc import Iterable
from difflib import get_close_matches


class CoterieError(Exception):
    """Names a cause and a fix; the command line shows it without a traceback."""


class PeerError(CoterieError):
    """Another party failed, vanished, or broke the protocol."""

    def __init__(self, peer: str, problem: str) -> None:
        super().__init__(peer, problem)
        self.peer, self.problem = peer, problem

    def __str__(self) -> str:
        return f"{self.peer} {self.problem}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to follow "unknown name": the likely spelling, else the first few choices."""
    names = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    shown = ", ".join(list(names.values())[:20]) or "none"
    return f"Choices: {shown}{', ...' if len(names) > 20 else ''}."
