"""What sealed boosting reveals. `sealed` and `scoring` hold every opening listed here."""

from coterie.disclosure import Disclosure
from coterie.learn.join import ALIGNMENT

_PATHS_ADD_UP = (
    "Directions add up. A label holder that can link and order one column's splits can, over about "
    "a hundred trees, roughly rank the rows by the partner's columns that the model leans on."
)
_PARTNER_INFERS = (
    "A partner knows the rows of a node whose ancestors it all won, and that its winning splits "
    "bear on the label. Its first split alone can rank the label well above chance, up to sign, "
    "and a large node that stops early has nearly one label. If the label holder's columns are few "
    "or weak, the partner wins nearly every node, and can group most rows by their labels."
)


def training(label_holder: bool) -> Disclosure:
    if label_holder:
        return ALIGNMENT + Disclosure(
            reveals=(
                "The trees' shapes: how many nodes each has at each depth.",
                "To each partner: which nodes it won, and with which of its own candidate splits.",
            ),
            learns=(
                "How many candidate splits each partner has.",
                "For each node, the rounded gain of each partner that beats your own best split.",
                "At a partner's split, which way the node's own rows go.",
            ),
            hidden=(
                "Labels, gradients, leaf weights and gains.",
                "Your column names, values and thresholds, and rows' directions at your splits.",
            ),
            follows=(_PARTNER_INFERS, _PATHS_ADD_UP),
        )
    return ALIGNMENT + Disclosure(
        reveals=(
            "How many candidate splits you have.",
            "For each node, your best split's rounded gain, if it beats the label holder's own.",
            "At each of your splits, which way the node's own rows go.",
        ),
        learns=(
            "The trees' shapes: how many nodes each has at each depth.",
            "Which nodes you won, and with which of your own candidate splits.",
        ),
        hidden=(
            "Your column names, values, thresholds and histograms.",
            "Which way a row would go at a split that it does not reach.",
        ),
        follows=(_PATHS_ADD_UP, _PARTNER_INFERS),
    )


def scoring(label_holder: bool) -> Disclosure:
    follows = (
        _PATHS_ADD_UP,
        "A label holder that scores one id again with other values of its own reaches other "
        "splits. Scoring runs only when all parties start it, so agree on how often it does.",
    )
    if label_holder:
        return ALIGNMENT + Disclosure(
            reveals=("Which model you use.",),
            learns=("Each row's score, and which way it goes at partners' splits on its path.",),
            hidden=("Scores, labels, your columns, and every row's path.",),
            follows=follows,
        )
    return ALIGNMENT + Disclosure(
        reveals=("Which model you use, and which way each row goes at your splits on its path.",),
        hidden=("Your column names, values and thresholds; directions off a row's own path.",),
        follows=follows,
    )
