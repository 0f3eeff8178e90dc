"""What the label and the settings make of a GLM, in either layout of table."""

from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.learn.glm.settings import FamilyName, GlmSettings

_TINY_PENALTY, _LARGEST_PENALTY = 2.0**-20, 500.0


def choose_family(
    table: Table, settings: GlmSettings, classes: list[str] | None
) -> tuple[FamilyName, list[str] | None]:
    """The family, and the classes if it has any."""
    name = settings.family
    if name is None:
        few = classes is not None and len(classes) <= 2
        name = "poisson" if table.schema.exposure else "binomial" if few else "gaussian"
    if name != "binomial":
        classes = None
    elif classes is None or len(classes) > 2:
        raise CoterieError(
            f"A binomial model needs a label with two values, but {table.schema.label!r} has "
            f"{len(classes) if classes else 'many'}. Mend the column, or choose another family."
        )
    return name, classes


def choose_penalty(settings: GlmSettings, relative: float) -> float:
    """`relative` is the total weight over `Folded.divisor`."""
    penalty = _TINY_PENALTY if settings.alpha is None else settings.alpha * relative
    if penalty > _LARGEST_PENALTY:
        raise CoterieError(
            f"alpha = {settings.alpha:g} would shrink every coefficient to nearly 0 for this "
            f"label. Choose one under {_LARGEST_PENALTY / relative:.2g}."
        )
    return penalty
