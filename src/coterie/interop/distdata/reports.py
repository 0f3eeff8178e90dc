"""Measures and tables of findings as a DistData report, with a tab for each."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from coterie.data.distdata import messages
from coterie.interop.distdata.documents import type_name, write_document

_LARGEST = 3.4028234e38  # a report's numbers have 32 bits


def write_report(
    path: Path, metrics: Mapping[str, float], sheets: Mapping[str, pl.DataFrame]
) -> None:
    items = [
        {"name": name, "type": "float", "value": _attribute(value, "float")}
        for name, value in metrics.items()
    ]
    tabs = [_tab("metrics", "descriptions", {"items": items})] if items else []
    tabs += [_tab(name, "table", _table(frame)) for name, frame in sheets.items()]
    write_document(path, messages.REPORT, "Report", {"name": path.stem, "tabs": tabs})


def _tab(name: str, kind: str, content: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": name, "divs": [{"children": [{"type": kind, kind: {"name": name, **content}}]}]}


def _table(frame: pl.DataFrame) -> dict[str, Any]:
    kinds = [type_name(dtype).strip("u0123456789") for dtype in frame.dtypes]
    return {
        "headers": [{"name": n, "type": k} for n, k in zip(frame.columns, kinds, strict=True)],
        "rows": [
            {"name": str(index), "items": list(map(_attribute, row, kinds))}
            for index, row in enumerate(frame.iter_rows())
        ],
    }


def _attribute(value: Any, kind: str) -> dict[str, Any]:
    if value is None or (kind == "float" and math.isnan(value)):
        return {"isNa": True}
    if kind == "float":
        infinity = "Infinity" if value > 0 else "-Infinity"
        return {"f": float(value) if abs(value) <= _LARGEST else infinity}
    return {"b": value} if kind == "bool" else {"i64" if kind == "int" else "s": str(value)}
