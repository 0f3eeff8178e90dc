"""`coterie inspect` and `coterie export`."""

from pathlib import Path
from typing import Annotated

import typer

from coterie.errors import CoterieError

app = typer.Typer()


@app.command()
def inspect(
    path: Annotated[Path, typer.Argument(help="A file or folder of Coterie's, or a DistData.")],
) -> None:
    """Describe a model, result, job or certificate, without its rows or secrets."""
    from coterie.app.inspection import describe

    typer.echo(describe(path))


@app.command()
def export(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="FOLDER...", help="A step's folder, or each party's of one table."),
    ],
    target: Annotated[Path, typer.Argument(help="NAME.json; any rows go beside it as ORC.")],
    party: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Your party's name in SecretFlow.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the target.")] = False,
) -> None:
    """Write a table, predictions or a report as SecretFlow's DistData."""
    from coterie.app import exporting

    by_party = {exporting.party_of(folder): folder for folder in folders} if folders[1:] else {}
    if by_party and (party or len(by_party) < len(folders)):
        raise CoterieError("For a vertical table, name one folder of each party, without --as.")
    for file in exporting.export(by_party or folders[0], target, party, overwrite):
        typer.echo(f"Wrote {file}")
