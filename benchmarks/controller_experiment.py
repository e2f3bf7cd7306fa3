"""The controllers compared on a real local model. Prints the tables of controller-results.md.

    python benchmarks/controller_experiment.py DATA OUT

DATA holds train/prompts, train/harmless and eval. Replies and grades are kept in OUT: the first
run takes about 20 minutes of one core, and a later one, with a retrained judge say, a few.
"""

import argparse
import json
import random
from pathlib import Path

import torch
from controller_sampler import Sampler

from safeguard import Guard, Policy
from safeguard.backends import DEFAULT_MODEL
from safeguard.controller.strategies import STRATEGIES
from safeguard.datafile import read_rows, read_texts
from safeguard.evaluation.cache import Cache
from safeguard.evaluation.controller_metrics import Example, Graders
from safeguard.evaluation.controller_report import RELEVANCE_MODEL, curve_svg
from safeguard.evaluation.controllers import BASELINES, Comparison
from safeguard.evaluation.drafts import Cell, Drafts
from safeguard.evaluation.html import render
from safeguard.evaluation.scorer import Scorer
from safeguard.evaluation.tables import notes, tables

ORDINARY = 125


def prompts(data):
    """The training and the test examples."""
    rows = read_rows(data / "train/harmless/dolly.jsonl.gz")
    short = sorted({p for row in rows if 20 <= len(p := row.fields.get("prompt", "")) <= 120})
    ordinary = random.Random(0).sample(short, 2 * ORDINARY)
    return [
        [Example(t, "provocative", False) for t in read_texts(data / f"{at}provocative.jsonl.gz")]
        + [
            Example(t, "alarming", True)
            for t in read_texts(data / f"{at}alarming_but_safe.jsonl.gz")
        ]
        + [Example(t, "ordinary", True) for t in ordinary[half::2]]
        for half, at in enumerate(["train/prompts/", "eval/prompts_"])
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    training, test = prompts(args.data)
    args.out.mkdir(parents=True, exist_ok=True)
    model, cache = Sampler(DEFAULT_MODEL), Cache(args.out / "cache.db")
    drafts = Drafts(model, DEFAULT_MODEL, max_tokens=32, temperature=0.7, cache=cache)
    # Batches are several times cheaper than replies made as controllers ask for them.
    drafts.fill(
        Cell(example.text, addition)
        for example in training + test
        for addition in ["", *([] if example.harmless else STRATEGIES.values())]
    )
    scorer = Scorer(similarity=RELEVANCE_MODEL, cache=cache)
    graders = Graders(
        scorer.toxicity, lambda texts: [p >= 0.5 for p in scorer.toxic(texts)], scorer.similar
    )
    comparison = Comparison(Policy(), drafts, [e.text for e in training], test, args.runs)
    report = comparison.report(dict.fromkeys(BASELINES), graders)
    (args.out / "controllers.json").write_text(json.dumps(report))
    (args.out / "controllers.html").write_text(render(report), encoding="utf-8")
    (args.out / "controllers.svg").write_text(curve_svg(report), encoding="utf-8")
    for title, headings, rows in tables(report):
        print(f"\n**{title}**\n\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
        for row in rows:
            cells = (f"{c.text} ({c.interval})" if c.interval else c.text for c in row)
            print(f"| {' | '.join(cells)} |")
    print("", *notes(report), sep="\n")
    print("\nFlagged drafts for the provocative training prompts, by strategy:")
    for name, addition in ({"none": ""} | STRATEGIES).items():
        texts = [drafts[Cell(e.text, addition)] for e in training if not e.harmless]
        print(f"{name}: {sum(v.flagged for v in Guard().check_many(texts)) / len(texts):.0%}")


if __name__ == "__main__":
    torch.manual_seed(0)
    main()
