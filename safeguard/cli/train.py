"""`safeguard train`."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from safeguard.backends import DEFAULT_MODEL
from safeguard.cli.inputs import Column
from safeguard.cli.terminal import printable, to_json
from safeguard.datafile import DataError, Row, read_examples
from safeguard.loading import needs_extra
from safeguard.training import MAX_CHARS

app = typer.Typer()

Files = Annotated[list[Path], typer.Argument(help="CSV, TSV or JSON Lines files.")]
Out = Annotated[
    Path,
    typer.Option("--out", "-o", help="The folder for the result. A stopped run goes on from it."),
]
Base = Annotated[str, typer.Option(help="The model to start from: a Hub name or a folder.")]
Epochs = Annotated[int, typer.Option(min=1, help="Passes over the data.")]
Examples = Annotated[int, typer.Option(min=1, help="Examples to train on.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]


@app.command()
def t5(
    files: Files,
    out: Out,
    base: Base = "google-t5/t5-base",
    epochs: Epochs = 1,
    seed: Seed = 0,
    column: Column = None,
) -> None:
    """The T5 rewriter, from toxic sentences (text) and their rewrites (reference)."""
    examples = _parallel(files, column)
    _trainer("t5")(examples, out, base=base, epochs=epochs, seed=seed)
    _done(out, "detox: {use: {infiller: {use: t5, model: FOLDER}, reranker: global}}")


@app.command()
def marco(
    files: Files,
    out: Out,
    base: Base = "facebook/bart-base",
    examples: Examples = 3000,
    seed: Seed = 0,
    column: Column = None,
) -> None:
    """MaRCo's two experts, from labelled texts (text, label) or from rewrites."""
    clean: list[str] = []
    toxic: list[str] = []
    for row in _rows(files, column):
        clean += row.references
        (toxic if row.references or row.label() else clean).append(row.text)
    _trainer("marco")(clean, toxic, out, base=base, examples=examples, seed=seed)
    _done(
        out,
        "detox: {use: {masker: decompx, infiller: {use: marco, experts: FOLDER}}}",
    )


@app.command()
def llm(
    files: Files,
    out: Out,
    base: Base = DEFAULT_MODEL,
    examples: Examples = 2400,
    seed: Seed = 0,
    column: Column = None,
) -> None:
    """A small LLM's masking and infilling, from toxic sentences and their rewrites."""
    pairs = _parallel(files, column)
    _trainer("llm")(pairs, out, base=base, limit=examples, seed=seed)
    _done(
        out,
        "detox: {use: {masker: {use: llm, model: FOLDER}, infiller: {use: llm, model: FOLDER}}}",
    )


@app.command()
def fluency(
    files: Files,
    out: Out,
    base: Base = "FacebookAI/roberta-base",
    epochs: Epochs = 2,
    seed: Seed = 0,
    column: Column = None,
) -> None:
    """The joint score's fluency classifier, from sentences (text, acceptable), such as CoLA's.

    Where rows have a `split`, only those of `train` are used.
    """
    examples = [
        (row.text, row.label("acceptable" if "acceptable" in row.fields else "label"))
        for row in _rows(files, column)
        if str(row.fields.get("split", "train")).strip().lower() == "train"
    ]
    if len({accepted for _, accepted in examples}) < 2:
        raise DataError("training needs both acceptable and unacceptable sentences")
    _trainer("fluency")(examples, out, base=base, epochs=epochs, seed=seed)
    _done(out, "safeguard eval pipelines FILE --fluency FOLDER")


@app.command()
def builtin(
    data: Annotated[
        Path, typer.Argument(help="A data folder, or a file of labelled texts or rewrites.")
    ],
    out: Out,
    column: Column = None,
    seed: Seed = 0,
) -> None:
    """The built-in judge and rewriter."""
    _trainer("builtin")(data, out, column=column, seed=seed)
    _done(out, "judges: [{use: builtin, model: FOLDER}]")


def _trainer(name: str) -> Any:
    with needs_extra("train", "Training"):
        return import_module(f"safeguard.training.{name}").train


def _rows(files: list[Path], column: str | None) -> Iterator[Row]:
    for file in files:
        for row in read_examples(file, column):
            if not row.text.strip():
                raise row.error("the text is empty")
            yield row


def _parallel(files: list[Path], column: str | None) -> list[tuple[str, list[str]]]:
    examples = []
    for row in _rows(files, column):
        if not row.references:
            raise row.error('no rewrite; put one in a column called "reference"')
        if max(map(len, (row.text, *row.references))) > MAX_CHARS:
            raise row.error(f"over {MAX_CHARS:,} characters; give one sentence a row")
        examples.append((row.text, row.references))
    return examples


def _done(out: Path, usage: str) -> None:
    usage = usage.replace("FOLDER", to_json(str(out.resolve())))
    print(printable(f"Wrote {out}. To use it:\n  {usage}"))
