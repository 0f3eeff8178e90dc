"""Digests of what a party reads, for the start of its log."""

import hashlib
from pathlib import Path

from coterie.app.plan import Plan, input_paths
from coterie.app.results import digests
from coterie.data.table import Table


def input_digests(plan: Plan) -> dict[str, str]:
    found = {}
    for name, (_, path) in input_paths(plan.job, plan.party).items():
        if path.is_file() or path.is_dir():
            found[name] = digest_of(path)
        # A pattern or a description only points at the files that hold the rows.
        indirect = name not in found or path.suffix.lower() == ".json"
        if indirect and isinstance(table := plan.values[name], Table):
            found[f"{name} (as read)"] = table.digest().hex()
    return found


def digest_of(path: Path) -> str:
    """A file's SHA-256. A folder's is that of a line "DIGEST  NAME" for each file, by name."""
    if path.is_dir():
        listing = "".join(f"{digest}  {name}\n" for name, digest in digests(path).items())
        return hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
