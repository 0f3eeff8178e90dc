"""Which files make up a set, and whether they belong together."""

import os
from pathlib import Path

from coterie.data.records.header import Header
from coterie.errors import CoterieError

_OPEN_AS_LIST = "or give a list of paths to open just those files."


def members(path: Path, header: Header) -> list[Path]:
    """The set of `path`, in order. It may have been renamed, if its files kept their numbers."""
    names = [Path(address).name for address in header.shard_addresses]
    if len(names) == 1:
        return [path]
    if path.name != names[header.shard_id]:
        stem = os.path.commonprefix(names)  # noqa: RUF071 (names, not paths)
        ending = names[header.shard_id].removeprefix(stem)
        if not path.name.endswith(ending):
            raise CoterieError(
                f"{path} was written as {names[header.shard_id]}, one of {len(names)} files, and "
                f"the others cannot be found by its new name. Rename it back, {_OPEN_AS_LIST}"
            )
        names = [path.name.removesuffix(ending) + name.removeprefix(stem) for name in names]
    paths = [path.parent / name for name in names]
    if missing := [member.name for member in paths if not os.access(member, os.F_OK)]:
        shown = ", ".join(missing[:5]) + (", ..." if len(missing) > 5 else "")
        raise CoterieError(
            f"{path} is one of {len(names)} files, of which its folder lacks {shown}. "
            f"Put them there, {_OPEN_AS_LIST}"
        )
    return paths


def check_member(path: Path, header: Header, place: int, named: Header) -> None:
    if (header.shard_id, header.shard_addresses) != (place, named.shard_addresses):
        raise CoterieError(
            f"{path} is not file {place} of the set whose name it has. "
            f"Put the right file there, {_OPEN_AS_LIST}"
        )


def check_alike(path: Path, header: Header, first_path: Path, first: Header) -> None:
    """Page sizes and indexes may differ, since rows are decoded without them."""
    for what in ("columns", "version"):
        if getattr(header, what) != getattr(first, what):
            raise CoterieError(
                f"{path} and {first_path} differ in their {what}. Open them separately."
            )
