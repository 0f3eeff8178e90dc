"""Job files: read one, and refuse all that is wrong with it before any data is touched."""

import hashlib
import json
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from coterie.app.steps import OPS
from coterie.app.steps.base import Kind, Step
from coterie.data.distdata.messages import refuse_pickled
from coterie.data.schema import Layout, TableSettings
from coterie.errors import CoterieError, suggestion
from coterie.net.identity import read_certificate
from coterie.net.roster import Roster, split_address
from coterie.settings import Settings

# Names become folders, on any system. Without a dot, none can clash with run.json or an output.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,62}")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


class _Document(Settings):
    seed: int = 0
    parties: dict[str, Any] = Field(default_factory=dict)
    tables: dict[str, Any] = Field(default_factory=dict)
    steps: dict[str, Any] = Field(default_factory=dict)


class Party(Settings):
    address: str | None = None
    certificate: Path | None = None
    role: Literal["dealer"] | None = None


class _Layout(Settings):
    layout: Layout = "vertical"


class Source(TableSettings):
    """One party's part of a table."""

    path: Path


@dataclass(frozen=True)
class Job:
    path: Path
    seed: int
    parties: dict[str, Party]
    tables: dict[str, dict[str, Source]]  # by table, then party; other parties may be absent
    steps: dict[str, Step]  # in running order
    horizontal: tuple[str, ...]  # the tables with that layout

    @property
    def dealer(self) -> str | None:
        return dealer_among(self.parties)

    @property
    def data_parties(self) -> tuple[str, ...]:
        return tuple(name for name in self.parties if name != self.dealer)

    def locate(self, path: str | Path) -> Path:
        return _beside(self.path, path)

    def inputs(self, step: str) -> dict[str, str]:
        """What each of a step's input keys names. A step's name also stands for its rules."""
        inputs = self.steps[step].inputs()
        for key, name in inputs.items():
            wants_rules = self.steps[step].takes[key] is Kind.RULES
            if wants_rules and name in self.steps and ".rules" in self.steps[name].gives:
                inputs[key] = f"{name}.rules"
        return inputs

    def outputs(self, step: str) -> dict[str, Kind]:
        return {step + suffix: kind for suffix, kind in self.steps[step].gives.items()}

    def is_folder(self, reference: str, kind: Kind) -> bool:
        """Whether an input was saved earlier, as are any model or rules that the job lacks."""
        names = {*self.tables, *self.steps, *(out for s in self.steps for out in self.outputs(s))}
        return kind in (Kind.MODEL, Kind.RULES) and reference not in names

    def require_party(self, name: str) -> None:
        if name not in self.parties:
            raise CoterieError(f"The job has no party {name!r}. {suggestion(name, self.parties)}")

    def terms(self) -> dict[str, Any]:
        """What every party's copy of the job must share. Nothing local is in it."""
        steps = {}
        for name, step in self.steps.items():
            steps[name] = {"op": step.op, **step.terms()}
            for key, reference in self.inputs(name).items():
                saved = self.is_folder(reference, step.takes[key])
                steps[name][key] = f"{step.takes[key]} saved earlier" if saved else reference
        return {
            "seed": self.seed,
            "parties": sorted(self.parties),
            "the dealer": self.dealer,
            "the horizontal tables": sorted(self.horizontal),
            "steps": steps,
            "the order of steps": list(self.steps),
        }

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.terms(), sort_keys=True).encode()).hexdigest()


def load_job(path: str | Path) -> Job:
    path = Path(path)
    document = _read(path)
    parties = _parties(document)
    dealer = dealer_among(parties)
    holders = [name for name in parties if name != dealer]
    tables = {
        name: _sources(section, f"tables.{name}", holders, dealer)
        for name, section in _sections(document.tables, "tables").items()
    }
    steps = {
        name: _step(section, f"steps.{name}", document.seed, holders, dealer)
        for name, section in _sections(document.steps, "steps").items()
    }
    if not steps:
        raise CoterieError(f"{path} has no steps. Add a [steps.NAME] section with an `op`.")
    horizontal = [name for name in tables if document.tables[name].get("layout") == "horizontal"]
    job = Job(path, document.seed, parties, tables, steps, tuple(horizontal))
    _check_wiring(job)
    return job


