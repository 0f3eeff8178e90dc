"""Act as one party of a job, so that the Python interface finds its links by itself."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from coterie.app.audit.signing import Credentials
from coterie.errors import CoterieError, PeerError
from coterie.net.identity import read_key
from coterie.net.links import Links
from coterie.net.roster import is_loopback, split_address
from coterie.workers import sharing_cores

# Tells the user why this process ends without raising the error.
last_words: ContextVar[Callable[[PeerError], object]] = ContextVar(
    "last words", default=lambda error: print(f"Error: {error}", file=sys.stderr, flush=True)
)
# The links to every party, and the name of the dealer among them once all have agreed on one.
_acting: ContextVar[tuple[Links, str | None] | None] = ContextVar("acting", default=None)
_credentials: ContextVar[Credentials | None] = ContextVar("credentials", default=None)


def current_links() -> Links:
    """The links that steps use, whose parties leave out any dealer."""
    links, dealer = _current()
    return links if dealer is None else links.dealt_by(dealer)


def all_links() -> Links:
    """With any dealer as one of the parties."""
    return _current()[0]


@contextmanager
def acting_as(links: Links, dealer: str | None = None) -> Iterator[Links]:
    token = _acting.set((links, dealer))
    try:
        yield current_links()
    finally:
        _acting.reset(token)


@contextmanager
def signing_with(credentials: Credentials) -> Iterator[None]:
    token = _credentials.set(credentials)
    try:
        yield
    finally:
        _credentials.reset(token)


def current_credentials() -> Credentials:
    """What signs this party's audit log. All parties call this together."""
    return _credentials.get() or Credentials.thrown_away(all_links())


@contextmanager
def with_dealer(dealer: str | None) -> Iterator[Links]:
    """One stretch of work by the data parties, during which any dealer is in `serve`."""
    with acting_as(all_links(), dealer) as links:
        yield links
        if dealer is not None:
            from coterie.mpc.dealer import dismiss

            dismiss(links)


def serve() -> None:
    """As the dealer, serve one stretch of the others' work."""
    from coterie.mpc import dealer

    links = all_links()
    dealer.deal(links.dealt_by(links.name))


@contextmanager
def connect(
    job: str | Path,
    name: str,
    *,
    key: str | Path | None = None,
    wait: float = 3600,
    listen: str | None = None,
    audit: str | Path | None = None,
) -> Iterator[Links]:
    """Join the parties of the job file `job` as `name`, waiting up to `wait` seconds for them.

    `key` is the path of this party's key, by default NAME.key beside the job. `listen` is where
    the listening party binds, if not at its address in the job. `audit` is a file to which the
    block is added as one step of a signed log.
    """
    if (dealer := _dealer_of(job)) == name:
        raise CoterieError(f"{name} is the job's dealer. Call coterie.deal(job, {name!r}) instead.")
    with linked(job, name, key, wait, listen), _audited(job, audit), with_dealer(dealer) as links:
        yield links


def deal(
    job: str | Path,
    name: str,
    *,
    key: str | Path | None = None,
    wait: float = 3600,
    listen: str | None = None,
    audit: str | Path | None = None,
) -> None:
    """Be the job's dealer until the others have left `connect`, whose arguments these are."""
    if _dealer_of(job) != name:
        raise CoterieError(
            f'{name} is not the dealer of {job}. A dealer has role = "dealer" in its '
            "[parties.NAME]; a party with data calls coterie.connect."
        )
    with linked(job, name, key, wait, listen), _audited(job, audit):
        serve()


@contextmanager
def linked(
    job: str | Path, name: str, key: str | Path | None, wait: float, listen: str | None
) -> Iterator[None]:
    """Open links to every party, and see that all take the same one for the dealer."""
    # Imported here: the job module builds on this one, and a simulation's driver needs no gRPC.
    from coterie.app.job import load_roster
    from coterie.net.connect import open_links

    roster, dealer = load_roster(Path(job)), _dealer_of(job)
    roster.check_name(name)
    secret = read_key(Path(job).with_name(f"{name}.key") if key is None else key)
    together = is_loopback(split_address(roster.address)[0])
    with (
        sharing_cores(len(roster.certificates) if together else 1),
        open_links(roster, name, secret, wait=wait, listen=listen) as links,
        acting_as(links),
        signing_with(Credentials(secret, roster.certificates)),
    ):
        links.agree({"the dealer": dealer})
        yield


@contextmanager
def _audited(job: str | Path, path: str | Path | None) -> Iterator[None]:
    """Each party decides for itself. Those that keep a log swap heads."""
    links = all_links()
    keeping = links.announce("keeps a log", path is not None, bool)
    if path is None:
        yield
        return
    from coterie.app.audit.trail import Trail

    trail = Trail(Path(path), links, current_credentials(), [p for p in keeping if keeping[p]])
    with trail.run(hashlib.sha256(Path(job).read_bytes()).hexdigest(), {}):
        trail.begin("python", "python")
        yield
        trail.settle()


def _dealer_of(job: str | Path) -> str | None:
    from coterie.app.job import dealer_among, load_parties

    return dealer_among(load_parties(job))


def _current() -> tuple[Links, str | None]:
    if (acting := _acting.get()) is None:
        raise CoterieError(
            "This process is not acting as a party. "
            "Make the call inside `with coterie.connect(job, name):`."
        )
    return acting
