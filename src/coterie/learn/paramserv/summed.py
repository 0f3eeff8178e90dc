"""Rounds across parties under the secure sum: every site is a worker and a copy of the server.

Semi-honest. All sites push in every round, learn only the sum, and make the same update.

Every step needs every site, so survivors of a loss are at most one step apart, and one that is
ahead hands the others its outcome. A round is redone, with fresh masks, only if no survivor had
begun to send its masked push. Otherwise its sum may have opened, and it is never computed again.
For the same reason no loss is borne in the epoch that a resume repeats.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from coterie.crypto.secure_sum import SecureSum
from coterie.errors import CoterieError, PeerError
from coterie.learn.paramserv.model import Model, copied, mapped, named
from coterie.learn.paramserv.privacy import epsilon, open_noisy_sum
from coterie.learn.paramserv.settings import Options
from coterie.learn.paramserv.state import Checkpoint, Epoch, State
from coterie.learn.paramserv.wire import Layout, flattened, layout_of, model_from, unflattened
from coterie.learn.paramserv.worker import Functions, Push, Task, Worker
from coterie.net.links import Links
from coterie.net.pipe import PeerStopped

_DRIFT = 1e-3  # between sites' models, as a share of their size: more is not from rounding


class SummedRounds:
    def __init__(
        self,
        links: Links,
        sums: SecureSum,
        worker: Worker,
        rows: int,
        functions: Functions,
        options: Options,
        state: State,
        checkpoint: Checkpoint | None,
        resumed: bool,
    ) -> None:
        self._links, self._sums, self._worker, self._rows = links, sums, worker, rows
        self._functions, self._options = functions, options
        self._state, self._checkpoint = state, checkpoint
        self._layout: Layout | None = None
        self._steps = 0
        # Whether `update` takes both local steps and the sum, and has yet to be checked.
        self._untried = options.combine != "models" and options.every not in ("batch", 1)
        self._repeating = resumed  # an earlier call may have opened this epoch's sums
        self._sending = False  # whether this step's masked push may have left
        self._verdict = False  # of the last vote
        self._unsaved = False  # whether the pact has changed since the checkpoint

    def run_epoch(self) -> Epoch:
        state, options, groups = self._state, self._options, self._worker.groups
        record, began, pact = Epoch(len(state.history) + 1), time.perf_counter(), state.pact
        if options.noise:  # charged in advance, so that a crash cannot hide a sum
            pact.charged += groups - pact.group
            self._unsaved = True
        while pact.group < groups:
            # A copy, since whatever is written into the listener's model goes to all.
            push = self._worker.work(Task(copied(state.model), record.epoch - 1, pact.group))
            record.compute += push.seconds
            if self._together(partial(self._round, push)):
                record.rows += push.rows
                record.updates += 1
            else:
                record.discarded += 1
            pact.group += 1
        self._repeating = False
        self._together(self._compare_models)
        pact.group, record.sites = 0, list(pact.sites)
        record.seconds = time.perf_counter() - began
        record.waiting = max(record.seconds - record.compute, 0.0)
        if options.noise:
            record.epsilon = epsilon(options.noise, pact.charged, options.delta)
        return record

    def open_vote(self, own: bool) -> bool:
        def vote() -> None:
            with self._sums.about("vote"):
                self._verdict = bool(self._sums.open_any(np.array([own]))[0])

        self._together(vote)
        return self._verdict

    def _round(self, push: Push) -> None:
        state, links = self._state, self._links
        if self._unsaved and self._checkpoint:
            self._checkpoint.save(state)
        self._unsaved = False
        if self._layout is None:
            self._layout = layout_of(push.arrays)
            links.agree({"the pushed array": self._layout})
        elif layout_of(push.arrays) != self._layout:
            raise CoterieError("Batches gave different arrays. Return the same ones each time.")
        if self._options.min_sites:
            # Twice, since a site that was ready early may have died while it waited.
            links.announce("ready", True, bool)
            links.announce("still ready", True, bool)
        self._sending = True
        combined = self._open_combined(push.arrays)
        models = self._options.combine == "models"
        if self._untried:
            self._require_no_memory(combined)
            self._untried = False
        state.model = combined if models else self._functions.step(state.model, combined)

    def _require_no_memory(self, combined: Model) -> None:
        """An `update` that remembered local steps would put them in the model, which is sent."""
        one, other = (
            copied(self._functions.step(copied(self._state.model), copied(combined)))
            for _ in range(2)
        )
        if not all(named(mapped(partial(np.array_equal, equal_nan=True), one, other)).values()):
            raise CoterieError(
                "update gave two results for the same model and gradients, so it could carry this "
                "site's own gradients to the others. Keep its state in the model, or give "
                'every="batch".'
            )

    def _open_combined(self, pushed: Model) -> Model:
        options, pact, sites = self._options, self._state.pact, len(self._links.parties)
        # The survivors' total of rows, or the sum of their old weights, would tell the lost site's.
        weighted = options.weighted and not pact.reduced
        weight = self._rows / pact.counts["total"] if weighted else 1 / sites
        flat, models = flattened(pushed), options.combine == "models"
        if not options.clip:
            mean = self._sums.open_sum(flat * weight)
        else:
            start = self._start_of(pushed) if models else 0.0
            own, divisor = (weight, 1) if weighted else (1.0, sites)
            noise = options.noise or 0.0
            total = open_noisy_sum(self._sums, flat - start, own, options.clip, noise, sites)
            mean = start + total / divisor
        return unflattened(mean * sites if options.combine == "sum" else mean, pushed, models)

    def _start_of(self, pushed: Model) -> np.ndarray:
        if named(pushed).keys() != named(self._state.model).keys():
            raise CoterieError(
                "Clipping would spoil the optimiser's state, which is averaged with the models. "
                'Use an optimiser that has none, or combine="gradients".'
            )
        return flattened(self._state.model)

    def _compare_models(self) -> None:
        """Machines round differently, so all take one site's model."""
        links, own = self._links, self._state.model
        common = model_from(links, links.orderer, own)
        alike = layout_of(own) == layout_of(common) and not any(
            named(mapped(_apart, own, common)).values()
        )
        for site, same in links.announce("same model", alike, bool).items():
            if not same:
                raise CoterieError(
                    f"The models of {site} and {links.orderer} have come apart. Give every site "
                    "the same update, with the same learning rate and no random numbers."
                )
        self._state.model = common

    def _together(self, step: Callable[[], None]) -> bool:
        """Take one step with all the sites that are left. False if it had to be given up."""
        stopped, taken = None, True
        while True:
            try:
                if stopped is None or (outcome := self._regroup(stopped)) is None:
                    step()
                else:
                    taken = outcome
                self._steps, self._sending = self._steps + 1, False
                return taken
            except PeerStopped as error:
                links, least = self._links, self._options.min_sites
                gone = error.peer == links.orderer or error.peer not in links.channels
                if least is None or len(links.parties) <= least or gone:
                    raise
                if self._repeating:
                    raise PeerError(
                        error.peer,
                        "was lost in the first epoch after a resume, whose sums may have opened "
                        "with it before. Resume again with all sites.",
                    ) from None
                links.drop(error.peer)
                stopped = error

    def _regroup(self, stopped: PeerStopped) -> bool | None:
        """True if another survivor took the step, False if it is given up, None to redo it."""
        links, state = self._links, self._state
        state.pact.sites, state.pact.reduced = list(links.parties), True
        self._sums, self._unsaved, self._layout = SecureSum(links), True, None
        own = self._steps, self._sending, self._verdict
        found = links.announce("progress", own, tuple[int, bool, bool])
        ahead = max(found, key=lambda site: found[site][0])
        steps, _, verdict = found[ahead]
        model = model_from(links, ahead, state.model)
        spent = any(sending for at, sending, _ in found.values() if at == steps)
        # All must have new rows: were one alone in that, it could take its own from both sums.
        if spent and self._sums.open_any(np.array([not self._worker.varies]))[0]:
            raise PeerError(
                stopped.peer,
                "was lost while a sum was being opened, and the next could differ from it by that "
                "site's push alone. Resume with all sites.",
            )
        if self._steps < steps:
            state.model, self._verdict = model, verdict
            return True
        return False if spent else None


def _apart(own: np.ndarray, common: np.ndarray) -> bool:
    own, common = own.astype(float), common.astype(float)
    return bool(np.linalg.norm(own - common) > _DRIFT * np.linalg.norm(common) + 1e-7)