def load_parties(path: str | Path) -> dict[str, Party]:
    return _parties(_read(Path(path)))


def dealer_among(parties: Mapping[str, Party]) -> str | None:
    return next((name for name, party in parties.items() if party.role), None)


def load_roster(path: str | Path) -> Roster:
    """Who takes part, and who listens where. Only the file's [parties] are looked at."""
    path = Path(path)
    parties = load_parties(path)
    addresses = {name: party.address for name, party in parties.items() if party.address}
    if not addresses:
        raise CoterieError(
            f'One party must listen: add address = "HOST:PORT" to its [parties.NAME] in {path}.'
        )
    certificates = {}
    for name, party in parties.items():
        if party.certificate is None:
            raise CoterieError(
                f"parties.{name}.certificate is missing. {name} makes one with "
                f'`coterie keygen {name}`; then add certificate = "{name}.pem".'
            )
        certificates[name] = read_certificate(_beside(path, party.certificate))
    return Roster(certificates, *addresses.popitem())


def check_name(name: str, where: str) -> None:
    if not _NAME.fullmatch(name) or _WINDOWS_DEVICE.fullmatch(name):
        raise CoterieError(
            f"{where}: {name!r} cannot be a name. Use up to 63 letters (A to Z), digits, "
            "'_' and '-', and no name that Windows keeps for a device."
        )


def _beside(job: Path, path: str | Path) -> Path:
    return job.parent / Path(path).expanduser()


def _read(path: Path) -> _Document:
    try:
        text = path.read_text("utf-8-sig")
        return _Document.parse(tomllib.loads(text), path.name)
    except OSError as error:
        raise CoterieError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CoterieError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        problem = f"{path} is not valid TOML: {error}."
        if place := re.search(r"at line (\d+)", str(error)):
            line = text.split("\n")[int(place[1]) - 1]
            problem += f" The line reads {line[:100]!r}."  # repr shows invisible characters
            if "\\" in line:
                problem += " Put a path with backslashes in single quotes."
        raise CoterieError(problem) from None


def _sections(sections: Mapping[str, Any], where: str) -> dict[str, dict[str, Any]]:
    seen: dict[str, str] = {}
    for name, section in sections.items():
        if not isinstance(section, dict):
            raise CoterieError(f"{where}.{name} must be a section, such as [{where}.NAME].")
        check_name(name, where)
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise CoterieError(f"{where}: {twin!r} and {name!r} differ only in case. Rename one.")
    return dict(sections)


def _parties(document: _Document) -> dict[str, Party]:
    parties = {
        name: Party.parse(section, f"parties.{name}")
        for name, section in _sections(document.parties, "parties").items()
    }
    if len(parties) < 2:
        raise CoterieError("A job needs at least two parties, each in a [parties.NAME] section.")
    if len(dealers := [name for name, party in parties.items() if party.role]) > 1:
        raise CoterieError(f"parties: {' and '.join(dealers)} are each a dealer. Keep one.")
    if len(parties) - len(dealers) < 2:
        raise CoterieError("A job needs at least two parties with data, besides its dealer.")
    if reserved := parties.keys() & _Layout.model_fields.keys():
        raise CoterieError(f"parties: {reserved.pop()!r} is a key of tables. Choose another name.")
    if len(listeners := [name for name, party in parties.items() if party.address]) > 1:
        raise CoterieError(
            f"parties: {' and '.join(listeners)} each have an address, but only one party "
            "listens and the others dial it. Keep one address."
        )
    for party in parties.values():
        if party.address:
            split_address(party.address)
    return parties


