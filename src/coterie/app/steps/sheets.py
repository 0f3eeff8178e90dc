"""Save a step's findings as CSV files, with a manifest that lists them."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from coterie.data.output import write_csv
from coterie.store.manifest import Manifest, write_manifest


class SheetsManifest(Manifest):
    version: int = 1
    metrics: dict[str, float]
    files: list[str]


def save_sheets(
    folder: Path, kind: str, sheets: Mapping[str, pl.DataFrame], metrics: dict[str, float]
) -> None:
    files = {f"{name}.csv": frame for name, frame in sheets.items()}
    for file, frame in files.items():
        write_csv(frame, folder / file)
    write_manifest(folder, SheetsManifest(kind=kind, metrics=metrics, files=list(files)))
