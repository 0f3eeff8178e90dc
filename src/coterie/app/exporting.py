"""Hand results to SecretFlow."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from coterie.app.job import check_name
from coterie.app.results import RECORD
from coterie.app.steps.scoring import PREDICTIONS, ScoresManifest
from coterie.data.columns import PADDED
from coterie.data.output import read_written_csv
from coterie.data.table import Table
from coterie.errors import CoterieError
from coterie.interop.distdata.reports import write_report
from coterie.interop.distdata.tables import Slice, data_file, write_table
from coterie.learn.metrics import Evaluation
from coterie.learn.scores import Scores
from coterie.store.manifest import Manifest, read_any_manifest, read_manifest
from coterie.store.tables import load_table

Folder = str | PathLike[str]
Report = tuple[Mapping[str, float], Mapping[str, pl.DataFrame]]


def export(
    result: Table | Scores | Evaluation | Folder | Mapping[str, Table | Folder],
    path: Folder,
    party: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a result, or a step's folder, as a DistData JSON at `path`; returns the files written.

    Rows go beside it as ORC, in `party`'s name. Aligned tables by party make a vertical table.
    """
    path = Path(path)
    if path.suffix.lower() != ".json":
        raise CoterieError(f"{path} is for the description, so end its name in .json.")
    if isinstance(result, Mapping):
        slices = _aligned(result)
    elif isinstance(content := _content(result), Slice):
        slices = {party or party_of(result): content}
    else:
        _require_free([path], overwrite)
        write_report(path, *content)
        return [path]
    for name in slices:
        check_name(name, "export")
    files = [path, *(data_file(path, name) for name in slices)]
    _require_free(files, overwrite)
    write_table(path, slices)
    return files


def party_of(result: object) -> str:
    """Whose results a step's folder is among."""
    for folder in Path(result).resolve().parents[:2] if isinstance(result, str | PathLike) else ():
        if (folder / RECORD).is_file():
            return folder.name
    raise CoterieError("Say whose rows these are: --as NAME, or in Python party='NAME'.")


def _require_free(files: Sequence[Path], overwrite: bool) -> None:
    if not overwrite and (taken := [file for file in files if file.exists()]):
        raise CoterieError(f"{taken[0]} exists. Choose another name, or ask to overwrite it.")


def _aligned(results: Mapping[str, Any]) -> dict[str, Slice]:
    slices = {party: _content(result) for party, result in results.items()}
    tables = {party: piece for party, piece in slices.items() if isinstance(piece, Slice)}
    if not tables or len(tables) < len(slices):
        raise CoterieError("Only tables can be exported together. Export each result by itself.")
    first, *others = ([piece.frame[name] for name in piece.ids] for piece in tables.values())
    if not all(len(o) == len(first) and all(map(pl.Series.equals, o, first)) for o in others):
        raise CoterieError(
            "A vertical table needs the same ids in the same order. Export the result of `psi`."
        )
    return tables


def _content(result: object) -> Slice | Report:
    match result:
        case Table():
            return Slice.of_table(result)
        case Scores():
            classes = result.prediction.shape[1] if result.prediction.ndim == 2 else 0
            return Slice.of_predictions(result.to_frame(), result.ids.width, classes)
        case Evaluation():
            return result.metrics, result.tables
        case str() | PathLike():
            return _saved(Path(result))
    raise CoterieError(
        f"Cannot export {type(result).__name__}. Give a table, scores, an evaluation or a step's "
        "folder; only the label holder has scores."
    )


class _Findings(Manifest):
    metrics: dict[str, float]
    files: list[str]


def _saved(folder: Path) -> Slice | Report:
    manifest = read_any_manifest(folder)
    if manifest.kind == "table":
        return Slice.of_table(load_table(folder))
    if manifest.kind == "scores":
        return _predictions(folder)
    if "files" not in (manifest.model_extra or {}):
        raise CoterieError(
            f"{folder} holds a saved {manifest.kind}. Name the folder of one table, of "
            "predictions, or of a step that reports findings, such as `evaluate`."
        )
    found = read_manifest(folder, _Findings, (manifest.kind, 1))
    if not found.files and not found.metrics:
        raise CoterieError(f"{folder} holds no findings: they went to the label holder.")
    # Only a name is taken from the manifest, never a path.
    sheets = {Path(f).stem: read_written_csv(folder / Path(f).name) for f in found.files}
    return found.metrics, {name: pl.DataFrame(map(_typed, frame)) for name, frame in sheets.items()}


def _predictions(folder: Path) -> Slice:
    manifest = read_manifest(folder, ScoresManifest)
    if manifest.file is None:
        raise CoterieError(f"{folder} holds no scores: they went to the label holder.")
    frame = read_written_csv(folder / PREDICTIONS)
    names = frame.columns
    ids = next((at for at, name in enumerate(names) if at and name.rstrip("_") == "prediction"), 0)
    if not ids or len(frame) != manifest.rows:
        raise CoterieError(f"{folder / PREDICTIONS} does not match its manifest. Score again.")
    classes = sum(f"probability_{name}" in names[ids:] for name in manifest.classes or ())
    frame = frame.with_columns(_typed(frame[name]) for name in names[ids:])
    return Slice.of_predictions(frame, ids, classes)


def _typed(cells: pl.Series) -> pl.Series:
    """Numbers if every cell is one, and none is a code such as 007."""
    if not cells.str.contains(PADDED).any():
        for dtype in pl.Int64, pl.Float64:
            if (numbers := cells.cast(dtype, strict=False)).null_count() == cells.null_count():
                return numbers
    return cells
