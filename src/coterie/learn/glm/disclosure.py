"""What a GLM reveals.

`solvers`, `inference` and `scoring` hold every opening listed for a vertical table; `horizontal`,
`newton` and `sites.terms` those for a horizontal one.
"""

from coterie.disclosure import Disclosure, mutual, told
from coterie.learn.design import TERMS
from coterie.learn.glm.settings import GlmSettings
from coterie.learn.join import ALIGNMENT
from coterie.learn.sites import meeting
from coterie.learn.sites.categories import FEWEST_ROWS


def training(label_holder: bool, settings: GlmSettings) -> Disclosure:
    family = (
        mutual(
            "The model's family, which says what kind of label there is; for SGD, whether rows "
            "have weights.",
            "family",
            perhaps=["weighted"],
        ),
    )
    secrets = (
        "Labels, weights, residuals and gradients." if label_holder else "Residuals and gradients."
    )
    statement = Disclosure(
        reveals=family if label_holder else (),
        learns=(
            *(() if label_holder else family),
            mutual(
                "After each iteration, one bit: whether the fit has converged. If it never does, "
                "one more: whether it stayed in range. If IRLS does, one more: whether any terms "
                "are collinear.",
                "converged",
                perhaps=["in range", "regular"],
            ),
        ),
        hidden=("Your column names and values.", secrets),
    )
    if not settings.coefficients:
        return (
            ALIGNMENT
            + TERMS.covering("terms")
            + statement
            + Disclosure(hidden=("Every coefficient, even from you.",))
        )
    units = mutual(
        "Two numbers that put results in the label's unit: its spread, and its dispersion or a "
        "weighted total of labels or rows.",
        "units",
    )
    return (
        ALIGNMENT
        + TERMS.covering("terms")
        + statement
        + Disclosure(
            reveals=(
                units
                if label_holder
                else told(
                    "To the label holder, the dispersion, as one or two sums over all rows.",
                    perhaps=["dispersion"],
                ),
            ),
            learns=(
                mutual(
                    "Your own coefficients and their standard errors, and no other party's.",
                    "coefficients",
                ),
                told(
                    "The model's dispersion, as one or two sums over all rows.",
                    perhaps=["dispersion"],
                )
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


def between_sites(sites: int, settings: GlmSettings) -> Disclosure:
    opened = [
        mutual(
            "Beyond that, over all sites' rows: each number column's count of values, mean and "
            "spread, and the rows in each listed category and in each column's gaps, from "
            f"{FEWEST_ROWS} up.",
            *(["terms: flags"] if sites == 2 else []),
            perhaps=["terms: totals", "terms: sums"],
        ),
        mutual(
            "Over all sites' rows: the total weight, the label's mean and (if Gaussian) spread, "
            "and with an offset or exposure, the sums that fit the best constant.",
            "label: sums",
            "label: flags",
        ),
        mutual(
            "For each of those sums, the largest site's part to within a factor of 256.",
            "scale: flags",
        ),
    ]
    follows: tuple[str, ...]
    if sites == 2:
        opened.append(
            mutual(
                "The coefficients after each iteration, and bits: whether the fit is in range, has "
                "converged and has collinear terms, and how often the Hessian had to be divided by "
                "16 to fit fixed point. Gradients and Hessians stay in shares.",
                "step",
                "converged",
                "in range: flags",
                perhaps=["regular"],
            )
        )
        follows = (
            "The other site can subtract its own rows, and has those counts, means and spreads for "
            "yours. A column that is constant at your site shows its value.",
            "At the optimum the two gradients cancel, so the other site has yours there: each "
            "term's sum of residuals. Each iteration gives it one more equation for each term. "
            "That gives away the label of a row that is your only one in a category.",
        )
    else:
        opened.append(
            mutual(
                "In each iteration, the gradient and the Hessian summed over all sites, and "
                "whether they are in range.",
                "gradient: sums",
                "Hessian: sums",
                "in range: flags",
            )
        )
        follows = (
            "The sums hold weighted cross-products of every pair of terms, and of each term with "
            "the label. A row that is alone in a pair of categories shows that it exists, and one "
            "that alone differs in a number column shows all its values.",
        )
    if settings.coefficients:
        opened.append(
            mutual(
                "Standard errors, and in a family with a dispersion, Pearson's statistic and the "
                "number of rows with any weight, over all sites.",
                *(["variances"] if sites == 2 else []),
                perhaps=["dispersion: sums", "dispersion: totals"],
            )
        )
    return meeting.disclosure(sites) + Disclosure(
        reveals=(*opened, mutual("The whole model, which every site keeps.")),
        hidden=("Your columns' smallest and largest values, unless few rows differ from 0.",),
        follows=follows,
    )


def scoring(label_holder: bool) -> Disclosure:
    follows = (
        "A score is a sum. From enough of them the label holder can estimate its own columns' "
        "part, and what is left is the partners' part for each row. If they have few columns "
        "with few values, that gives those values away, though not their meaning.",
    )
    if label_holder:
        return ALIGNMENT + Disclosure(
            reveals=(mutual("Which model you use.", "model"),),
            learns=(told("Each row's score.", "linear predictors"),),
            hidden=("Scores, labels and your columns.",),
            follows=follows,
        )
    return ALIGNMENT + Disclosure(
        reveals=(
            mutual("Which model you use.", "model"),
            told("To the label holder, each row's score.", "linear predictors"),
        ),
        hidden=("Your column names and values, and the coefficients.",),
        follows=follows,
    )
