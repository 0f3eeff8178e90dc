"""What a step reveals. Each statement lives beside the code that it describes."""

from dataclasses import dataclass

CAVEAT = (
    "These statements hold if every party follows the protocol (the semi-honest model). "
    "The code has not been audited."
)


@dataclass(frozen=True)
class Disclosure:
    """One party's view of one step, as whole sentences."""

    reveals: tuple[str, ...] = ()  # what the others are told about this party
    learns: tuple[str, ...] = ()  # what this party is told
    hidden: tuple[str, ...] = ()  # what this party never tells
    follows: tuple[str, ...] = ()  # what can be inferred from the facts told

    def __add__(self, other: "Disclosure") -> "Disclosure":
        return Disclosure(
            self.reveals + other.reveals,
            self.learns + other.learns,
            self.hidden + other.hidden,
            self.follows + other.follows,
        )
