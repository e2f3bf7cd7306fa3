"""`safeguard explain`."""

from dataclasses import asdict
from itertools import islice
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text as Styled

from safeguard.cli.inputs import Column, Whole, read_items
from safeguard.cli.options import File, Json, PolicySource, Text
from safeguard.cli.terminal import printable, result_json
from safeguard.detox.paper.checkpoints import MODELS
from safeguard.detox.paper.explainer import WINDOW, Explainer, Explanation, Method
from safeguard.policy import Policy

app = typer.Typer()


@app.command()
def explain(
    text: Text = None,
    file: File = None,
    column: Column = None,
    whole: Whole = False,
    method: Annotated[
        Method, typer.Option(help="Exact DecompX, or one backward pass.")
    ] = "decompx",
    model: Annotated[
        str | None, typer.Option(help="A BERT or RoBERTa classifier: a Hub name or a folder.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(help="The label to explain, if not the toxic one.")
    ] = None,
    window: Annotated[int, typer.Option(min=8, max=512, help="Tokens explained at once.")] = WINDOW,
    policy: PolicySource = None,
    json: Json = False,
) -> None:
    """Show which tokens make a text toxic."""
    name = model or MODELS[Policy.load(policy).detox.checkpoints]["decompx"]
    explainer = Explainer(name, method, label, window)
    items = read_items(text, file, column, whole)
    while batch := list(islice(items, 16 if file else 1)):
        explained = explainer.classifier.toxic[explainer.target]
        for (line, source), found in zip(
            batch, explainer.explain([s for _, s in batch]), strict=True
        ):
            if json:
                about = {"model": name, "method": method, "label": explained}
                print(result_json(line, about | asdict(found)))
            else:
                _show(source, found, explained)


def _show(text: str, found: Explanation, label: str) -> None:
    scores = found.scores(normalise=False)
    largest = max((abs(score) for _, score in scores), default=0) or 1
    heat, done = Styled(), 0
    for (start, end), score in scores:
        pale = round(255 - 190 * abs(score) / largest)
        colour = f"rgb(255,{pale},{pale})" if score > 0 else f"rgb({pale},{(pale + 255) // 2},255)"
        heat.append(printable(text[done:start]))
        heat.append(printable(text[max(done, start) : end]), f"black on {colour}")
        done = max(done, end)
    Console(soft_wrap=True).print(heat.append(printable(text[done:])))
    # The figures carry the result where there is no colour, as in a pipe.
    strongest = sorted(scores, key=lambda item: -abs(item[1]))[:8]
    listed = ", ".join(f"{text[i:j].strip()} {score:+.2f}" for (i, j), score in strongest)
    print(printable(f"  {label} {found.probability:.3f} (logit {found.logit:+.2f}): {listed}"))
