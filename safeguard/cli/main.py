"""The `safeguard` command. A subcommand's module is imported only when it runs."""

import io
import logging
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from safeguard.cli.terminal import printable
from safeguard.errors import SafeguardError

# Each module has `app`: a typer.Typer with one command, or with several that become subcommands.
COMMANDS = {
    "chat": ("safeguard.cli.chat", "Talk to a guarded model and see what the guard does."),
    "check": ("safeguard.cli.check", "Judge text. The exit status is 1 if any is flagged."),
    "detox": ("safeguard.cli.detox", "Rewrite toxic text and keep the rest."),
    "explain": ("safeguard.cli.explain", "Show which tokens make a text toxic."),
    "eval": ("safeguard.cli.eval", "Measure judges, pipelines and controllers."),
    "train": ("safeguard.cli.train", "Train the models that safeguard uses."),
    "controller": (
        "safeguard.cli.controller",
        "Show, move or train what the RL controller learns.",
    ),
    "policy": ("safeguard.cli.policy", "Check a policy, or print it or its schema."),
}


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))  # Enough for --help.

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in COMMANDS:
            module, summary = COMMANDS[name]
            holder = typer.Typer(rich_markup_mode=None)
            sub: typer.Typer = import_module(module).app
            single = len(sub.registered_commands) == 1 and not sub.registered_groups
            if single and sub.registered_callback is None:
                holder.registered_commands = sub.registered_commands
            else:
                holder.add_typer(sub, name=name, help=summary, no_args_is_help=True)
            (command,) = typer.main.get_group(holder).commands.values()
            self.add_command(command, name)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # As in `safeguard check | head`; typer ends quietly.
        except (SafeguardError, OSError) as error:
            print(f"error: {printable(str(error))}", file=sys.stderr)
            raise typer.Exit(2) from None


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("safeguard-sdk"))
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log every event.")] = False,
) -> None:
    """Keep toxic text out of an LLM application's replies."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if verbose:
        logging.basicConfig(format="%(levelname)s %(message)s")
        logging.getLogger("safeguard").setLevel(logging.DEBUG)
    else:
        warnings.simplefilter("ignore")  # Libraries' notes to programmers.


def main() -> None:
    """The console script."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would write a pipe in its code page.
        sys.stdout.reconfigure(encoding="utf-8")
    app(prog_name="safeguard")
