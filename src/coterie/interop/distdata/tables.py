"""Tables and predictions as a description in JSON, with an ORC file for each party beside it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import orc

from coterie.data.distdata import messages
from coterie.data.output import replacing_file
from coterie.data.table import Table
from coterie.interop.distdata.documents import type_name, write_document


@dataclass(frozen=True)
class Slice:
    frame: pl.DataFrame  # whose other columns are features
    ids: list[str]
    labels: list[str]

    @classmethod
    def of_table(cls, table: Table) -> "Slice":
        label = table.schema.label
        return cls(table.frame, table.schema.ids, [] if label is None else [label])

    @classmethod
    def of_predictions(cls, frame: pl.DataFrame, ids: int, classes: int) -> "Slice":
        """`frame` holds ids, the prediction, so many `classes`' probabilities, and any label."""
        names = [f"{name}_" if name == messages.SCORE else name for name in frame.columns]
        names[ids] = messages.SCORE
        frame = frame.rename(dict(zip(frame.columns, names, strict=True)))
        return cls(frame, names[:ids], [names[ids], *names[ids + 1 + classes :]])

    def schema(self) -> dict[str, list[str]]:
        features = [name for name in self.frame.columns if name not in self.ids + self.labels]
        types = {name: type_name(dtype) for name, dtype in self.frame.schema.items()}
        schema: dict[str, list[str]] = {}
        for role, names in ("id", self.ids), ("feature", features), ("label", self.labels):
            schema |= {f"{role}s": names, f"{role}Types": [types[name] for name in names]}
        return schema


def data_file(path: Path, party: str) -> Path:
    return path.with_suffix(f".{party}.orc")


def write_table(path: Path, slices: Mapping[str, Slice]) -> None:
    """One slice makes an individual table, and several a vertical one."""
    for party, piece in slices.items():
        table = piece.frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        with replacing_file(data_file(path, party), private=True) as file:
            content = pa.BufferOutputStream()
            orc.write_table(table, content, compression="zstd")
            file.write(content.getvalue())
    refs = [{"uri": data_file(path, name).name, "party": name, "format": "orc"} for name in slices]
    schemas = [piece.schema() for piece in slices.values()]
    count = {"lineCount": str(len(next(iter(slices.values())).frame))}
    if len(slices) == 1:
        meta = {"schema": schemas[0], **count}
        write_document(path, messages.INDIVIDUAL, "IndividualTable", meta, refs)
    else:
        write_document(
            path, messages.VERTICAL, "VerticalTable", {"schemas": schemas, **count}, refs
        )