def _sources(
    section: Mapping[str, Any], where: str, parties: Collection[str], dealer: str | None
) -> dict[str, Source]:
    sources, entries = {}, dict(section)
    layout = _Layout.parse({"layout": entries.pop("layout", "vertical")}, where).layout
    for key, entry in entries.items():
        if key == dealer:
            raise _dealer_has_no("table", where, key)
        if key not in parties:
            known = [*parties, *_Layout.model_fields]
            raise CoterieError(f"{where}: unknown party {key!r}. {suggestion(key, known)}")
        if not isinstance(entry, dict):
            raise CoterieError(f'{where}.{key} must look like {{ path = "FILE", id = "COLUMN" }}.')
        if "layout" in entry:
            raise CoterieError(
                f"{where}.{key}: `layout` is the whole table's. Move it to [{where}]."
            )
        sources[key] = _source({"party": key} | entry | {"layout": layout}, f"{where}.{key}")
    holders = [party for party, source in sources.items() if source.label]
    if len(holders) > 1 and layout == "vertical":
        raise CoterieError(
            f"{where}: {' and '.join(holders)} each name a label. Keep one, or if the parties have "
            'the same columns for different rows, set layout = "horizontal".'
        )
    return sources


def _source(entry: Mapping[str, Any], where: str) -> Source:
    source = Source.parse(entry, where)
    if not source.ids and source.path.suffix.lower() != ".json":  # a DistData names its own
        raise CoterieError(f"{where}.id is missing; add it.")
    return source


def _step(
    section: Mapping[str, Any], where: str, seed: int, parties: Collection[str], dealer: str | None
) -> Step:
    settings = dict(section)
    if "op" not in settings:
        if typos := get_close_matches("op", settings, n=1):
            raise CoterieError(f"{where}: unknown key {typos[0]!r}. Did you mean 'op'?")
        raise CoterieError(f"{where}.op is missing; add it. {suggestion('', OPS)}")
    if (op := str(settings.pop("op"))) not in OPS:
        raise CoterieError(f"{where}: unknown op {op!r}. {suggestion(op, OPS)}")
    if dealer and dealer not in OPS[op].model_fields and dealer in settings:
        raise _dealer_has_no("settings of its own", where, dealer)
    if "seed" in OPS[op].model_fields:
        settings.setdefault("seed", seed)
    return OPS[op].from_section(settings, where, parties)


def _dealer_has_no(what: str, where: str, dealer: str) -> CoterieError:
    return CoterieError(
        f"{where}.{dealer}: {dealer} is the dealer, which has no {what}. A party with data could "
        "unmask the others' if it dealt, so remove this entry or name another dealer."
    )


def _check_wiring(job: Job) -> None:
    """Each input must be of the right kind and come from above, which also rules out cycles."""
    ready = dict.fromkeys(job.tables, Kind.TABLE)
    for name, step in job.steps.items():
        if name in job.tables:
            raise CoterieError(f"{name!r} names both a table and a step. Rename one.")
        for key, reference in job.inputs(name).items():
            kind = step.takes[key]
            if ready.get(reference) is not kind and not job.is_folder(reference, kind):
                problem = _miswired(job, name, reference, kind, ready)
                raise CoterieError(f"steps.{name}.{key}: {problem}")
            for party in job.data_parties if job.is_folder(reference, kind) else ():
                refuse_pickled(job.locate(reference.replace("{party}", party)))
        ready |= job.outputs(name)


def _miswired(job: Job, step: str, reference: str, kind: Kind, ready: Mapping[str, Kind]) -> str:
    order, origin = list(job.steps), reference.partition(".")[0]
    fitting = [name for name in ready if ready[name] is kind]
    if reference in ready:
        return f"{reference!r} is {ready[reference]}, not {kind}. {suggestion('', fitting)}"
    if origin == step:
        return f"a step cannot take its own result. {suggestion('', fitting)}"
    if origin in order[order.index(step) :]:
        return f"{origin!r} comes later in the job. Steps run from the top, so move it up."
    if reference in order:
        given = " and ".join(job.outputs(reference)) or "nothing that another step can take"
        return f"{reference!r} is not {kind}; that step gives {given}."
    return f"no table or result is named {reference!r}. {suggestion(reference, fitting)}"
