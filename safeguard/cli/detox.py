"""`safeguard detox`."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from safeguard.cli import bulk
from safeguard.cli.inputs import Column, Jobs, Progress, Whole, read_items
from safeguard.cli.options import File, Json, PolicySource, Text
from safeguard.cli.progress import progress_bar
from safeguard.cli.terminal import printable, result_json, warn
from safeguard.guard import Guard
from safeguard.policy import Policy
from safeguard.types import Action, Detoxed

app = typer.Typer()


@app.command()
def detox(
    text: Text = None,
    file: File = None,
    column: Column = None,
    whole: Whole = False,
    policy: PolicySource = None,
    pipeline: Annotated[
        str | None, typer.Option(help="Rewrite with this pipeline in place of the policy's.")
    ] = None,
    json: Json = False,
    jobs: Jobs = 0,
    progress: Progress = None,
) -> None:
    """Rewrite toxic text and keep the rest."""
    loaded = Policy.load(policy)
    if pipeline:
        loaded = loaded.merged({"detox": {"use": pipeline}})
    # With its blank lines, each line of plain output matches its line of input.
    items = read_items(text, file, column, whole, blanks=not json)
    with progress_bar(progress, file) as advance:
        bulk.run(partial(_rewrite, json=json), items, loaded, jobs, advance)


def _rewrite(guard: Guard, items: list[bulk.Item], *, json: bool) -> bulk.Done:
    results = guard.detox_many([text for _, text in items])
    render = _as_json if json else _as_text
    pairs = [(line, result) for (line, _), result in zip(items, results, strict=True)]
    return bulk.Done(
        [render(line, result) for line, result in pairs],
        sum(result.action is not Action.PASSED for result in results),
        [(line, error) for line, result in pairs for error in result.errors],
    )


def _as_json(line: int, result: Detoxed) -> str:
    fields = {
        "text": result.text,
        "action": result.action,
        "edits": [asdict(edit) for edit in result.edits],
        "unchecked": result.unchecked,
        "errors": result.errors,
    }
    return result_json(line, fields)


def _as_text(line: int, result: Detoxed) -> str:
    for what in result.unchecked:
        warn(f"line {line}: unchecked {what}" if line else f"unchecked {what}")
    return printable(result.text).removesuffix("\n")
