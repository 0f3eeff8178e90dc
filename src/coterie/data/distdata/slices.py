"""One party's slice of a DistData table: where its file is, and what its columns are."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import polars as pl

from coterie.data import sources
from coterie.data.delimited import from_csv
from coterie.data.distdata import messages
from coterie.data.distdata.messages import DataRef, DistData, TableSchema
from coterie.data.schema import AMOUNTS, Reading, fold
from coterie.errors import CoterieError, suggestion

POSITION = "(row)"  # as an id, the row's number


def from_distdata(path: Path, settings: Reading) -> sources.Source:
    """The user's `settings` override the description."""
    described = messages.read_distdata(path)
    if described.is_pickled:
        raise CoterieError(described.retraining())
    if not described.is_table:
        raise CoterieError(f"This is an {described.type}, not a table. Name a table's JSON.")
    schema, ref = _own_slice(described, settings.party)
    file = confined(path.parent / Path(settings.data_folder or "").expanduser(), ref.uri)
    ids = _ids(described, schema, settings)
    reading = settings.model_copy(
        update={
            "id": [] if ids == [POSITION] else ids,
            "missing": ref.null_strs if settings.missing is None else settings.missing,
            **_roles(described, schema, ids, settings),
        }
    )
    try:
        source = _read(file, ref, reading)
    except CoterieError as error:
        raise CoterieError(f"{file}: {error}") from None
    if not source.columns:
        raise CoterieError("This slice has no columns to read. Check its schema, and `drop`.")
    rows, promised = len(next(iter(source.columns.values()))), described.meta.line_count
    if promised > 0 and rows != min(promised, settings.rows or promised):
        raise CoterieError(
            f"The description counts {promised:,} rows, but {rows:,} were read from {file}, not "
            "counting empty ones. Copy the file again, or if it is right, set lineCount to -1."
        )
    if ids == [POSITION]:
        source.columns[POSITION] = pl.int_range(1, rows + 1, eager=True)
    numbers = {fold(name) for name, kind in schema.types.items() if kind != "str"}
    roles = replace(
        source.roles,
        ids=source.roles.ids or ids,
        numbers=frozenset(name for name in source.roles.features if fold(name) in numbers),
    )
    return replace(source, roles=roles)


def confined(folder: Path, uri: str) -> Path:
    """The file at `uri`. Another party may have written that, so it must stay inside `folder`."""
    fix = "Put the file there, or name its folder in `data_folder`, and keep the uri relative."
    steps = PureWindowsPath(uri)  # which knows drives, and both kinds of slash
    try:
        folder = folder.resolve()
        if not (steps.anchor or ".." in steps.parts or {*uri} & {*":\\\0"}):
            file = (folder / uri).resolve()
            if file.is_relative_to(folder):
                if file.is_file():
                    return file
                raise CoterieError(f"There is no file {uri!r} in the data folder {folder}. {fix}")
    except (OSError, RuntimeError, ValueError):  # too long a name, or a loop of links
        pass
    raise CoterieError(f"The uri {uri[:200]!r} is not inside the data folder {folder}. {fix}")


def _own_slice(described: DistData, party: str | None) -> tuple[TableSchema, DataRef]:
    parties = [ref.party for ref in described.data_refs]
    if party is None and len(parties) == 1:
        party = parties[0]
    if party not in parties:
        problem = "has several slices" if party is None else f"has no slice for {party!r}"
        raise CoterieError(
            f'This table {problem}. Set party = "NAME" to your name in it. '
            + suggestion(party or "", parties)
        )
    place = parties.index(party)
    return described.schemas[place], described.data_refs[place]


def _ids(described: DistData, schema: TableSchema, settings: Reading) -> list[str]:
    if settings.ids:
        return settings.ids
    if described.type == messages.VERTICAL and not all(s.ids for s in described.schemas):
        return [POSITION]  # at every party, so that all compare the same thing
    if not schema.ids:
        raise CoterieError('The description names no id column. Add id = "COLUMN".')
    return schema.ids


def _roles(
    described: DistData, schema: TableSchema, ids: list[str], settings: Reading
) -> dict[str, Any]:
    scores = [messages.SCORE] if described.type == messages.INDIVIDUAL else []
    scores = [name for name in schema.labels if name in scores]
    amounts = [name for role in AMOUNTS if (name := getattr(settings, role))]
    taken = set(map(fold, [*ids, *amounts, *scores, *settings.drop]))
    labels = [name for name in schema.labels if fold(name) not in taken]
    if settings.label is None and len(labels) > 1:
        raise CoterieError(f"The description has the labels {labels}. Choose one with `label`.")
    label = settings.label or next(iter(labels), None)
    text = [name for name, kind in schema.types.items() if kind == "str"]
    return {
        "label": label,
        "columns": schema.features + scores if settings.columns is None else settings.columns,
        "known_text": settings.known_text + text,
        "text": settings.text + [name for name in text if name == label],
    }


def _read(file: Path, ref: DataRef, settings: Reading) -> sources.Source:
    if ref.format.lower() == "orc":
        return sources.from_orc(file, settings)
    if ref.format.lower() == "csv":
        return from_csv(file, settings)
    raise CoterieError(f"Its format is {ref.format!r}, and a table's must be csv or orc.")
