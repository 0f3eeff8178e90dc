"""What a GLM reveals. `solvers`, `inference` and `scoring` hold every opening listed here."""

from coterie.disclosure import Disclosure
from coterie.learn.design import TERMS
from coterie.learn.glm.settings import GlmSettings
from coterie.learn.join import ALIGNMENT


def training(label_holder: bool, settings: GlmSettings) -> Disclosure:
    family = (
        "The model's family, which says what kind of label there is; for SGD, whether rows have "
        "weights.",
    )
    secrets = (
        "Labels, weights, residuals and gradients." if label_holder else "Residuals and gradients."
    )
    statement = Disclosure(
        reveals=family if label_holder else (),
        learns=(
            *(() if label_holder else family),
            "After each iteration, one bit: whether the fit has converged. If it never does, one "
            "more: whether it stayed in range. If IRLS does, one more: whether any terms are "
            "collinear.",
        ),
        hidden=("Your column names and values.", secrets),
    )
    if not settings.coefficients:
        return (
            ALIGNMENT
            + TERMS
            + statement
            + Disclosure(hidden=("Every coefficient, even from you.",))
        )
    units = (
        "Two numbers that put results in the label's unit: its spread, and its dispersion or a "
        "weighted total of labels or rows."
    )
    return (
        ALIGNMENT
        + TERMS
        + statement
        + Disclosure(
            reveals=(units,) if label_holder else (),
            learns=(
                "Your own coefficients and their standard errors, and no other party's.",
                "The model's dispersion, as one or two sums over all rows."
                if label_holder
                else units,
            ),
            follows=(
                "With its coefficients a partner can compute its own part of every row's score, "
                "which ranks the label as well as its columns do. The coefficient of a rare "
                "category or of a rare missing value gives away those rows' labels.",
                "Standard errors show how far the other parties' columns can stand in for one's "
                "own.",
            ),
        )
    )


def scoring(label_holder: bool) -> Disclosure:
    follows = (
        "A score is a sum. From enough of them the label holder can estimate its own columns' "
        "part, and what is left is the partners' part for each row. If they have few columns "
        "with few values, that gives those values away, though not their meaning.",
    )
    if label_holder:
        return ALIGNMENT + Disclosure(
            reveals=("Which model you use.",),
            learns=("Each row's score.",),
            hidden=("Scores, labels and your columns.",),
            follows=follows,
        )
    return ALIGNMENT + Disclosure(
        reveals=("Which model you use, and to the label holder, each row's score.",),
        hidden=("Your column names and values, and the coefficients.",),
        follows=follows,
    )
