"""All that one party can read and check alone, before any link is opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coterie.app import dealing
from coterie.app.estimators import load_model
from coterie.app.job import Job, load_roster
from coterie.app.steps.base import Kind, Preview, Seat
from coterie.data.table import Table
from coterie.disclosure import Disclosure, mutual, told
from coterie.errors import CoterieError, suggestion
from coterie.learn.join import require_vertical
from coterie.learn.rules import text_columns
from coterie.learn.rules.saved import Rules
from coterie.mpc.engines import require_supply
from coterie.net.identity import read_key

CONNECTING = Disclosure(
    reveals=(
        mutual(
            "Your party's name, certificate, network address and version of Coterie.",
            perhaps=["certificate"],
        ),
        mutual(
            "The steps and their settings, which must match, and whether you hold the label.",
            "settings",
            perhaps=["has label"],
        ),
        told("How long you take over each step, and whether you fail."),
        mutual(
            "Which steps and checkpoints you can resume, and so whether your inputs have changed.",
            perhaps=["stamp", "checkpoints", "checkpoint due", "saved"],
        ),
        told("Salted, signed hashes of your audit log, and whether an earlier run used that log."),
    ),
    learns=(told("The same of each other party."),),
    hidden=("Your file paths, your column names and the text of your errors.",),
)


@dataclass
class Plan:
    job: Job
    party: str
    values: dict[str, Any] = field(default_factory=dict)  # what was read, by name in the job
    disclosures: dict[str, Disclosure] = field(default_factory=dict)  # by step

    @property
    def connecting(self) -> Disclosure:
        if (dealer := self.job.dealer) is None:
            return CONNECTING
        listens = self.job.parties[dealer].address is not None
        return dealing.connecting(CONNECTING, self.party, dealer, listens)


def make_plan(job: Job, party: str) -> Plan:
    job.require_party(party)
    plan = Plan(job, party)
    if party == job.dealer:
        for name in job.steps:
            plan.disclosures[name] = dealing.serving() if _may_deal(job, name) else Disclosure()
        return plan
    previews: dict[str, Preview] = {}
    paths = input_paths(job, party)
    # Saved things come first, since they know which of a new file's columns are categories.
    for name, (kind, path) in sorted(paths.items(), key=lambda item: item[1][0] is Kind.TABLE):
        if kind is Kind.TABLE:
            known = [previews[other] for other in _used_with(job, name) if other in previews]
            text = sorted(column for preview in known for column in _text_columns(preview))
            with _about(f"tables.{name}.{party}"):
                settings = job.tables[name][party].model_dump(exclude={"path"}, exclude_unset=True)
                plan.values[name] = table = Table.read(path, known_text=text, **settings)
            previews[name] = Preview(table.schema.label is not None, table=table)
            continue
        _require_folder(job, name, kind, path)
        if kind is Kind.MODEL:
            plan.values[name] = model = load_model(path)
            previews[name] = Preview(model.holds_label_, model=model)
        else:
            plan.values[name] = rules = Rules.load(path)
            previews[name] = Preview(label_holder=False, rules=rules)
    for name, step in job.steps.items():
        inputs = {key: previews[reference] for key, reference in job.inputs(name).items()}
        with _about(f"steps.{name}"):
            if step.needs_vertical and (rows := inputs["table"].table):
                require_vertical(rows)
            preview, plan.disclosures[name] = step.check(inputs, Seat(party, job.data_parties))
            if _on_shares(job, name, inputs):
                require_supply(len(job.data_parties), job.dealer is not None)
                if job.dealer:
                    plan.disclosures[name] += dealing.served_by(job.dealer)
        previews |= dict.fromkeys(job.outputs(name), preview)
    return plan


def check_identity(job: Job, party: str, key: Path | None) -> None:
    job.require_party(party)
    load_roster(job.path).check_key(party, read_key(key or job.locate(f"{party}.key")))


def input_paths(job: Job, party: str) -> dict[str, tuple[Kind, Path]]:
    """The tables, saved models and saved rules that the steps read from this party's disk."""
    paths: dict[str, tuple[Kind, Path]] = {}
    if party == job.dealer:
        return paths
    for name, step in job.steps.items():
        for key, reference in job.inputs(name).items():
            if job.is_folder(reference, step.takes[key]):
                paths[reference] = step.takes[key], job.locate(reference.replace("{party}", party))
            elif reference in job.tables:
                if party not in job.tables[reference]:
                    raise CoterieError(
                        f"tables.{reference} has no entry for {party}. "
                        f'Add {party} = {{ path = "FILE", id = "COLUMN" }}.'
                    )
                paths[reference] = Kind.TABLE, job.locate(job.tables[reference][party].path)
    return paths


def _on_shares(job: Job, name: str, inputs: dict[str, Preview]) -> bool:
    if any(given.horizontal for given in inputs.values()):
        return _two_sites_train(job, name)
    scorer = inputs["model"].model if "model" in inputs else None
    return job.steps[name].on_shares or bool(scorer and scorer.on_shares)


def _two_sites_train(job: Job, name: str) -> bool:
    return len(job.data_parties) == 2 and Kind.MODEL in job.outputs(name).values()


def _may_deal(job: Job, name: str) -> bool:
    """A dealer has no part of a saved model, and so cannot tell its kind."""
    trained_by = job.steps.get(job.inputs(name).get("model", name))
    between_sites = bool(job.horizontal) and _two_sites_train(job, name)
    return trained_by is None or trained_by.on_shares or between_sites


def _require_folder(job: Job, reference: str, kind: Kind, folder: Path) -> None:
    if not folder.is_dir():
        steps = [name for name in job.steps if kind in job.outputs(name).values()]
        advice = suggestion(reference, steps) if steps else "Paths start from the job file."
        raise CoterieError(
            f"The {'model' if kind is Kind.MODEL else 'source of rules'} {reference!r} is not a "
            f"step, and there is no folder {folder}. {advice}"
        )


def _used_with(job: Job, table: str) -> set[str]:
    """The files and folders whose contents some step takes together with those of `table`."""
    origins: dict[str, str] = {}
    found: set[str] = set()
    for name in job.steps:
        inputs = {key: origins.get(given, given) for key, given in job.inputs(name).items()}
        if table in inputs.values():
            found.update(inputs.values())
        if "table" in inputs:
            origins |= dict.fromkeys(job.outputs(name), inputs["table"])
    return found


def _text_columns(preview: Preview) -> set[str]:
    if preview.table is not None:
        return {name for name, kind in preview.table.schema.features.items() if kind == "text"}
    if preview.rules is not None:
        return text_columns(preview.rules.columns)
    assert preview.model is not None
    return preview.model.text_columns_


@contextmanager
def _about(where: str) -> Iterator[None]:
    """Say which part of the job an error concerns."""
    try:
        yield
    except CoterieError as error:
        raise CoterieError(f"{where}: {error}") from None
