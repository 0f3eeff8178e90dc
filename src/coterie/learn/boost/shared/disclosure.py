"""What shared trees reveal. `training`, `sums`, `contest` and `scoring` hold every opening."""

from coterie.disclosure import Disclosure, mutual, told
from coterie.learn.join import ALIGNMENT


def training(label_holder: bool) -> Disclosure:
    loss = (
        mutual(
            "Whether the loss is logistic or squared, which says what kind of label there is.",
            "logistic",
        ),
    )
    counts = told("How many candidate splits each party has.", "candidates")
    return ALIGNMENT + Disclosure(
        reveals=(
            *(loss if label_holder else ()),
            counts,
            told(
                "To each party, at which nodes one of its own splits beat all of yours, and which.",
                "winning candidates",
            ),
        ),
        learns=(
            *(() if label_holder else loss),
            counts,
            told(
                "Which nodes you won, and with which of your own candidate splits.",
                "winning candidates",
            ),
        ),
        hidden=(
            *(("Labels, weights and offsets.",) if label_holder else ()),
            "Your column names, values and thresholds, and which way rows go at your splits.",
            "Gradients, histograms, gains and leaf values, even from you.",
        ),
        follows=(
            "A node that is not yours is another party's or is not split. With two parties, a node "
            "above one of yours is therefore almost surely the other's, and each party can tell "
            "roughly how much the other's columns matter.",
            "A party knows the rows of a node whose ancestors it all won, and that its winning "
            "splits bear on the label. Its first split alone can rank the label well above chance, "
            "up to sign. If the others' columns are few or weak, it wins nearly every node, and "
            "can group most rows by their labels.",
            "The label holder can work out which of its own splits would win without partners. "
            "Where another wins, it learns that the partners' columns explain some of the same.",
        ),
    )


def scoring(label_holder: bool) -> Disclosure:
    follows = (
        "Two rows that go the same way at all of the label holder's splits differ in score only "
        "through partners' columns, and equal scores mean the same leaves. From many scores the "
        "label holder can estimate the partners' part of each. With few or shallow trees, or if "
        "partners have few columns with few values, that groups the rows by those values, though "
        "it does not give their meaning.",
        "A label holder that scores one id again with other values of its own learns more of the "
        "partners' part. Scoring runs only when all parties start it, so agree on how often.",
    )
    if label_holder:
        return ALIGNMENT + Disclosure(
            reveals=(mutual("Which model you use.", "model"),),
            learns=(told("Each row's score.", "margins"),),
            hidden=("Scores, labels, your columns, and every row's path.",),
            follows=follows,
        )
    return ALIGNMENT + Disclosure(
        reveals=(
            mutual("Which model you use.", "model"),
            told("To the label holder, each row's score.", "margins"),
        ),
        hidden=("Your column names, values and thresholds, and which way rows go at your splits.",),
        follows=follows,
    )
