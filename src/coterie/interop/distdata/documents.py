"""The envelope of every DistData. SecretFlow's parser refuses any key that it does not know."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from coterie.data.output import write_atomically


def write_document(
    path: Path, kind: str, message: str, meta: Mapping[str, Any], refs: Sequence[Any] = ()
) -> None:
    document = {
        "version": "1.0",
        "name": path.stem,
        "type": kind,
        "meta": {"@type": f"type.googleapis.com/secretflow_spec.v1.{message}", **meta},
        "dataRefs": refs,
    }
    text = json.dumps(document, indent=2, allow_nan=False) + "\n"
    write_atomically(path, text.encode(), private=True)


def type_name(dtype: pl.DataType) -> str:
    if dtype.is_integer() or dtype.is_float():
        return str(dtype).lower()
    return "bool" if dtype == pl.Boolean else "str"
