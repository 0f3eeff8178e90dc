"""What a step reveals. Each statement lives beside the code that it describes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

CAVEAT = (
    "These statements hold if every party follows the protocol (the semi-honest model). "
    "The code has not been audited."
)


class Told(str):
    """A sentence that names the openings it covers, as the audit log names them."""

    always: frozenset[str] = frozenset()
    perhaps: frozenset[str] = frozenset()  # with some data only
    both_ways = False  # else "to" under `reveals`, and "from" under `learns`


def told(sentence: str, *always: str, perhaps: Iterable[str] = ()) -> Told:
    tied = Told(sentence)
    tied.always, tied.perhaps = frozenset(always), frozenset(perhaps)
    return tied


def mutual(sentence: str, *always: str, perhaps: Iterable[str] = ()) -> Told:
    """For openings in which every party both sends and receives."""
    tied = told(sentence, *always, perhaps=perhaps)
    tied.both_ways = True
    return tied


@dataclass(frozen=True)
class Disclosure:
    """One party's view of one step, as whole sentences."""

    reveals: tuple[str, ...] = ()  # what the others are told about this party
    learns: tuple[str, ...] = ()  # what this party is told
    hidden: tuple[str, ...] = ()  # what this party never tells
    follows: tuple[str, ...] = ()  # what can be inferred from the facts told

    def covering(self, *openings: str) -> "Disclosure":
        """With all that it reveals and learns tied to `openings`."""
        return replace(
            self,
            reveals=tuple(told(sentence, *openings) for sentence in self.reveals),
            learns=tuple(told(sentence, *openings) for sentence in self.learns),
        )

    def openings(self, certain: bool = False) -> set[tuple[str, str]]:
        """What may open, or is `certain` to, with "to" or "from" the others."""
        return {
            (what, way)
            for usual, sentences in (("to", self.reveals), ("from", self.learns))
            for sentence in sentences
            if isinstance(sentence, Told)
            for what in (sentence.always if certain else sentence.always | sentence.perhaps)
            for way in (("to", "from") if sentence.both_ways else (usual,))
        }

    def __add__(self, other: "Disclosure") -> "Disclosure":
        return Disclosure(
            self.reveals + other.reveals,
            self.learns + other.learns,
            self.hidden + other.hidden,
            self.follows + other.follows,
        )
