"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Text = Annotated[
    str | None,
    typer.Argument(help="The text. Without it, --file or standard input is read."),
]
File = Annotated[
    Path | None,
    typer.Option("--file", "-f", help="Read texts from a .txt, .csv, .tsv or .jsonl file."),
]
PolicySource = Annotated[
    str | None, typer.Option("--policy", "-p", help="A policy file, or a preset's name.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object for each result.")]
