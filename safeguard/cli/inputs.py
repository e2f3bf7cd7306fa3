"""Where the commands get their texts, and the options that say so."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from safeguard.datafile import read_rows, read_whole
from safeguard.errors import SafeguardError

Column = Annotated[
    str | None, typer.Option(help="The column or JSON field that holds the text in --file.")
]
Whole = Annotated[
    bool,
    typer.Option("--whole", help="Read the input as one text, as a .md file is, not line by line."),
]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", min=0, max=61, help="Processes to use; 0 chooses for you.")
]
Progress = Annotated[
    bool | None,
    typer.Option(help="Show progress on standard error. On when only that is a terminal."),
]


def read_items(
    text: str | None, file: Path | None, column: str | None, whole: bool, blanks: bool = False
) -> Iterator[tuple[int, str]]:
    """Each text with the line where it starts, or with 0 when the input is a single text."""
    if text is not None and file is not None:
        raise SafeguardError("give a text or --file, not both")
    whole = whole or bool(file and file.suffix.lower() in (".md", ".markdown"))
    if column and (whole or file is None):
        raise SafeguardError("--column picks from the rows of a .csv, .tsv or .jsonl --file")
    if text not in (None, "-"):
        return iter([(0, str(text))])
    if whole:
        return iter([(0, read_whole(file or "-"))])
    if file is None and sys.stdin.isatty():
        print("Type one text on each line; Ctrl-D ends.", file=sys.stderr)
    return ((row.line, row.text) for row in read_rows(file or "-", column, blanks=blanks))
