"""`safeguard policy`."""

import json
from typing import Annotated

import typer

from safeguard.cli.terminal import printable
from safeguard.policy import Policy

app = typer.Typer()

_HELP = "A policy file, or a preset's name."


@app.command()
def check(sources: Annotated[list[str], typer.Argument(metavar="POLICY...", help=_HELP)]) -> None:
    """Load policies, and stop at the first fault with its file, line and key."""
    from safeguard.guard import Guard

    for source in sources:
        Guard(Policy.load(source)).close()  # Parts find faults of their own as they are built.
        print(printable(f"{source}: ok"))


@app.command()
def show(source: Annotated[str, typer.Argument(metavar="POLICY", help=_HELP)] = "default") -> None:
    """Print a policy as YAML, with every default filled in."""
    print(printable(Policy.load(source).to_yaml()), end="")


@app.command()
def schema() -> None:
    """Print the JSON Schema of policies, for editors."""
    print(json.dumps(Policy.model_json_schema(), indent=2))
