"""What serving reveals. `protocol` and each model's `scoring` hold every opening listed here."""

from typing import Any

from coterie.app.estimators import Estimator
from coterie.app.serving.caps import Caps
from coterie.disclosure import Disclosure, mutual, told

_ALONE = Disclosure(hidden=("Requests and scores: you hold the whole model, and send nothing.",))
_SAME = mutual("Which model you use, and your number of id columns.", "model", "settings")
_ASKED = told(
    "Each id that the label holder asks for, and when, even if the partner lacks it.",
    "batch size",
    perhaps=["ids"],
)
_ANSWERED = told(
    "For each id asked for, whether a partner has it, or has reached a cap.", perhaps=["verdicts"]
)
_SEVERAL = told("For each id asked for, whether all partners accepted it.", perhaps=["accepted"])
_OTHERS = (
    "From which ids all accepted, a partner can tell whether the other partners also hold an id of "
    "its own. Where there is only one other, that is exactly whether that one does, caps aside."
)
_SCORES = told(
    "To the label holder, each accepted row's score.", perhaps=["margins", "linear predictors"]
)
_PATHS = told(
    "To the label holder, which way each accepted row goes at a partner's splits on its path.",
    perhaps=["directions"],
)
_GUESSING = "A label holder that asks for guessed ids finds out which of them a partner holds."
_REPEATS_ON_SHARES = (
    "The label holder may score one id again with other values of its own. Comparing scores, "
    "across such queries and across ids, it can work out the partners' joint effect on each row, "
    "and for trees, group the rows whose partners' values fall on the same sides of the splits."
)
_REPEATS_SEALED = (
    "The label holder may score one id again with other values of its own, and so reach other "
    "splits. A few dozen such queries can show that row's direction at nearly all of a partner's "
    "splits, and over many ids, roughly rank them by the partner's columns."
)
_CHANGES = "Asking for an id on different days shows whether a partner's values for it changed."


def relayed_by(dealer: str) -> Disclosure:
    """What a dealer adds, whatever the model, by being the listener."""
    sizes = (
        f"The dealer, {dealer}, relays encrypted messages. Their sizes and timing show it each "
        "batch's number of ids, their total length, and how many were scored."
    )
    return Disclosure(follows=(sizes,))


def serving(model: Estimator[Any, Any], caps: Caps) -> Disclosure:
    if model.horizontal_:
        return _ALONE
    several = len(model.manifest_.partners) > 1
    by_holder = (_ASKED, *[_SEVERAL] * several)
    by_partner = (_ANSWERED, _SCORES if model.on_shares else _PATHS)
    repeats = _REPEATS_ON_SHARES if model.on_shares else _REPEATS_SEALED
    follows = (_GUESSING, *[_OTHERS] * several, repeats, _CHANGES)
    if model.holds_label_:
        hidden = ("Scores, and your features, whether from your table or from a request.",)
        return Disclosure((_SAME, *by_holder), by_partner, hidden, follows)
    capped = (
        f"You answer at most {caps.per_id:,} queries a day for each id, and {caps.total:,} in all, "
        "unknown ids included. Caps slow these inferences, and do not prevent them."
    )
    hidden = ("Your column names, values and thresholds, and ids that are not asked for.",)
    return Disclosure((_SAME, *by_partner), by_holder, hidden, (*follows, capped))
