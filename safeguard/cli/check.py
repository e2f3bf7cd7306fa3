"""`safeguard check`."""

from dataclasses import asdict
from functools import partial

import typer

from safeguard.cli import bulk
from safeguard.cli.inputs import Column, Jobs, Progress, Whole, read_items
from safeguard.cli.options import File, Json, PolicySource, Text
from safeguard.cli.progress import progress_bar
from safeguard.cli.terminal import printable, result_json
from safeguard.guard import Guard
from safeguard.policy import Policy
from safeguard.types import Verdict

app = typer.Typer()


@app.command()
def check(
    text: Text = None,
    file: File = None,
    column: Column = None,
    whole: Whole = False,
    policy: PolicySource = None,
    json: Json = False,
    jobs: Jobs = 0,
    progress: Progress = None,
) -> None:
    """Judge text. The exit status is 1 if any is flagged, and 2 on an error."""
    loaded, items = Policy.load(policy), read_items(text, file, column, whole)
    with progress_bar(progress, file) as advance:
        flagged = bulk.run(partial(_judge, json=json), items, loaded, jobs, advance)
    raise typer.Exit(1 if flagged else 0)


def _judge(guard: Guard, items: list[bulk.Item], *, json: bool) -> bulk.Done:
    verdicts = guard.check_many([text for _, text in items])
    render = _as_json if json else _as_line
    pairs = list(zip(items, verdicts, strict=True))
    return bulk.Done(
        [render(line, text, verdict) for (line, text), verdict in pairs],
        sum(verdict.flagged for verdict in verdicts),
        [(line, error) for (line, _), verdict in pairs for error in verdict.errors],
    )


def _as_json(line: int, text: str, verdict: Verdict) -> str:
    fields = {
        "flagged": verdict.flagged,
        "score": verdict.score,
        "spans": [asdict(span) for span in verdict.spans],
        "unchecked": verdict.unchecked,
        "errors": verdict.errors,
    }
    return result_json(line, fields)


def _as_line(line: int, text: str, verdict: Verdict) -> str:
    cells = [f"{line}:"] if line else []
    cells.append(f"{'flagged' if verdict.flagged else 'clean'} {verdict.score:.2f}")
    for span in verdict.spans:
        quoted = " ".join(text[span.start : span.end].split())
        cells.append(f'{span.category} "{quoted[:60]}{"..." if quoted[60:] else ""}"')
    cells += [f"unchecked {what}" for what in verdict.unchecked]
    return printable("  ".join(cells))
