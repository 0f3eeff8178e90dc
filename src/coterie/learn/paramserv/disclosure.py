"""What training across parties reveals."""

from coterie.disclosure import Disclosure, mutual, told
from coterie.learn.paramserv.balancing import extreme_unit, needed
from coterie.learn.paramserv.settings import Options


def disclosed(options: Options) -> Disclosure:
    decisions = "whether any site asks to stop"
    if options.patience:
        decisions += ", and whether any site's loss is its lowest yet"
    common = Disclosure(
        reveals=(
            mutual(
                "All sites see the options, the arrays' names, shapes and types, and how long each "
                "site takes. The listening site's model goes to all, at the start and after each "
                "epoch.",
                "settings",
                perhaps=["layout", "array"],
            ),
            mutual(
                "How far your checkpoint has come, and whether your model still equals the "
                "listening site's.",
                "standing",
                perhaps=["same model"],
            ),
        ),
        learns=(
            mutual(
                f"You learn the model as it trains, and after each epoch {decisions}.",
                "vote: flags",
            ),
        ),
        hidden=("Your rows, your code and what validate returns are never sent.",),
    )
    return common + _counts(options) + (_summed(options) if options.secure else _OPEN)


def _counts(options: Options) -> Disclosure:
    total, extreme = needed(options)
    learns, follows = [], []
    if total:
        learns.append(mutual("You learn the total of all sites' rows.", perhaps=["rows: totals"]))
        if options.workers == 2:
            follows.append("With two sites, the total of rows gives each the other's count.")
    if extreme:
        unit = "rows" if extreme_unit(options) == 1 else "batches"
        learns.append(
            mutual(
                f"You learn how many {unit} the {'smallest' if extreme == 'min' else 'largest'} "
                "site has, but not its name. If it is yours, you learn a bound on the next site's.",
                perhaps=["rows: flags"],
            )
        )
    if options.balance == "none":
        follows.append(
            "A counter among the pushed arrays, such as an optimiser's steps, tells the sites' "
            "mean number of batches, weighted as the pushes are."
        )
    if options.workers == 3 and total and (extreme or options.balance == "none"):
        follows.append(
            "With three sites, that and the total of rows can tell a site the counts of the other "
            "two, though not which is whose."
        )
    return Disclosure(learns=tuple(learns), follows=tuple(follows))


def _summed(options: Options) -> Disclosure:
    learns = [
        mutual(
            "You learn each round's sum over all sites of their weighted pushes.",
            "totals" if options.clip else "sums",
        )
    ]
    if not options.clip:
        learns.append(
            mutual(
                "You learn the power of two above the others' largest value in each round.",
                "scale: flags",
            )
        )
    follows = [
        "Sites that collude learn the sum over the rest. A site with nearly all the rows, or the "
        "only one whose rows touch some weight, shows through the sum.",
        "Gradients can give away the rows behind them, above all those of small batches.",
        "A second run from the same start with one site fewer gives that site's pushes away.",
        "A resume repeats the sums of an unfinished epoch. If only one site has changed its rows "
        "or code, the others see the change in its pushes.",
    ]
    if 2 in (options.workers, options.min_sites):
        push = "clipped push with that site's noise" if options.noise else "push exactly"
        follows.append(
            "With two sites, each can take its own push from the mean, and so has the other's "
            f"{push}: the secure sum then hides nothing."
        )
    if options.min_sites:
        learns.append(
            mutual(
                "You learn when each site is ready, and after a loss, how far each had come.",
                "ready",
                "still ready",
                perhaps=["progress", "flags"],
            )
        )
        follows.append(
            "If a site is lost, all learn its name. No sum is computed both with it and without, "
            "but the change between nearby rounds gives a rough idea of its pushes. All may also "
            "learn whether any survivor uses all its rows in each push, and the lost site's last "
            "vote on stopping."
        )
    if options.noise:
        follows.append(
            f"The reported epsilon, at delta = {options.delta:g}, covers replacing any or all of "
            "your rows by as many others. It holds against any one other site, and anyone who sees "
            "the model, but not against sites that pool their noise. It does not cover row counts, "
            "timing, failures, the starting model, or decisions to stop."
        )
    return Disclosure(learns=tuple(learns), follows=tuple(follows))


_PUSHED = "layout", "array", "rows", "size"
_OPEN = Disclosure(
    reveals=(
        told(
            "The listening site sees each of your pushes in the clear, and your row count.",
            perhaps=_PUSHED,
        ),
    ),
    learns=(
        told(
            "As the listening site, you see every push and every site's row count.", perhaps=_PUSHED
        ),
        mutual(
            "All learn which batches to work on, and after each epoch, how many pushes each site "
            "has made and how many were discarded.",
            perhaps=["task", "tally"],
        ),
    ),
    follows=(
        "Any site can work out others' pushes from the models that it pulls: a single site's under "
        "asp, in a round that few sites take part in, or with two sites.",
        "Gradients can give away the rows behind them, above all those of small batches.",
    ),
)
