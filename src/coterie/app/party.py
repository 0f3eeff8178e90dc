"""Act as one party of a job, so that the Python interface finds its links by itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from coterie.errors import CoterieError
from coterie.net.identity import read_key
from coterie.net.links import Links

_links: ContextVar[Links | None] = ContextVar("links", default=None)


def current_links() -> Links:
    if (links := _links.get()) is None:
        raise CoterieError(
            "This process is not acting as a party. "
            "Make the call inside `with coterie.connect(job, name):`."
        )
    return links


@contextmanager
def acting_as(links: Links) -> Iterator[Links]:
    token = _links.set(links)
    try:
        yield links
    finally:
        _links.reset(token)


@contextmanager
def connect(
    job: str | Path,
    name: str,
    *,
    key: str | Path | None = None,
    wait: float = 3600,
    listen: str | None = None,
) -> Iterator[Links]:
    """Join the parties of the job file `job` as `name`, waiting up to `wait` seconds for them.

    `key` is the path of this party's key, by default NAME.key beside the job. `listen` is where
    the listening party binds, if not at its address in the job.
    """
    # Imported here: the job module builds on this one, and a simulation's driver needs no gRPC.
    from coterie.app.job import load_roster
    from coterie.net.connect import open_links

    roster = load_roster(Path(job))
    roster.check_name(name)
    secret = read_key(Path(job).with_name(f"{name}.key") if key is None else key)
    with open_links(roster, name, secret, wait=wait, listen=listen) as links, acting_as(links):
        yield links
