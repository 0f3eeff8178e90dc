"""Steps that turn a table into other tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import coterie
from coterie.app.steps.base import Kind, Preview, Result, Seat, Step
from coterie.disclosure import Disclosure
from coterie.learn import join, split
from coterie.store.manifest import Manifest, write_manifest
from coterie.store.tables import save_table


class Psi(Step):
    op = "psi"
    title = "Find the rows in common"
    needs_vertical = True
    takes: ClassVar = {"table": Kind.TABLE}
    gives: ClassVar = {"": Kind.TABLE}

    table: str

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        source = inputs["table"]
        assert source.table is not None
        source.table.require_unique_ids()
        return source, join.disclosure(source.label_holder, len(seat.parties))

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        joined = coterie.psi(inputs["table"])
        save_table(joined, folder)
        rows, before = len(joined), len(inputs["table"])
        note = f"{rows:,} of your {before:,} rows ({rows / before:.1%}) are in common."
        return Result((joined,), rows, notes=(note,))


class SplitManifest(Manifest):
    kind: Literal["split"] = "split"
    version: int = 1
    rows: dict[str, int]  # by subfolder


class Split(split.SplitSettings, Step):
    op = "split"
    title = "Set test rows aside"
    takes: ClassVar = {"table": Kind.TABLE}
    gives: ClassVar = {".train": Kind.TABLE, ".test": Kind.TABLE}

    table: str

    def check(self, inputs: Mapping[str, Preview], seat: Seat) -> tuple[Preview, Disclosure]:
        return inputs["table"], split.disclosure(inputs["table"].horizontal)

    def run(self, inputs: Mapping[str, Any], folder: Path) -> Result:
        train, test = coterie.split(inputs["table"], **self.options())
        save_table(train, folder / "train")
        save_table(test, folder / "test")
        rows = {"train": len(train), "test": len(test)}
        write_manifest(folder, SplitManifest(rows=rows))
        note = f"{rows['train']:,} rows to train on and {rows['test']:,} to test on."
        return Result((train, test), sum(rows.values()), notes=(note,))
