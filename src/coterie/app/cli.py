"""The command line. Each command imports what it needs, so that --help answers at once."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coterie.app import artefacts_cli, audit_cli, records_cli, serve_cli
from coterie.errors import CoterieError

if TYPE_CHECKING:
    from coterie.app.plan import Plan

app = typer.Typer(
    help="Train and use models together while the data stays at home. Start with `coterie demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can print variables, which hold private data
)

app.add_typer(serve_cli.app)
app.add_typer(artefacts_cli.app)
app.add_typer(audit_cli.app, name="audit")
app.add_typer(records_cli.app, name="records")

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.")]
Party = Annotated[str, typer.Option("--as", metavar="NAME", help="Your party's name in the job.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Results go to DIR/PARTY.")]
Key = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Your private key, if not NAME.key beside the job."),
]
RESULTS = Path("results")


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="Where to put it all.")] = Path("coterie-demo"),
) -> None:
    """Make sample data and a job, simulate it, and write the reports."""
    from coterie.app.demo import JOB, write_demo
    from coterie.app.terminal import say, suggest

    for path, written in write_demo(folder).items():
        say(f"{'Wrote' if written else 'Kept your'} {path}")
    _simulate(folder / JOB, folder / RESULTS)
    suggest("See what the shop reveals:", "check", folder / JOB, "--as", "shop")
    suggest("Edit the job, then run it again:", "simulate", folder / JOB, "--out", folder / RESULTS)


@app.command()
def simulate(job: JobFile, out: Out = RESULTS) -> None:
    """Run every party on this machine."""
    from coterie.app.terminal import suggest

    parties = _simulate(job, out)
    suggest("Before a real run, each party checks its side:", "check", job, "--as", parties[0])


def _simulate(path: Path, out: Path) -> list[str]:
    from coterie.app import runner, terminal
    from coterie.app.job import load_job

    job = load_job(path)
    terminal.say(f"Simulating {', '.join(job.parties)}, each in its own process.")
    with terminal.progress_bars():
        records = runner.simulate(job, out)
    terminal.show_runs(records, out)
    return list(job.parties)


@app.command()
def keygen(name: Annotated[str, typer.Argument(help="Your party's name in the job.")]) -> None:
    """Write NAME.key and NAME.pem in the current folder."""
    from coterie.app.job import check_name
    from coterie.app.terminal import say, suggest
    from coterie.net.identity import fingerprint, write_identity

    check_name(name, "keygen")
    identity = write_identity(name, Path())
    say(f"Wrote {name}.key. It is secret: keep it on this machine.")
    say(f"Wrote {name}.pem. Send it to the other parties, and confirm its fingerprint by phone:")
    say(f"  {fingerprint(identity.certificate)}")
    say(f'\nEvery copy of the job then needs:\n  [parties.{name}]\n  certificate = "{name}.pem"')
    suggest("Next:", "check", "job.toml", "--as", name)


@app.command()
def check(job: JobFile, party: Party, key: Key = None) -> None:
    """Check the job and your data, and print what each step reveals."""
    from coterie.app.job import load_job
    from coterie.app.plan import check_identity, make_plan
    from coterie.app.terminal import say, show_plan, suggest

    loaded = load_job(job)
    plan = make_plan(loaded, party)
    certified = key or any(entry.certificate for entry in loaded.parties.values())
    if certified:
        check_identity(loaded, party, key)
    show_plan(plan)
    say(f"No problems found for {party}. Nothing was sent.", "bold green")
    if certified:
        own_key = ["--key", str(key)] if key else []
        suggest("Run your side:", "run", job, "--as", party, *own_key, "--out", RESULTS)
    else:
        suggest("Try it on this machine:", "simulate", job, "--out", RESULTS)
        suggest("A real run needs an address, and a certificate from each party:", "keygen", party)


@app.command()
def run(
    job: JobFile,
    party: Party,
    out: Out = RESULTS,
    key: Key = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for the others.")
    ] = 3600,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where to listen, if not at the job's address."),
    ] = None,
    checkpoint_every: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How often training saves its progress.")
    ] = 5,
    ray: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Your own Ray cluster, to share out the row-wise work."
        ),
    ] = None,
) -> None:
    """Run your party's side of the job. Run it again to go on after a failure."""
    from coterie.app import terminal
    from coterie.app.job import load_job
    from coterie.app.party import linked
    from coterie.app.plan import check_identity
    from coterie.app.runner import run_party
    from coterie.app.sharding import on_ray

    loaded = load_job(job)
    check_identity(loaded, party, key)

    @contextmanager
    def stage(plan: "Plan") -> Iterator[None]:
        terminal.show_plan(plan)
        cluster = nullcontext() if ray is None else on_ray(ray)
        with cluster, terminal.progress_bars(), linked(job, party, key, wait, listen):
            yield

    terminal.show_runs({party: run_party(loaded, party, out, stage, checkpoint_every)}, out)


def main() -> None:
    # A service manager's stop is handled like Ctrl-C, so that run.json and the partners are told.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="coterie")
    except (CoterieError, OSError, MemoryError) as error:
        from coterie.app.record import explain

        typer.secho(f"Error: {explain(error)}", fg="red", err=True)
        sys.exit(1)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:  # Typer's silent answer to Ctrl-C
            typer.secho("Interrupted.", fg="red", err=True)
        raise
