"""The command that scores online."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

app = typer.Typer()


@app.command()
def serve(
    job: Annotated[Path, typer.Argument(metavar="JOB", help="The job file.")],
    party: Annotated[str, Option("--as", metavar="NAME", help="Your party's name in the job.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the job's results are.")] = Path(
        "results"
    ),
    model: Annotated[
        str | None, Option(metavar="STEP|DIR", help="The model, if the job has several.")
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="Where to look ids up, if the job has several.")
    ] = None,
    key: Annotated[
        Path | None, Option(metavar="FILE", help="Your key, if not NAME.key beside the job.")
    ] = None,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Where parties reach you, if not at the job's address."),
    ] = None,
    http: Annotated[
        str, Option(metavar="HOST:PORT", help="Label holder: where to offer the API.")
    ] = "127.0.0.1:8400",
    token_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Label holder: the API's token, if not in COTERIE_TOKEN."),
    ] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.1, help="Label holder: a request's longest wait.")
    ] = 10,
    max_per_id: Annotated[
        int, Option(metavar="N", min=1, max=10**15, help="Partner: queries a day for one id.")
    ] = 100,
    max_queries: Annotated[
        int, Option(metavar="N", min=1, max=10**15, help="Partner: queries a day in all.")
    ] = 1_000_000,
) -> None:
    """Score online with a trained model, until stopped. Every party runs this."""
    from coterie.app.job import load_job
    from coterie.app.serving.caps import Caps
    from coterie.app.serving.server import Server

    caps = Caps(max_per_id, max_queries)
    try:
        Server(
            load_job(job), party, out, key, listen, model, table, caps, http, token_file, timeout
        ).run()
    except KeyboardInterrupt:
        typer.echo("Stopped.")
