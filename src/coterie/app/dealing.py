"""The dealer's place in a job, and what it sees. `mpc.dealer` has the protocol."""

from dataclasses import replace

from coterie.disclosure import Disclosure, mutual, told

_MUST_NOT_COLLUDE = (
    "must collude with nobody: together with any one party, it could unmask all that the others "
    "compute on shares, their columns and labels included."
)
_REQUESTS = (
    "the numbers of rows, and of each party's terms or candidate splits; the kinds of operation, "
    "which show the family or objective and, for SGD, whether rows have weights; the number of "
    "iterations or trees; and the timing."
)
_ASKED = "order", "widths"  # one party asks for all


def serving() -> Disclosure:
    """The dealer's view of a step on shares."""
    return Disclosure(
        reveals=(told("Random numbers, which depend on nobody's data."),),
        learns=(told(f"From any requests for randomness: {_REQUESTS}", perhaps=_ASKED),),
        follows=(
            "You get no id, column, label, share, coefficient or score.",
            f"A dealer {_MUST_NOT_COLLUDE}",
        ),
    )


def served_by(dealer: str) -> Disclosure:
    """What a dealer adds to a data party's view of a step on shares."""
    return Disclosure(
        reveals=(told(f"To the dealer, {dealer}, only this: {_REQUESTS}", perhaps=_ASKED),),
        follows=(f"The dealer, {dealer}, {_MUST_NOT_COLLUDE}",),
    )


def connecting(usual: Disclosure, party: str, dealer: str, listens: bool) -> Disclosure:
    """What connecting tells in a job with a dealer, who may be the listener."""
    relayed = "size and timing of the encrypted messages between the other parties"
    if party != dealer:
        same = f"To the dealer, {dealer}: the same, but it is not told who holds the label."
        if listens:
            same += f" As the listener, it also sees the {relayed}, which can suggest that."
        return usual + Disclosure(reveals=(told(same),))
    return replace(
        usual,
        reveals=(usual.reveals[0], usual.reveals[-1]),
        learns=(
            told("The same of each other party, and whether it fails."),
            mutual(
                "The steps and their shared settings, and how long each step takes.", "settings"
            ),
            *([told(f"As the listener: the {relayed}, in every step.")] if listens else []),
        ),
        hidden=(),
    )
