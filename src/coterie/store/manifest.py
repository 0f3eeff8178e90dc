"""Every saved folder says what it holds, and in which version of the format."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from coterie.data.distdata.messages import refuse_pickled
from coterie.data.output import write_atomically
from coterie.errors import CoterieError

FILE_NAME = "manifest.json"
MAX_BYTES = 1 << 28


class Manifest(BaseModel):
    """A subclass gives its `kind` and its current `version` as defaults."""

    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")

    kind: str
    version: int


class _AnyManifest(Manifest):
    model_config = ConfigDict(extra="allow")


M = TypeVar("M", bound=Manifest)


def write_manifest(folder: str | Path, manifest: Manifest) -> None:
    text = manifest.model_dump_json(indent=2, by_alias=True) + "\n"
    write_atomically(Path(folder) / FILE_NAME, text.encode(), private=True)


def read_manifest(folder: str | Path, cls: type[M], expected: tuple[str, int] | None = None) -> M:
    """`expected` is the kind and the newest version, for a class that serves several kinds."""
    kind, version = expected or (cls.model_fields[name].default for name in ("kind", "version"))
    content = _content(Path(folder), str(kind))
    found = _parse(folder, content, Manifest)
    if found.kind != kind:
        raise CoterieError(
            f"{folder} holds a saved {found.kind}, not a {kind}. Name the right folder."
        )
    require_version(folder, found.kind, found.version, int(version))
    return _parse(folder, content, cls)


def read_any_manifest(folder: str | Path) -> Manifest:
    """Its kind and version; the rest is in `model_extra`, unchecked."""
    return _parse(folder, _content(Path(folder), "result"), _AnyManifest)


def require_version(path: str | Path, kind: str, found: int, newest: int) -> None:
    if found > newest:
        raise CoterieError(
            f"{path} is in version {found} of the {kind} format, and this Coterie "
            f"reads up to version {newest}. Upgrade Coterie."
        )


def _content(folder: Path, kind: str) -> bytes:
    refuse_pickled(folder)
    path = folder / FILE_NAME
    try:
        if path.stat().st_size <= MAX_BYTES and path.is_file():
            return path.read_bytes()
        problem: str | None = f"it is not a file of at most {MAX_BYTES >> 20} MiB"
    except OSError as error:
        problem = error.strerror
    raise CoterieError(f"Cannot read {path}: {problem}. Name the folder of a saved {kind}.")


def _parse(folder: str | Path, content: bytes, cls: type[M]) -> M:
    try:
        return cls.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise CoterieError(
            f"{Path(folder, FILE_NAME)} is damaged ({problem}). "
            "Restore it, or run the step that wrote it again."
        ) from None
