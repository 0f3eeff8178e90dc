"""`coterie records`: look into MindRecord files, and convert them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coterie.errors import CoterieError

if TYPE_CHECKING:
    from coterie.data.records.reader import Records

app = typer.Typer(
    help="Inspect and convert MindRecord files.", no_args_is_help=True, rich_markup_mode=None
)

File = Annotated[Path, typer.Argument(help="Any file of a set of record files.")]
KeyFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Holds the key, if the records are encrypted.")
]
Columns = Annotated[
    list[str] | None, typer.Option("--column", metavar="NAME", help="Only this one; can repeat.")
]


@app.command()
def info(path: File, key_file: KeyFile = None) -> None:
    """Show the files, rows and columns."""
    from coterie.app.terminal import say

    records = _open(path, key_file)
    say(f"{sum(rows for _, rows in records.files):,} rows, format {records.version}")
    say("\nFiles", "bold")
    for name, rows in records.files:
        say(f"  {name}: {rows:,} rows")
    say("\nColumns", "bold")
    indexed = records.index_fields
    for name, column in records.header.columns.items():
        shape = "" if column.shape is None else f" {column.shape}"
        say(f"  {name}: {column.type}{shape}{', indexed' if name in indexed else ''}")


@app.command()
def head(
    path: File,
    rows: Annotated[int, typer.Option("--rows", "-n", min=0)] = 5,
    columns: Columns = None,
    key_file: KeyFile = None,
) -> None:
    """Show the first rows, with long values cut short."""
    import reprlib

    from coterie.app.terminal import say
    from coterie.data.pipeline.dataset import Dataset
    from coterie.data.records.convert import read_key

    short = reprlib.Repr()  # it also escapes control characters
    short.maxstring = short.maxother = 60
    for index, row in enumerate(Dataset.from_records(path, columns, read_key(key_file)).take(rows)):
        say(f"Row {index}", "bold")
        for name, value in row.items():
            say(f"  {name}: {short.repr(value.tolist() if hasattr(value, 'tolist') else value)}")


@app.command()
def convert(
    source: Annotated[Path, typer.Argument(help="Records, or a CSV or Parquet file.")],
    target: Annotated[
        Path, typer.Argument(help="NAME.csv, NAME.parquet, or any other for records.")
    ],
    columns: Columns = None,
    shards: Annotated[int, typer.Option(min=1, max=1000, help="Record files to write.")] = 1,
    text: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A CSV column to keep as text.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the target.")] = False,
    key_file: KeyFile = None,
) -> None:
    """Convert records to CSV or Parquet, or the other way."""
    from coterie.app.terminal import progress_bars, say
    from coterie.data.pipeline.tabular import Tabular
    from coterie.data.records import convert
    from coterie.data.sources import is_record_file

    to_table = target.suffix.lower() in (".csv", ".parquet")
    if is_record_file(source) != to_table:
        raise CoterieError(
            "Exactly one of the two must be record files. To leave records, end the target's name "
            "in .csv or .parquet; to make them, end it in something else, such as .mindrecord."
        )
    if target.exists() and not overwrite:
        raise CoterieError(f"{target} exists. Choose another name, or pass --overwrite.")
    renamed = {}
    with progress_bars():
        if to_table:
            convert.to_table(_open(source, key_file), target, columns)
        else:
            with source.open("rb") as file:
                parquet = file.read(4) == b"PAR1"
            table = Tabular.parquet(source) if parquet else Tabular.csv(source, text=text or [])
            renamed = convert.to_records(table, target, columns, shards=shards, overwrite=overwrite)
    for old, new in renamed.items():
        say(f"Column {old!r} is now {new}.")
    say(
        f"Wrote {target}"
        + (f" as {shards} numbered files." if shards > 1 and not to_table else ".")
    )


def _open(path: Path, key_file: Path | None) -> "Records":
    from coterie.data.records.convert import read_key
    from coterie.data.records.reader import Records

    return Records(path, read_key(key_file))
