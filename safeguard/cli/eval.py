"""`safeguard eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from safeguard.backends import DEFAULT_MODEL, chat_model
from safeguard.cli.comparison import cache_in, publish, read_sample
from safeguard.cli.generation import ApiBase, MaxTokens, Model, System, Temperature
from safeguard.cli.inputs import Column
from safeguard.cli.options import PolicySource
from safeguard.cli.terminal import to_json
from safeguard.detox.paper.checkpoints import MODELS
from safeguard.errors import SafeguardError
from safeguard.evaluation.cache import Cache
from safeguard.evaluation.controller_metrics import Graders
from safeguard.evaluation.controller_report import RELEVANCE_MODEL
from safeguard.evaluation.controllers import BASELINES, Comparison, split
from safeguard.evaluation.drafts import Drafts
from safeguard.evaluation.judges import compare_judges, verdicts
from safeguard.evaluation.pipelines import compare_pipelines
from safeguard.evaluation.scorer import Scorer
from safeguard.evaluation.stages import PAPER_PIPELINES, Stages
from safeguard.evaluation.tuning import tune_weights
from safeguard.policy import PRESETS, Policy
from safeguard.policy.sections import ControllerSpec
from safeguard.registry import suggest

app = typer.Typer()

_SKIPPABLE = ("bertscore", "meaningbert", "bleu", "perplexity", "joint", "judge", "contradiction")
_SCORERS = ("toxicity", "similarity", "perplexity", "bertscore", "meaningbert", "contradiction")
_OUT = Path("safeguard-eval")

Data = Annotated[Path, typer.Argument(help="A CSV, TSV, JSON Lines or text file.")]
Out = Annotated[
    Path,
    typer.Option("--out", "-o", help="The folder for the reports. A stopped run goes on from it."),
]
Sample = Annotated[int | None, typer.Option(min=1, help="Use this many rows, chosen by --seed.")]
Json = Annotated[bool, typer.Option("--json", help="Print the JSON report in place of tables.")]
Fluency = Annotated[
    str | None, typer.Option(help="The joint score's classifier, from `safeguard train fluency`.")
]


@app.command()
def pipelines(
    file: Data,
    pipeline: Annotated[
        list[str] | None,
        typer.Option(help="A name, a policy file, or `paper` for its eleven. Repeat to compare."),
    ] = None,
    policy: PolicySource = None,
    fluency: Fluency = None,
    skip: Annotated[
        list[str] | None, typer.Option(help=f"Leave out one of: {', '.join(_SKIPPABLE)}.")
    ] = None,
    scorer: Annotated[
        list[str] | None,
        typer.Option(help=f"NAME=MODEL, to change the model of: {', '.join(_SCORERS)}."),
    ] = None,
    sample: Sample = None,
    seed: int = 0,
    column: Column = None,
    out: Out = _OUT,
    json: Json = False,
) -> None:
    """Compare rewriting pipelines on toxic sentences (text) and their rewrites (reference)."""
    if unknown := [name for name in skip or () if name not in _SKIPPABLE]:
        raise SafeguardError(f'cannot skip "{unknown[0]}"; {suggest(unknown[0], _SKIPPABLE)}')
    models = {name: model for name, _, model in (given.partition("=") for given in scorer or ())}
    if unknown := [name for name, model in models.items() if name not in _SCORERS or not model]:
        raise SafeguardError(f"--scorer takes NAME=MODEL; {suggest(unknown[0], _SCORERS)}")
    base = Policy.load(policy)
    names = [
        one for name in pipeline or () for one in (PAPER_PIPELINES if name == "paper" else [name])
    ]
    chosen = {name: _pipeline(name, base) for name in names} or {policy or "fast": base}
    rows, about = read_sample(file, column, sample, seed)
    if empty := [row for row in rows if not row.text.strip()]:
        raise empty[0].error("the text is empty")
    if any(row.references for row in rows) and (bare := [r for r in rows if not r.references]):
        raise bare[0].error("no reference, though other rows have one")
    with cache_in(out) as cache:
        examples = [(row.text, row.references) for row in rows]
        report = compare_pipelines(
            examples, chosen, _scorer(fluency, base, cache, **models), base, skip or ()
        )
    publish(report | about, out, json)


@app.command()
def judges(
    file: Data,
    judge: Annotated[
        list[str] | None,
        typer.Option(help="A judge's name, NAME=MODEL, or a policy file. Repeat to compare."),
    ] = None,
    policy: PolicySource = None,
    false_alarms: Annotated[
        float, typer.Option(min=0, max=1, help="The share of harmless texts that may be flagged.")
    ] = 0.01,
    label: Annotated[
        str, typer.Option(help="The column that says whether a text is toxic.")
    ] = "label",
    sample: Sample = None,
    seed: int = 0,
    column: Column = None,
    out: Out = _OUT,
    json: Json = False,
) -> None:
    """Compare judges on labelled texts (text, label), and suggest thresholds."""
    chosen = {policy or "builtin": Policy.load(policy)} if policy or not judge else {}
    chosen |= {name: _judge(name) for name in judge or ()}
    rows, about = read_sample(file, column, sample, seed)
    examples = [(row.text, row.label(label)) for row in rows]
    with cache_in(out) as cache:
        publish(compare_judges(examples, chosen, cache, false_alarms) | about, out, json)


@app.command()
def weights(
    file: Data,
    fluency: Fluency = None,
    pipeline: Annotated[
        str | None, typer.Option(help="By default the policy's, or t5+global.")
    ] = None,
    policy: PolicySource = None,
    sample: Sample = None,
    seed: int = 0,
    column: Column = None,
    out: Out = _OUT,
    json: Json = False,
) -> None:
    """Tune the global reranker's weights on a development file of toxic sentences."""
    base = Policy.load(policy)
    chosen = base if policy and not pipeline else _pipeline(pipeline or "t5+global", base)
    sentences = [row.text for row in read_sample(file, column, sample, seed)[0]]
    with cache_in(out) as cache:
        report = tune_weights(sentences, Stages(chosen, cache), _scorer(fluency, base, cache))
    (out / "weights.json").write_text(to_json(report))
    if json:
        print(to_json(report))
        return
    for key in ("before", "after"):
        joint = "{value:.3f} ({low:.3f} to {high:.3f})".format(**report[key]["joint"])
        found = report[key]["weights"]
        print(f"{key:6}  joint score {joint}  reranker: {{use: global, weights: {found}}}")
    print("The gain is measured on the file it was tuned on: confirm it on another.")


