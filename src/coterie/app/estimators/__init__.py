"""Models with scikit-learn's manners. They take tables as the calls in `api` do."""

from pathlib import Path
from typing import Any

from coterie.app.estimators.base import Estimator, saved_kind
from coterie.app.estimators.boost import Boost
from coterie.app.estimators.glm import ConvergenceWarning, Glm

__all__ = ["Boost", "ConvergenceWarning", "Estimator", "Glm", "load_model"]


def load_model(folder: Path) -> Estimator[Any, Any]:
    """A saved model of whichever kind its manifest names."""
    return Glm.load(folder) if saved_kind(folder) == "glm" else Boost.load(folder)
