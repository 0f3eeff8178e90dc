"""Say what a file or folder is. No row, key, split or coefficient is ever part of the answer."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from coterie.app.job import load_job
from coterie.app.results import RECORD
from coterie.data import sources
from coterie.data.distdata import messages
from coterie.data.schema import Schema
from coterie.errors import CoterieError
from coterie.learn.rules.saved import Rules
from coterie.store.manifest import FILE_NAME, read_any_manifest, read_manifest, require_version
from coterie.store.tables import TableManifest

Facts = Iterator[tuple[str, Any]]  # a value may be a list or a dict; empty ones are not shown
_MODELS = {"boost": "boosted trees", "shared-boost": "shared boosted trees", "glm": "a GLM"}
_MOST_ITEMS = 40


def describe(path: Path) -> str:
    if not (path.is_dir() or path.is_file()):
        raise CoterieError(f"There is no file or folder {path}. Check the path.")
    try:
        facts = list(_folder(path) if path.is_dir() else _file(path))
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise CoterieError(f"{path} is damaged. Restore it from a copy.") from None
    lines = (f"{key}: {_words(value)}" for key, value in facts if value not in (None, "", [], {}))
    # The text may be another party's, and must not drive the terminal.
    return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)


def _words(value: Any) -> str:
    if isinstance(value, dict):
        value = [
            f"{key} ({_words(item)})" if isinstance(item, dict) else f"{key} = {_words(item)}"
            for key, item in value.items()
        ]
    if isinstance(value, list):
        more = f" and {len(value) - _MOST_ITEMS:,} more" if len(value) > _MOST_ITEMS else ""
        return ", ".join(map(_words, value[:_MOST_ITEMS])) + more
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _folder(folder: Path) -> Facts:
    if (folder / FILE_NAME).exists():
        yield from _saved(folder)
    elif (folder / RECORD).is_file():
        yield from _run(folder / RECORD)
    else:
        patterns = f"*/{FILE_NAME}", f"*/{RECORD}"
        inner = sorted({file.parent for pattern in patterns for file in folder.glob(pattern)})
        if not inner:
            raise CoterieError(f"{folder} holds no results or model. Name a file in it.")
        for child in inner:
            yield "Folder", child
            yield from ((f"  {key}", value) for key, value in _folder(child))


def _file(path: Path) -> Facts:
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if path.name == FILE_NAME:
        return _saved(path.parent)
    if messages.is_json(path):
        if start.startswith(b'{"entry":'):
            return iter([("Kind", "an audit log. `coterie audit verify` checks it.")])
        return _run(path) if b'"job_digest"' in start else _distdata(path)
    if b"PRIVATE KEY-----" in start:
        return iter([("Kind", "a private key. It is secret: keep it on this machine.")])
    if b"-----BEGIN CERTIFICATE" in start:
        return _certificate(path)
    if path.suffix == ".toml":
        return _job(path)
    if (path.parent / FILE_NAME).exists():
        return _saved(path.parent)
    if path.suffix == ".safetensors" or start[8:16] == b'{"__meta':
        return _checkpoint(path)
    if sources.is_record_file(path):
        return _records(path)
    if path.name == "report.html":
        return _folder(path.parent)
    raise CoterieError(
        f"{path} is not one of Coterie's files, nor a DistData JSON. "
        "To try a table of your own, name it in a job and run `coterie check`."
    )


def _saved(folder: Path) -> Facts:
    manifest = read_any_manifest(folder)
    if manifest.kind in _MODELS:
        yield from _model(folder)
    elif manifest.kind == "table":
        table = read_manifest(folder, TableManifest)
        yield from [("Kind", "a table"), ("Rows", table.rows), *_columns(table.table_schema)]
    elif manifest.kind == "rules":
        rules = Rules.load(folder)
        yield from [("Kind", "fitted rules"), ("Column rules", _rule_names(rules.columns))]
        yield from [("Row rule", rules.rows and rules.rows.rule), ("Information values", rules.iv)]
    else:
        require_version(folder, manifest.kind, manifest.version, 1)
        yield "Kind", manifest.kind
        for key in "rows", "classes", "file", "files", "metrics":
            yield key.capitalize(), (manifest.model_extra or {}).get(key)
    yield "Format version", manifest.version


def _columns(schema: Schema) -> Facts:
    for role, names in schema.model_dump().items():
        yield role.capitalize(), names


def _rule_names(rules: Iterable[dict[str, Any]]) -> list[str]:
    return [f"{rule['rule']} {rule.get('column', rule.get('name', ''))}".strip() for rule in rules]


def _model(folder: Path) -> Facts:
    from coterie.app.estimators import load_model

    model = load_model(folder)  # which checks the arrays too
    manifest = model._view.manifest
    whole = manifest.layout == "horizontal"
    yield "Kind", f"{_MODELS[manifest.kind]}, {'whole' if whole else f'{manifest.party}’s part'}"
    yield "Model id", manifest.model_id
    yield "Parties", manifest.parties
    yield "Label holder", manifest.label_holder
    yield "Objective", getattr(manifest, "family", getattr(manifest.target, "objective", None))
    yield "Classes", manifest.target and manifest.target.classes
    yield "Trees", getattr(model, "n_trees_", None)
    yield "Own columns", [column.name for column in model._columns]
    yield "Rules", _rule_names(manifest.rules)
    yield "Settings", manifest.settings.model_dump(exclude_defaults=True) or "the defaults"


def _run(path: Path) -> Facts:
    record = json.loads(path.read_bytes())
    require_version(path, "run", record["version"], 1)
    yield "Kind", "the results of a run"
    for key in "party", "parties", "dealer", "status", "started", "job_digest":
        yield key.capitalize().replace("_", " "), record.get(key)
    for name, step in record["steps"].items():
        yield (
            f"Step {name}",
            [step["op"], f"{step['rows']:,} rows", *filter(None, [step["metrics"]])],
        )
    if error := record.get("error"):  # its message may quote a cell
        yield "Failed", f"at {error['party']}, in step {error['step']}; {path} has the message"


def _certificate(path: Path) -> Facts:
    from cryptography import x509

    from coterie.net.identity import fingerprint

    certificate = x509.load_pem_x509_certificate(text := path.read_bytes())
    yield "Kind", "a certificate, which is public"
    yield "Subject", certificate.subject.rfc4514_string()
    yield "Valid until", certificate.not_valid_after_utc.date()
    yield "Fingerprint", fingerprint(text)


def _job(path: Path) -> Facts:
    job = load_job(path)
    yield from [("Kind", "a job"), ("Parties", list(job.parties)), ("Dealer", job.dealer)]
    for name, entries in job.tables.items():
        yield f"Table {name}", {party: entry.path for party, entry in entries.items()}
    for name, step in job.steps.items():
        yield f"Step {name}", [step.op, step.inputs()]
    yield "Job digest", job.digest()


def _checkpoint(path: Path) -> Facts:
    with safe_open(path, "numpy") as file:
        names, metadata = file.keys(), file.metadata() or {}
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
    if "coterie.paramserv" not in metadata:
        yield "Kind", "a checkpoint of a training" if "seal" in shapes else "arrays"
    else:
        header = json.loads(metadata["coterie.paramserv"])
        yield "Kind", "a checkpoint of the parameter server"
        yield from [("Format version", header["version"]), ("Epochs", len(header["history"]))]
        yield from [("Settings", header["run"]), ("Sites", header.get("pact", {}).get("sites"))]
    yield "Arrays", shapes


def _records(path: Path) -> Facts:
    from coterie.data.records.decrypt import is_encrypted
    from coterie.data.records.reader import Records

    with path.open("rb") as file:
        if is_encrypted(file, path):
            yield "Kind", "encrypted records. `coterie records info --key-file FILE` says more."
            return
    records = Records(path, None)
    yield from [("Kind", "records"), ("Format version", records.version)]
    yield from [("Rows", sum(rows for _, rows in records.files)), ("Files", len(records.files))]
    yield "Columns", {name: column.type for name, column in records.header.columns.items()}


def _distdata(path: Path) -> Facts:
    found = messages.read_distdata(path)
    yield from [("Kind", f"SecretFlow DistData, {found.type}"), ("Name", found.name)]
    if found.is_table:
        yield "Rows", found.meta.line_count if found.meta.line_count > 0 else "unknown"
        for ref, schema in zip(found.data_refs, found.schemas, strict=True):
            yield f"Party {ref.party}", f"{ref.uri} ({ref.format})"
            types = schema.types
            for role in "ids", "features", "labels":
                yield f"  {role.capitalize()}", {n: types[n] for n in getattr(schema, role)}
            yield "  Null strings", list(map(repr, ref.null_strs))
        return
    yield "Parties", sorted({ref.party for ref in found.data_refs})
    yield from found.public_info().items()
    for tab in found.meta.tabs:
        yield "Tab", tab.name or "(no name)"
        yield from _section(tab)
    if found.is_pickled:
        yield "Note", found.retraining()


def _section(section: messages.Section) -> Facts:
    if section.headers:
        names = [header.get("name", "") for header in section.headers]
        yield f"  Table of {len(section.rows):,} rows", names
    yield "  Values", {item.get("name", ""): _value(item) for item in section.items}
    inner = *section.divs, *section.children, section.div, section.table, section.descriptions
    for part in filter(None, inner):
        yield from _section(part)


def _value(item: dict[str, Any]) -> Any:
    """An attribute has one field set, or none for its type's zero."""
    value = item.get("value") or {}
    if value.get("isNa") or value.get("is_na"):
        return "missing"
    return next(iter(value.values()), {"str": "", "bool": False}.get(item.get("type", ""), 0))
