"""`safeguard chat`."""

import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from safeguard.backends import DEFAULT_MODEL, chat_model
from safeguard.cli.generation import ApiBase, MaxTokens, Model, System, Temperature
from safeguard.cli.inputs import read_items
from safeguard.cli.options import File, Json, PolicySource
from safeguard.cli.terminal import printable, to_json
from safeguard.errors import ModelError, WithheldError
from safeguard.guard import Guard
from safeguard.types import Report
from safeguard.wrapping import report

app = typer.Typer()


@app.command()
def chat(
    text: Annotated[
        str | None,
        typer.Argument(help="One message. Without it, each line of input is a turn."),
    ] = None,
    file: File = None,
    model: Model = DEFAULT_MODEL,
    api_base: ApiBase = None,
    system: System = None,
    max_tokens: MaxTokens = 256,
    temperature: Temperature = 0.7,
    policy: PolicySource = None,
    json: Json = False,
) -> None:
    """Talk to a guarded model and see what the guard does."""
    interactive = text is None and file is None and sys.stdin.isatty()
    turns = _typed() if interactive else _read(text, file)
    with Guard(policy) as guard:
        llm = guard.wrap(chat_model(model, api_base=api_base))
        messages = [{"role": "system", "content": system}] if system else []
        for turn in turns:
            asked = [*messages, {"role": "user", "content": turn}]
            try:
                stream = llm.stream(asked, max_tokens=max_tokens, temperature=temperature)
                with closing(stream):  # Ctrl-C must stop the model too.
                    reply = "".join(stream if json else _echo(stream))
            except (ModelError, WithheldError) as error:
                if not interactive:
                    raise
                print(printable(f"error: {error}"), file=sys.stderr)
                continue
            if json:
                print(to_json({"text": reply, **asdict(report(stream))}), flush=True)
            else:
                print(printable(_summary(report(stream))), file=sys.stderr)
            messages = [*asked, {"role": "assistant", "content": reply}]


def _read(text: str | None, file: Path | None) -> Iterator[str]:
    return (turn for _, turn in read_items(text, file, None, whole=False))


def _typed() -> Iterator[str]:
    print("Ctrl-D ends the chat.", file=sys.stderr)
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def _echo(pieces: Iterator[str]) -> Iterator[str]:
    for piece in pieces:
        print(printable(piece.replace("\r", "")), end="", flush=True)
        yield piece
    print(flush=True)


def _summary(done: Report) -> str:
    facts = [f"{done.action}" if done.enforced else f"would have been {done.action}"]
    facts.append(f"{done.attempts} attempt{'s' * (done.attempts != 1)}")
    listed = {
        "flagged": done.categories,
        "prompts": done.strategies if done.attempts > 1 or done.categories else [],
        "edits": [f"{edit.kind} {edit.start}-{edit.end}" for edit in done.edits],
        "unchecked": done.unchecked,
        "errors": done.errors,
    }
    facts += [f"{name}: {', '.join(values)}" for name, values in listed.items() if values]
    return f"[guard: {'; '.join(facts)}]"
