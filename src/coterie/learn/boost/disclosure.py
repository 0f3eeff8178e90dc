"""What sealed boosting reveals. `sealed` and `scoring` hold every opening listed here."""

from coterie.disclosure import Disclosure, mutual, told
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.join import ALIGNMENT

_PATHS_ADD_UP = (
    "Directions add up. A label holder that can link and order one column's splits can, over about "
    "a hundred trees, roughly rank the rows by the partner's columns that the model leans on. "
    "Where a partner's columns are sensitive, set shared = true, which closes this."
)
_PARTNER_INFERS = (
    "A partner knows the rows of a node whose ancestors it all won, and that its winning splits "
    "bear on the label. Its first split alone can rank the label well above chance, up to sign, "
    "and a large node that stops early has nearly one label. If the label holder's columns are few "
    "or weak, the partner wins nearly every node, and can group most rows by their labels."
)


def training(label_holder: bool, settings: BoostSettings, validating: bool) -> Disclosure:
    statement = ALIGNMENT + _told(
        label_holder,
        by_holder=(
            told(
                "The trees' shapes: how many there are in a round (one, or one for each class), "
                "and how many nodes each has at each depth.",
                "trees a round",
                "nodes",
                "go on",
                "trees kept",
            ),
            told(
                "Which nodes a partner won, and with which of its own candidate splits (told to "
                "that partner alone).",
                "nodes won",
                perhaps=["winning candidates"],
            ),
        ),
        by_partner=(
            told(
                "How many candidate splits a partner has, counting any that it repeats.",
                "candidates",
            ),
            told(
                "For each node, the rounded gain of each partner that beats the label holder's "
                "best.",
                "best score",
            ),
            told(
                "At a split that a partner won, which way the node's own rows go.",
                perhaps=["directions"],
            ),
            told(
                "At a split that a partner won, its monotone constraint, if any.",
                perhaps=["monotone"],
            ),
        ),
    )
    if validating:
        statement += _told(
            label_holder,
            by_holder=(
                told(
                    "After how many rounds training stops, and how many are kept.",
                    "go on",
                    "trees kept",
                ),
            ),
            by_partner=(
                told(
                    "Which way each validation row goes at partners' splits on its path.",
                    perhaps=["directions"],
                ),
            ),
        )
    if settings.seen_by(None).monotone_constraints:
        named = ("Who has each column that monotone_constraints names for all parties.",)
        statement += Disclosure(reveals=named, learns=named).covering("constraints")
    hidden = (
        (
            "Labels, weights, gradients, leaf values and gains.",
            "Your column names, values and thresholds, and rows' directions at your splits.",
        )
        if label_holder
        else (
            "Your column names, values, thresholds and histograms, and any sample of columns.",
            "Which way a row would go at a split that it does not reach.",
        )
    )
    return statement + Disclosure(hidden=hidden, follows=(_PARTNER_INFERS, _PATHS_ADD_UP))


def _told(
    label_holder: bool, by_holder: tuple[str, ...] = (), by_partner: tuple[str, ...] = ()
) -> Disclosure:
    """Partners tell the label holder, and it tells them; they tell each other nothing."""
    return Disclosure(by_holder, by_partner) if label_holder else Disclosure(by_partner, by_holder)


def scoring(label_holder: bool) -> Disclosure:
    follows = (
        _PATHS_ADD_UP,
        "A label holder that scores one id again with other values of its own reaches other "
        "splits. Scoring runs only when all parties start it, so agree on how often it does.",
    )
    if label_holder:
        return ALIGNMENT + Disclosure(
            reveals=(mutual("Which model you use.", "model"),),
            learns=(
                told(
                    "Each row's score, and which way it goes at partners' splits on its path.",
                    perhaps=["directions"],
                ),
            ),
            hidden=("Scores, labels, your columns, and every row's path.",),
            follows=follows,
        )
    return ALIGNMENT + Disclosure(
        reveals=(
            mutual("Which model you use.", "model"),
            told("Which way each row goes at your splits on its path.", perhaps=["directions"]),
        ),
        hidden=("Your column names, values and thresholds; directions off a row's own path.",),
        follows=follows,
    )
