"""What one party serves: its part of a model, and its table as that part reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from coterie.app.estimators import Estimator, load_model
from coterie.app.job import Job, Source
from coterie.app.steps.base import Kind
from coterie.data.schema import Schema
from coterie.data.table import Table
from coterie.errors import CoterieError, suggestion
from coterie.learn.models import Inputs, require_own_part
from coterie.mpc.engines import require_supply

T = TypeVar("T")
Id = tuple[str, ...]  # one text for each id column


@dataclass(frozen=True)
class Holdings:
    model: Estimator[Any, Any]
    source: Source
    schema: Schema  # of the raw table
    rows: dict[Id, int]
    inputs: Inputs

    @classmethod
    def of(cls, model: Estimator[Any, Any], source: Source, table: Table) -> "Holdings":
        table.require_unique_ids()
        ids = zip(*(table.frame[name].to_list() for name in table.schema.ids), strict=True)
        rows = {key: row for row, key in enumerate(ids)}
        return cls(model, source, table.schema, rows, model.inputs(table))


def load_holdings(job: Job, party: str, folder: Path, table: str | None) -> Holdings:
    model = load_model(folder)
    if not model.horizontal_:
        require_own_part(model.manifest_, party, sorted(job.data_parties))
        if model.on_shares:
            require_supply(len(job.data_parties), job.dealer is not None)
    own = {name: sources[party] for name, sources in job.tables.items() if party in sources}
    source = _chosen(own, table, "table")
    settings = source.model_dump(exclude={"path"}, exclude_unset=True)
    read = Table.read(job.locate(source.path), known_text=sorted(model.text_columns_), **settings)
    return Holdings.of(model, source, read)


def find_model(job: Job, party: str, out: Path, wanted: str | None) -> Path:
    """`wanted` is a step or a folder. By default, the only model that the job trains or loads."""
    folders = {}
    for name, step in job.steps.items():
        if Kind.MODEL in step.gives.values():
            folders[name] = out / party / name
        if (saved := job.inputs(name).get("model")) and job.is_folder(saved, Kind.MODEL):
            folders[saved] = job.locate(saved.replace("{party}", party))
    if wanted is not None and wanted not in folders and Path(wanted).is_dir():
        return Path(wanted)
    if not (folder := _chosen(folders, wanted, "model")).is_dir():
        raise CoterieError(
            f"There is no model in {folder}. Run the job first, or give the --out that it ran with."
        )
    return folder


def _chosen(choices: Mapping[str, T], wanted: str | None, what: str) -> T:
    if wanted is None and len(choices) == 1:
        (wanted,) = choices
    if wanted is None:
        raise CoterieError(
            f"The job has {len(choices)} {what}s for you, so name one with --{what}. "
            + suggestion("", choices)
        )
    if wanted not in choices:
        raise CoterieError(f"You have no {what} {wanted!r}. {suggestion(wanted, choices)}")
    return choices[wanted]
