"""What the commands print. Markup is off throughout, since names and paths are the user's."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table as Grid

from coterie import progress
from coterie.app.plan import Plan
from coterie.app.record import RunRecord
from coterie.app.report import formats
from coterie.app.results import REPORT
from coterie.data import labels
from coterie.data.table import Table
from coterie.disclosure import CAVEAT, Disclosure
from coterie.learn.metrics import ALONE


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str = "") -> None:
    """Print without breaking lines, so that paths and commands can be copied."""
    _console().print(text, style=style, soft_wrap=True)


def suggest(purpose: str, *command: str | Path) -> None:
    say(f"\n{purpose}")
    say("  " + shlex.join(["coterie", *map(str, command)]), "bold cyan")


def show_plan(plan: Plan) -> None:
    for name, value in plan.values.items():
        if isinstance(value, Table):
            rows, schema = len(value), value.schema
            label = "no label" if schema.label is None else f"label {schema.label!r}"
            if schema.label is not None and len(found := labels.classes(value) or []) == 2:
                label += f", whose positive class is {found[-1]!r}"
            say(f"Table {name}: {rows:,} rows, {len(schema.features):,} features, {label}")
    say(f"\nWhat you, {plan.party}, reveal and learn", "bold underline")
    show_disclosure("Connecting", plan.connecting)
    for name, step in plan.job.steps.items():
        show_disclosure(f"{name} ({step.op}): {step.title}", plan.disclosures[name])
    say(f"\n{CAVEAT}\n", "italic")


def show_disclosure(title: str, disclosure: Disclosure) -> None:
    say(f"\n{title}", "bold")
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(style="cyan", width=14)
    grid.add_column()
    grid.add_column()
    for heading, sentences in formats.statements(disclosure).items():
        for index, sentence in enumerate(sentences):
            grid.add_row("" if index else f"  {heading}", "-", sentence)
    _console().print(grid if grid.rows else "  You take no part in this step.")


@contextmanager
def progress_bars() -> Iterator[None]:
    """A bar for each long piece of work under way. A log gets a line as each begins instead."""
    console = _console()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bars = Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    tasks: dict[str, TaskID] = {}

    def update(what: str, done: int, total: int) -> None:
        if what not in tasks:
            title = what[:1].upper() + what[1:]
            tasks[what] = bars.add_task(title)
            if not console.is_terminal:
                say(f"{title}...")
        bars.update(tasks[what], completed=done, total=total)
        if done == total:
            bars.remove_task(tasks.pop(what))

    token = progress.listener.set(update)
    try:
        with bars:
            yield
    finally:
        progress.listener.reset(token)


def show_runs(records: Mapping[str, RunRecord], out: Path) -> None:
    for party, record in records.items():
        grid = Grid(party, box=None, header_style="bold", padding=(0, 2, 0, 0))
        for heading in "rows", "time", "sent":
            grid.add_column(heading, justify="right", no_wrap=True)
        grid.add_column()
        for name, step in record.steps.items():
            grid.add_row(
                f"  {name}",
                "" if party == record.dealer else formats.number(step.rows),
                formats.duration(step.seconds),
                formats.size(step.bytes_sent),
                "\n".join(_metric_lines(step.metrics)),
            )
        _console().print("", grid)
    steps = [step for record in records.values() for step in record.steps.items()]
    for warning in dict.fromkeys(f"{name}: {w}" for name, step in steps for w in step.warnings):
        say(f"\nWarning: {warning}", "bold yellow")
    say(f"\nDone. Results are in {out}. Open in a browser:", "bold green")
    for party in records:
        say(f"  {out / party / REPORT}")


def _metric_lines(metrics: Mapping[str, float]) -> Iterator[str]:
    for key, value in metrics.items():
        if key + ALONE in metrics:
            yield f"{key} {formats.number(value)} (alone {formats.number(metrics[key + ALONE])})"
        elif not (key.endswith(ALONE) and key.removesuffix(ALONE) in metrics):
            yield f"{key} {formats.number(value)}"
