"""All that one party can read and check alone, before any link is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import coterie
from coterie.app.job import Job, load_roster
from coterie.app.steps.base import Kind, Preview, Seat
from coterie.data.table import Table
from coterie.disclosure import Disclosure
from coterie.errors import CoterieError, suggestion
from coterie.net.identity import read_key

CONNECTING = Disclosure(
    reveals=(
        "Your party's name, certificate, network address and version of Coterie.",
        "The steps and their settings, which must match, and whether you hold the label.",
        "How long you take over each step, and whether you fail.",
    ),
    learns=("The same of each other party.",),
    hidden=("Your file paths, your column names and the text of your errors.",),
)


@dataclass
class Plan:
    job: Job
    party: str
    values: dict[str, Any] = field(default_factory=dict)  # tables and models, by name in the job
    disclosures: dict[str, Disclosure] = field(default_factory=dict)  # by step


def make_plan(job: Job, party: str) -> Plan:
    job.require_party(party)
    plan = Plan(job, party)
    previews: dict[str, Preview] = {}
    for name, (kind, path) in input_paths(job, party).items():
        if kind is Kind.TABLE:
            with _about(f"tables.{name}.{party}"):
                settings = job.tables[name][party].model_dump(exclude={"path"}, exclude_unset=True)
                plan.values[name] = table = Table.read(path, **settings)
            previews[name] = Preview(table.schema.label is not None, table=table)
        else:
            plan.values[name] = model = _load_model(job, name, path)
            label_holder = bool(model.partner_importances_)  # only it knows of any gains
            previews[name] = Preview(label_holder, columns=tuple(model.importances_))
    for name, step in job.steps.items():
        inputs = {key: previews[reference] for key, reference in job.inputs(name).items()}
        with _about(f"steps.{name}"):
            preview, plan.disclosures[name] = step.check(inputs, Seat(party, tuple(job.parties)))
        previews |= dict.fromkeys(job.outputs(name), preview)
    return plan


def check_identity(job: Job, party: str, key: Path | None) -> None:
    job.require_party(party)
    load_roster(job.path).check_key(party, read_key(key or job.locate(f"{party}.key")))


def input_paths(job: Job, party: str) -> dict[str, tuple[Kind, Path]]:
    """The tables and saved models that the steps read from this party's disk."""
    paths = {}
    for name, step in job.steps.items():
        for key, reference in job.inputs(name).items():
            if job.is_folder(reference, step.takes[key]):
                paths[reference] = Kind.MODEL, job.locate(reference.replace("{party}", party))
            elif reference in job.tables:
                if party not in job.tables[reference]:
                    raise CoterieError(
                        f"tables.{reference} has no entry for {party}. "
                        f'Add {party} = {{ path = "FILE", id = "COLUMN" }}.'
                    )
                paths[reference] = Kind.TABLE, job.locate(job.tables[reference][party].path)
    return paths


def _load_model(job: Job, reference: str, folder: Path) -> "coterie.Boost":
    if not folder.is_dir():
        models = [name for name in job.steps if Kind.MODEL in job.outputs(name).values()]
        advice = suggestion(reference, models) if models else "Paths start from the job file."
        raise CoterieError(
            f"The model {reference!r} is not a step, and there is no folder {folder}. {advice}"
        )
    return coterie.Boost.load(folder)


@contextmanager
def _about(where: str) -> Iterator[None]:
    """Say which part of the job an error concerns."""
    try:
        yield
    except CoterieError as error:
        raise CoterieError(f"{where}: {error}") from None
