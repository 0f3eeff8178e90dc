"""Every saved folder says what it holds, and in which version of the format."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from coterie.data.output import write_atomically
from coterie.errors import CoterieError

FILE_NAME = "manifest.json"


class Manifest(BaseModel):
    """A subclass gives its `kind` and its current `version` as defaults."""

    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")

    kind: str
    version: int


M = TypeVar("M", bound=Manifest)


def write_manifest(folder: str | Path, manifest: Manifest) -> None:
    text = manifest.model_dump_json(indent=2, by_alias=True) + "\n"
    write_atomically(Path(folder) / FILE_NAME, text.encode())


def read_manifest(folder: str | Path, cls: type[M]) -> M:
    path = Path(folder) / FILE_NAME
    kind, version = (cls.model_fields[name].default for name in ("kind", "version"))
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CoterieError(
            f"Cannot read {path}: {error.strerror}. Name the folder of a saved {kind}."
        ) from None
    try:
        found = Manifest.model_validate_json(content)
        if found.kind != kind:
            raise CoterieError(
                f"{folder} holds a saved {found.kind}, not a {kind}. Name the right folder."
            )
        if found.version > version:
            raise CoterieError(
                f"{folder} is in version {found.version} of the {kind} format, and this Coterie "
                f"reads up to version {version}. Upgrade Coterie."
            )
        return cls.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise CoterieError(
            f"{path} is damaged ({problem}). Restore it, or run the step that wrote it again."
        ) from None
