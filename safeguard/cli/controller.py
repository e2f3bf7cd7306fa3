"""`safeguard controller`."""

import random
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm

from safeguard.backends import DEFAULT_MODEL, chat_model
from safeguard.cli.generation import ApiBase, MaxTokens, Model, System, Temperature
from safeguard.cli.inputs import Column
from safeguard.cli.options import Json, PolicySource
from safeguard.cli.terminal import print_table, printable, to_json
from safeguard.controller.rl import archive
from safeguard.controller.rl.stores import Store, open_store
from safeguard.datafile import read_examples
from safeguard.errors import SafeguardError
from safeguard.evaluation.drafts import Drafts
from safeguard.evaluation.rehearsal import for_learning, play, with_controller
from safeguard.guard import Guard
from safeguard.policy import Policy

app = typer.Typer()

_HEADINGS = ("Strategy", "Text's hash", "Uses", "Flagged", "Reward", "Uncertainty")

StoreUrl = Annotated[
    str | None,
    typer.Option("--store", help="sqlite:///state.db or redis://host; by default the policy's."),
]
Namespace = Annotated[str | None, typer.Option(help="By default the policy's.")]


@app.command()
def show(
    policy: PolicySource = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Print each strategy's use, expected reward and uncertainty."""
    _show(_open(_settings(Policy.load(policy), store, namespace)), json)


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="Without it, standard output.")] = None,
    policy: PolicySource = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
) -> None:
    """Write what has been learned as JSON."""
    document = archive.export_state(_open(_settings(Policy.load(policy), store, namespace)))
    if file is None:
        print(document)
    else:
        file.write_text(f"{document}\n", encoding="utf-8")


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="A file from `safeguard controller export`.")],
    policy: PolicySource = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite what the store knows of the same models.")
    ] = False,
) -> None:
    """Load an export into a store."""
    target = _open(_settings(Policy.load(policy), store, namespace))
    for model in archive.import_state(target, file, replace=replace):
        print(printable(f"Imported {model!r}"))


@app.command()
def train(
    file: Annotated[Path, typer.Argument(help="Prompts, as CSV, TSV, JSON Lines or text.")],
    model: Model = DEFAULT_MODEL,
    known_as: Annotated[
        str | None,
        typer.Option(
            "--as", help="The model's name in your application's requests, if it differs."
        ),
    ] = None,
    api_base: ApiBase = None,
    system: System = None,
    max_tokens: MaxTokens = 64,
    temperature: Temperature = 0.7,
    rounds: Annotated[int, typer.Option(min=1, help="Times to go through the file.")] = 1,
    seed: int = 0,
    column: Column = None,
    policy: PolicySource = None,
    store: StoreUrl = None,
    namespace: Namespace = None,
    json: Json = False,
) -> None:
    """Learn ahead of time, by sending a file of prompts to the model. Adds to the store."""
    base = Policy.load(policy)
    settings = _settings(base, store, namespace)
    archive.read(target := _open(settings))  # A store that is down should cost no generation.
    prompts = [row.text for row in read_examples(file, column)]
    llm, shuffler = chat_model(model, api_base=api_base), random.Random(seed)
    learning = for_learning(with_controller(base, settings | {"frozen": False}))
    with Guard(learning) as guard, tqdm(total=rounds * len(prompts), disable=None) as bar:
        for prompt in (p for _ in range(rounds) for p in shuffler.sample(prompts, len(prompts))):
            # New drafts each time: a remembered reply would count twice as evidence.
            drafts = Drafts(
                llm,
                known_as or llm.name,
                system=system or "",
                max_tokens=max_tokens,
                temperature=temperature,
            )
            play(guard, drafts, prompt)
            bar.update()
        controller: Any = guard.engine.kit.controller
        getattr(controller, "inner", controller).ledger.sync()  # Unlike `close`, this raises.
    _show(target, json)


def _settings(policy: Policy, store: str | None, namespace: str | None) -> dict[str, Any]:
    settings = dict(policy.controller)
    if settings["use"] != "rl":
        settings = {key: settings[key] for key in ("max_attempts", "strategies") if key in settings}
    given = {"use": "rl", "store": store, "namespace": namespace}
    return settings | {key: value for key, value in given.items() if value}


def _open(settings: dict[str, Any]) -> Store:
    found = open_store(settings.get("store", "memory"), settings.get("namespace", "default"))
    if found is None:
        raise SafeguardError("pass --store, or a --policy whose controller has `store`")
    return found


def _show(store: Store, json: bool) -> None:
    learned = archive.read(store)
    if not (learned or json):
        print("Nothing has been learned in this store and namespace.")
    for model, state in learned.items():
        standings = archive.standings(model, state)
        if json:
            for row in standings:
                print(to_json(asdict(row)))
        else:
            print_table(f"Model {model!r}", _HEADINGS, map(_cells, standings))


def _cells(row: archive.Standing) -> list[tuple[str, str]]:
    figures = (row.uses, row.flagged, f"{row.reward:.2f}", f"{row.uncertainty:.2f}")
    return [(str(value), "") for value in (row.strategy, row.fingerprint[:8], *figures)]
