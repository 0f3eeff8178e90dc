"""One party's part of a model: a manifest, and arrays that it vouches for. Neither holds code."""

import hashlib
from pathlib import Path
from typing import TypeVar

import safetensors.numpy
from safetensors import SafetensorError

from coterie.arrays import Array
from coterie.data.output import replacing_folder, write_atomically
from coterie.errors import CoterieError
from coterie.store.manifest import Manifest, read_manifest, write_manifest

_ARRAYS = "part.safetensors"


class PartManifest(Manifest):
    model_id: str  # the same in all parts of one model, and in no other
    party: str
    parties: list[str]
    arrays_sha256: str = ""


M = TypeVar("M", bound=PartManifest)


def save_part(folder: Path, manifest: PartManifest, arrays: dict[str, Array]) -> None:
    data = safetensors.numpy.save(arrays)
    with replacing_folder(folder) as draft:
        write_atomically(draft / _ARRAYS, data, private=True)
        digest = hashlib.sha256(data).hexdigest()
        write_manifest(draft, manifest.model_copy(update={"arrays_sha256": digest}))


def load_part(folder: Path, kind: type[M]) -> tuple[M, dict[str, Array]]:
    manifest = read_manifest(folder, kind)
    try:
        data = (folder / _ARRAYS).read_bytes() if (folder / _ARRAYS).is_file() else b""
        if hashlib.sha256(data).hexdigest() == manifest.arrays_sha256:
            return manifest, safetensors.numpy.load(data)
    except (OSError, SafetensorError, KeyError, ValueError):  # or a type or shape that NumPy lacks
        pass
    raise damaged(folder)


def damaged(folder: Path) -> CoterieError:
    return CoterieError(
        f"The model in {folder} is damaged: {_ARRAYS} is unreadable or does not fit "
        "manifest.json. Restore the whole folder from a copy, or train again."
    )
