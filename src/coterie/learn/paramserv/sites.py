"""One site's part in training across parties: agree, start from one state, and run the loop.

Semi-honest. Settings, the model and what has been opened before pass in the clear. A site's rows,
functions, metrics and paths never leave it.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coterie.crypto.secure_sum import SecureSum
from coterie.data.pipeline.dataset import Dataset
from coterie.errors import CoterieError
from coterie.learn.paramserv.balancing import balanced, open_counts, possible_counts
from coterie.learn.paramserv.hub import HubRounds
from coterie.learn.paramserv.partition import counted
from coterie.learn.paramserv.privacy import epsilon, require_accountant
from coterie.learn.paramserv.settings import Options
from coterie.learn.paramserv.state import Checkpoint, Epoch, Pact, State
from coterie.learn.paramserv.summed import SummedRounds
from coterie.learn.paramserv.training import Loop, Result
from coterie.learn.paramserv.wire import layout_of, model_from
from coterie.learn.paramserv.worker import Functions, Worker
from coterie.net.links import Links


@dataclass
class _Standing:
    """The public part of a site's checkpoint, without the arrays."""

    pact: Pact
    pushes: list[int]
    epochs: list[tuple[bool, list[str], float | None]]  # improved, sites, epsilon

    @property
    def rank(self) -> tuple[bool, int, int, int]:
        return bool(self.pact.sites), -len(self.pact.sites), len(self.epochs), self.pact.group


def train_at_site(
    links: Links,
    data: Dataset,
    pad: Any,
    functions: Functions,
    loop: Loop,
    state: State,
    path: Path | None,
    resume: bool,
    began: float,
) -> Result:
    options, rows = loop.options, counted(data)
    if options.noise:
        require_accountant()
    if options.min_sites and links.dealer:
        raise CoterieError("min_sites cannot go with a dealer. Use a job that names none.")
    terms = {"checkpoint": path is not None, "resume": resume, "form": type(state.model).__name__}
    links.agree(options.model_dump() | terms | {"the model's array": layout_of(state.model)})
    saved = None
    if path is not None:
        run = options.model_dump(exclude={"epochs", "workers", "min_sites"})
        saved = Checkpoint(path, run | {"site": links.name, "rows": rows})
        state = saved.resumed(state, resume, options.epochs)
    _catch_up(links, state, rows, options)
    sums = SecureSum(links)
    if not (resumed := bool(state.pact.sites)):
        with sums.about("rows"):
            state.pact = Pact(list(links.parties), open_counts(sums, rows, options))
    if saved:
        saved.save(state)  # from now on, a resume knows which sites' sums may have opened
    if options.noise and state.history:  # a crash may have spent more since
        state.history[-1].epsilon = epsilon(options.noise, state.pact.charged, options.delta)
    share = balanced(data, rows, state.pact.counts, options, pad)
    worker = Worker(links.parties.index(links.name), share, functions, options)
    if state.pact.group > worker.groups:
        raise CoterieError(
            "The run cannot be resumed: a checkpoint is past the end of its epoch. "
            "Give the rows and the checkpoints of one run."
        )
    common = links, sums, worker, rows, functions, options, state
    pool = ThreadPoolExecutor(len(links.parties))
    try:
        rounds = (
            SummedRounds(*common, saved, resumed) if options.secure else HubRounds(*common, pool)
        )
        return replace(loop, checkpoint=saved).run(rounds, state, began, rounds.open_vote)
    finally:
        worker.cancelled = True
        pool.shutdown(wait=False)  # after a failure, its threads end when the links do


def _catch_up(links: Links, state: State, rows: int, options: Options) -> None:
    """Take the state of the site that has come furthest; in a new run, the listener's model."""
    epochs = [(epoch.improved, epoch.sites, epoch.epsilon) for epoch in state.history]
    found = links.announce("standing", _Standing(state.pact, state.pushes, epochs), _Standing)
    source = max(found, key=lambda site: (found[site].rank, site == links.orderer))
    lead = found[source]
    if lead.pact.sites and lead.pact.sites != links.parties:
        raise CoterieError(
            f"The checkpoint at {source} is of a run by {', '.join(lead.pact.sites)}. Resume with "
            "exactly those sites: the same sums with others would give a site's pushes away."
        )
    if min(lead.pact.group, lead.pact.charged, *lead.pushes) < 0 or (
        lead.pact.sites and not possible_counts(lead.pact.counts, rows, options)
    ):
        raise CoterieError(
            f"The checkpoint at {source} cannot be resumed: its counts are damaged, or do not fit "
            "this site's rows. Give the rows and the checkpoints of one run."
        )
    state.model = model_from(links, source, state.model)
    if any(improved for improved, _, _ in lead.epochs):
        state.best = model_from(links, source, state.best or state.model)
    state.pact = replace(lead.pact, charged=max(one.pact.charged for one in found.values()))
    state.pushes = lead.pushes
    del state.history[len(lead.epochs) :]
    for improved, sites, spent in lead.epochs[len(state.history) :]:
        number = len(state.history) + 1
        state.history.append(Epoch(number, improved=improved, sites=sites, epsilon=spent))
