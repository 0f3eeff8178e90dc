"""Train and use models together while the data stays at home."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coterie.errors import CoterieError, PeerError

if TYPE_CHECKING:
    from coterie import paramserv
    from coterie.app.api import DEALER, correlation, evaluate, psi, split
    from coterie.app.estimators import Boost, ConvergenceWarning, Glm
    from coterie.app.exporting import export
    from coterie.app.party import connect, deal
    from coterie.app.rules import apply, filter, prepare, sample, woe
    from coterie.app.sharding import on_ray
    from coterie.app.statistics import scorecard, stability, summary
    from coterie.data.pipeline.dataset import Dataset
    from coterie.data.pipeline.transforms import RowError
    from coterie.data.records.writer import RecordWriter
    from coterie.data.table import Table
    from coterie.learn.rules.saved import Rules

__all__ = [
    "DEALER",
    "Boost",
    "ConvergenceWarning",
    "CoterieError",
    "Dataset",
    "Glm",
    "PeerError",
    "RecordWriter",
    "RowError",
    "Rules",
    "Table",
    "apply",
    "connect",
    "correlation",
    "deal",
    "evaluate",
    "export",
    "filter",
    "on_ray",
    "paramserv",
    "prepare",
    "psi",
    "sample",
    "scorecard",
    "split",
    "stability",
    "summary",
    "woe",
]

# Loaded on first use, so that the command line starts at once.
_HOMES = {
    "DEALER": "app.api",
    "Boost": "app.estimators",
    "ConvergenceWarning": "app.estimators",
    "Dataset": "data.pipeline.dataset",
    "RecordWriter": "data.records.writer",
    "RowError": "data.pipeline.transforms",
    "Glm": "app.estimators",
    "Rules": "learn.rules.saved",
    "Table": "data.table",
    "apply": "app.rules",
    "connect": "app.party",
    "correlation": "app.api",
    "deal": "app.party",
    "evaluate": "app.api",
    "export": "app.exporting",
    "filter": "app.rules",
    "on_ray": "app.sharding",
    "prepare": "app.rules",
    "psi": "app.api",
    "sample": "app.rules",
    "scorecard": "app.statistics",
    "split": "app.api",
    "stability": "app.statistics",
    "summary": "app.statistics",
    "woe": "app.rules",
}


def __getattr__(name: str) -> Any:
    if name == "paramserv":
        return import_module("coterie.paramserv")
    if name not in _HOMES:
        raise AttributeError(f"module 'coterie' has no attribute {name!r}")
    return getattr(import_module(f"coterie.{_HOMES[name]}"), name)
