"""Run a job's steps as one party, or as all of them on this machine."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from coterie.app.audit.entries import LOG, SIMULATED_LOG
from coterie.app.audit.inputs import input_digests
from coterie.app.audit.trail import Trail
from coterie.app.job import Job
from coterie.app.party import all_links, current_credentials, last_words, serve, with_dealer
from coterie.app.plan import Plan, input_paths, make_plan
from coterie.app.record import RunRecord, StepRecord
from coterie.app.report.figures import Figure
from coterie.app.report.page import render
from coterie.app.results import Results
from coterie.app.resuming import Lineage, Receipt, restore
from coterie.app.simulation import Simulation
from coterie.app.steps.base import Result
from coterie.arrays import warm_up
from coterie.errors import CoterieError, PeerError
from coterie.net.interrupt import interruptible
from coterie.net.links import Links
from coterie.store import checkpoints

# Entered once the party's inputs have passed their checks, and left after its last step.
Stage = Callable[[Plan], AbstractContextManager[object]]


def run_party(
    job: Job,
    party: str,
    out: Path,
    stage: Stage = nullcontext,
    checkpoint_every: float = checkpoints.EVERY,
) -> RunRecord:
    """Play one party, writing into `out`/`party`. `stage` opens the links unless they are open."""
    run = _Run(job, party, out, checkpoint_every)
    with run.recorded(), stage(run.prepare()):
        links = all_links()
        links.agree(job.terms())
        abandon = partial(run.abandon, last_words.get())
        # Parties swap heads after each step, so nobody reports success until all have finished.
        with run.audited(links) as trail, interruptible(links, abandon):
            for name, step in job.steps.items():
                trail.begin(name, step.op)
                run.perform(name)
                trail.settle("skipped" if run.record.steps[name].skipped else "done")
        shutil.rmtree(run.results.checkpoints, ignore_errors=True)
    return run.record


def simulate(job: Job, out: Path) -> dict[str, RunRecord]:
    """Play every party, each in a process of its own."""
    for party in job.parties:
        _results(job, party, out)  # a refusal here leaves every party's earlier results alone
    with Simulation(list(job.parties), _listener(job)) as simulation:
        return simulation.run({party: partial(run_party, job, party, out) for party in job.parties})


def _listener(job: Job) -> str:
    addressed = [name for name, party in job.parties.items() if party.address]
    labelled = [name for table in job.tables.values() for name in table if table[name].label]
    return [*addressed, *labelled, *job.data_parties][0]


def _results(job: Job, party: str, out: Path) -> Results:
    job.require_party(party)
    results = Results(out / party)
    results.require_safe(job.steps, [path for _, path in input_paths(job, party).values()])
    return results


class _Run:
    def __init__(self, job: Job, party: str, out: Path, checkpoint_every: float) -> None:
        self.job, self.plan, self.checkpoint_every = job, Plan(job, party), checkpoint_every
        self.results = _results(job, party, out)
        self.record = RunRecord(
            party=party, parties=list(job.parties), dealer=job.dealer, job_digest=job.digest()
        )
        self.figures: dict[str, tuple[Figure, ...]] = {}
        self.current: str | None = None

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """Keep run.json and the report true, however the block ends."""
        with self.results.claimed():
            try:
                self._publish()
                yield
                self.record.status = "ok"
                self._publish()
            except BaseException as error:
                self._record_failure(error)
                raise

    def abandon(self, tell: Callable[[PeerError], object], error: PeerError) -> None:
        """End the process from another thread, while compiled code keeps the main one."""
        try:
            self._record_failure(error)
            tell(error)
        finally:
            os._exit(1)

    def _record_failure(self, error: BaseException) -> None:
        self.record.fail(error, self.current)
        self.results.free_reserve()
        with suppress(CoterieError):  # the first error is the one to tell
            self._publish()

    @contextmanager
    def audited(self, links: Links) -> Iterator[Trail]:
        credentials = current_credentials()
        path = self.results.folder / (SIMULATED_LOG if credentials.simulated else LOG)
        trail = Trail(path, links, credentials)
        with trail.run(self.record.job_digest, self.inputs):
            try:
                yield trail
            except BaseException:
                self.results.free_reserve()  # room for the closing entry
                raise

    def prepare(self) -> Plan:
        self.plan = make_plan(self.job, self.record.party)
        self.lineage = Lineage(self.plan)
        self.inputs = input_digests(self.plan)
        warm_up()
        return self.plan

    def perform(self, name: str) -> None:
        self.current = name
        if all_links().name == self.job.dealer:
            self.record.steps[name] = self._timed(name, _deal)[1]
        else:
            with with_dealer(self.job.dealer) as links:
                self.record.steps[name], self.figures[name] = self._obtain(links, name)
            self._forget_unneeded()
        self.current = None
        self.results.write_record(self.record)

    def _obtain(self, links: Links, name: str) -> tuple[StepRecord, tuple[Figure, ...]]:
        try:
            earlier = Receipt.model_validate(self.results.receipt(name))
        except ValidationError:
            earlier = None
        stamp, finished = self.lineage.settle(links, name, earlier)
        if earlier and finished:
            return earlier.record.model_copy(update={"skipped": True}), earlier.figures()

        job, values, receipt = self.job, self.plan.values, dict[str, Any]()
        for reference in job.inputs(name).values():
            if reference not in values:
                values[reference] = restore(job, reference, self.results.folder)
        inputs = {key: values[reference] for key, reference in job.inputs(name).items()}
        progress = checkpoints.keeping(self.results.checkpoints / name, self.checkpoint_every)
        with progress, self.results.step(name, receipt) as folder:
            result, record = self._timed(name, partial(job.steps[name].run, inputs, folder))
            given = self.lineage.given(name)
            receipt |= Receipt.of(given, stamp, record, result.figures).model_dump()
        values.update(zip(job.outputs(name), result.outputs, strict=True))
        return record, result.figures

    def _timed(self, name: str, work: Callable[[], Result]) -> tuple[Result, StepRecord]:
        links = all_links()
        started, sent = time.perf_counter(), links.bytes_sent
        result = work()
        return result, StepRecord(
            op=self.job.steps[name].op,
            seconds=round(time.perf_counter() - started, 6),
            bytes_sent=links.bytes_sent - sent,
            rows=result.rows,
            metrics=result.metrics,
            notes=result.notes,
            warnings=result.warnings,
        )

    def _forget_unneeded(self) -> None:
        job, values = self.job, self.plan.values
        remaining = job.steps.keys() - self.record.steps.keys()
        needed = {reference for later in remaining for reference in job.inputs(later).values()}
        for reference in values.keys() - needed:
            del values[reference]

    def _publish(self) -> None:
        self.results.write_record(self.record)
        self.results.write_report(render(self.plan, self.record, self.figures))


def _deal() -> Result:
    serve()
    return Result((), rows=0)
