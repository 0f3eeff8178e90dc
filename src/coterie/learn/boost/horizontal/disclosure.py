"""What horizontal boosting reveals. `training`, `levels` and `sites` hold every opening here."""

from coterie.disclosure import Disclosure, mutual
from coterie.learn.boost.settings import BoostSettings
from coterie.learn.sites import meeting
from coterie.mpc.pool import COARSE


def training(sites: int, settings: BoostSettings) -> Disclosure:
    edges = ["bin edges: flags", *([] if sites == 2 else ["bin edges: totals"])]
    opened = [
        mutual(
            "The bin edges, which are rough quantiles over all sites; any value that fills two "
            "bins; which ranges between them are empty; and whether a column has gaps or rare "
            "text.",
            "flags",
            perhaps=edges,
        ),
        mutual(
            "The whole model, with the sums of gradients and hessians on both sides of every "
            "split.",
            "sums",
        ),
        mutual(
            "The totals of labels, weights and offsets that fit the starting value, and the "
            "largest site's part of each, to a factor of 256.",
            "sums",
            "scale: flags",
        ),
        mutual(
            "For each tree, the size of the largest site's total gradient and hessian, to a factor "
            f"of {COARSE}.",
            "scale: flags",
        ),
        mutual(
            "No histogram: splits are chosen on shares, and only each node's winner opens, with "
            "its sums, even if it proves too weak to keep. If it is just too light, so does the "
            "next best.",
            "winners",
            "sums",
        )
        if sites == 2
        else mutual(
            "Each node's histogram of gradients and hessians, summed over all sites.", "sums"
        ),
    ]
    if settings.early_stopping_rounds:
        how = f"whether, and to a factor of {COARSE} how much," if sites == 2 else "by how much"
        gained = f"After each round, {how} the validation measure gained over all sites."
        opened.append(
            mutual(gained, "gain: flags" if sites == 2 else "gain: totals", "scale: flags")
        )
    follows = (
        "The other site can subtract its own rows. It then has your rough distribution of each "
        "column, and your sums in every leaf, which in the first tree count your rows by label."
        if sites == 2
        else "The first histogram counts all sites' rows in each bin by label. Over many trees, "
        "histograms can pin down rows that are unusual, though not which site has them."
    )
    leaves = "A leaf with very few rows gives away their labels. Raise min_child_weight against it."
    return meeting.disclosure(sites) + Disclosure(
        reveals=tuple(opened),
        hidden=("Your own histograms, gradients and measures.",),
        follows=(follows, leaves),
    )
