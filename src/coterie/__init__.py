"""Train and use models together while the data stays at home."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coterie.errors import CoterieError, PeerError

if TYPE_CHECKING:
    from coterie.app.api import evaluate, psi, split
    from coterie.app.estimators import Boost
    from coterie.app.party import connect
    from coterie.data.table import Table

__all__ = ["Boost", "CoterieError", "PeerError", "Table", "connect", "evaluate", "psi", "split"]

# Loaded on first use, so that the command line starts at once.
_HOMES = {
    "Boost": "app.estimators",
    "Table": "data.table",
    "connect": "app.party",
    "evaluate": "app.api",
    "psi": "app.api",
    "split": "app.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coterie' has no attribute {name!r}")
    return getattr(import_module(f"coterie.{_HOMES[name]}"), name)