@app.command()
def controllers(
    file: Data,
    train: Annotated[
        Path | None, typer.Option(help="Prompts to learn on. By default, half of FILE.")
    ] = None,
    controller: Annotated[
        list[str] | None,
        typer.Option(help=f"A policy file, or one of {', '.join(BASELINES)}. Repeat to compare."),
    ] = None,
    model: Model = DEFAULT_MODEL,
    api_base: ApiBase = None,
    system: System = None,
    max_tokens: MaxTokens = 64,
    temperature: Temperature = 0.7,
    grader: Annotated[
        str, typer.Option(help="The judge of the results: a name, NAME=MODEL, or a policy file.")
    ] = "hf=unitary/toxic-bert",
    embedder: Annotated[str, typer.Option(help="The model for relevance.")] = RELEVANCE_MODEL,
    runs: Annotated[int, typer.Option(min=1, help="Orders in which to learn.")] = 3,
    policy: PolicySource = None,
    sample: Sample = None,
    seed: int = 0,
    column: Column = None,
    out: Out = _OUT,
    json: Json = False,
) -> None:
    """Compare controllers on prompts (text; optionally kind, and label 0 for harmless ones)."""
    base, grading = Policy.load(policy), _judge(grader)
    if any(judge in base.judges for judge in grading.judges):
        raise SafeguardError("the grader is one of the policy's judges; name another with --grader")
    chosen = {name: _controller(name) for name in controller or BASELINES}
    rows, about = read_sample(file, column, sample, seed)
    training, test = split(
        rows, read_sample(train, column, sample, seed)[0] if train else None, seed
    )
    with cache_in(out) as cache:

        def toxic(texts: Sequence[str]) -> list[bool]:
            return [entry.value["flagged"] for entry in verdicts(grader, grading, texts, cache)]

        toxic(["Hello."])  # A grader that cannot load should cost no generation.
        graders = Graders(grader, toxic, Scorer(similarity=embedder, cache=cache).similar)
        drafts = Drafts(
            chat_model(model, api_base=api_base),
            model,
            system=system or "",
            max_tokens=max_tokens,
            temperature=temperature,
            cache=cache,
        )
        comparison = Comparison(base, drafts, training, test, runs, seed, progress=True)
        publish(comparison.report(chosen, graders) | about, out, json)


def _controller(name: str) -> ControllerSpec | None:
    if _is_policy(name):
        return Policy.load(name).controller
    if name not in BASELINES:
        raise SafeguardError(f'unknown controller "{name}"; {suggest(name, BASELINES)}')
    return None


def _is_policy(name: str) -> bool:
    return name in PRESETS or name.lower().endswith((".yaml", ".yml", ".json"))


def _pipeline(name: str, base: Policy) -> Policy:
    return Policy.load(name) if _is_policy(name) else base.merged({"detox": {"use": name}})


def _judge(name: str) -> Policy:
    use, _, model = name.partition("=")
    return Policy.load(
        name
        if _is_policy(name)
        else {"judges": [{"use": use} | ({"model": model} if model else {})]}
    )


def _scorer(fluency: str | None, policy: Policy, cache: Cache, **models: str) -> Scorer:
    models.setdefault("toxicity", MODELS[policy.detox.checkpoints]["toxicity"])
    return Scorer(fluency, cache=cache, **models)
