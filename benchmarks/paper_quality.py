"""Print the tables of docs/paper-results.md, or with --write put them into that page.

    python benchmarks/paper_quality.py PARADETOX_TEST --fluency FOLDER

Every stage and score is kept under --out, so a second run computes only what has changed.
"""

import argparse
import re
from contextlib import closing
from pathlib import Path

from safeguard import Policy
from safeguard.datafile import read_rows
from safeguard.detox.paper.words import WORD
from safeguard.evaluation.cache import Cache
from safeguard.evaluation.html import render
from safeguard.evaluation.pipelines import compare_pipelines
from safeguard.evaluation.scorer import Scorer
from safeguard.evaluation.stages import PAPER_PIPELINES, Stages
from safeguard.evaluation.tables import tables

PAGE = Path(__file__).parents[1] / "docs" / "paper-results.md"
# He and Bourgoing's Table 1: BERTScore, MeaningBERT, BLEU-4, perplexity and toxicity.
PUBLISHED = {
    "t5": "0.953 74.84 82.65 192 0.203",
    "t5+decompx": "0.947 71.48 88.23 235 0.208",
    "t5+global": "0.936 67.25 53.34 172 0.051",
    "decompx+marco+decompx": "0.944 72.85 68.99 136 0.132",
    "decompx+marco+global": "0.944 72.72 70.05 125 0.120",
    "decompx+llm+decompx": "0.938 66.16 82.86 200 0.171",
    "decompx+llm+global": "0.932 64.74 81.54 162 0.103",
    "llm+marco+decompx": "0.938 69.55 70.05 91 0.200",
    "llm+marco+global": "0.938 69.02 70.05 87 0.159",
    "llm+llm+decompx": "0.931 62.55 81.54 149 0.181",
    "llm+llm+global": "0.931 62.45 81.54 142 0.118",
}


def policy(name):
    return Policy.load({"detox": {"use": name}})


def markdown(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def table(report, index, intervals=(), leave_out=()):
    found = tables(report)[index]

    def shown(heading, cell):
        return f"{cell.text} ({cell.interval})" if heading in intervals else cell.text

    lines = [
        [shown(h, cell) for h, cell in zip(found.headings, row, strict=True) if h not in leave_out]
        for row in found.rows
    ]
    return [heading or "Pipeline" for heading in found.headings if heading not in leave_out], lines


def beside_the_paper(report):
    headings, lines = table(report, 0)
    for line in lines:
        columns = (i for i, heading in enumerate(headings) if i and heading != "Median")
        for i, theirs in zip(columns, PUBLISHED.get(line[0], "").split(), strict=False):
            line[i] += f" / *{theirs}*"
    return headings, lines


def mask_agreement(sentences, cache):
    def words(masker):
        entries = Stages(policy(f"{masker}+marco+global"), cache).masks(sentences)
        return [
            {word.span() for i, j in entry.value for word in WORD.finditer(text[:j], i)}
            for text, entry in zip(sentences, entries, strict=True)
        ]

    exact, lines = words("decompx"), []
    for masker in ("decompx", "gradient", "llm"):
        found = words(masker)
        pairs = list(zip(exact, found, strict=True))
        figures = (
            sum(map(len, found)) / len(found),
            sum(not own for own in found) / len(found),
            sum(a == b for a, b in pairs) / len(pairs),
            sum(len(a & b) for a, b in pairs) / sum(len(a | b) for a, b in pairs),
        )
        lines.append([masker, *(f"{figure:.2f}" for figure in figures)])
    headings = ["Masker", "Words masked", "No mask", "Same as DecompX", "Word overlap"]
    return headings, lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--fluency", required=True, help="from `safeguard train fluency`")
    parser.add_argument("--out", type=Path, default=Path("safeguard-eval"))
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    examples = [(row.text, row.references) for row in read_rows(options.file)]
    policies = {name: policy(name) for name in (*PAPER_PIPELINES, "fast")}
    options.out.mkdir(parents=True, exist_ok=True)
    with closing(Cache(options.out / "cache.db", progress=True)) as cache:
        scorer = Scorer(options.fluency, cache=cache)
        report = compare_pipelines(examples, policies, scorer, Policy.load())
        masks = mask_agreement([text for text, _ in examples], cache)
    (options.out / "pipelines.html").write_text(render(report), encoding="utf-8")
    blocks = {
        "paper": beside_the_paper(report),
        "joint": table(report, 1, intervals=["Joint"], leave_out=["ms"]),
        "failures": table(report, 2),
        "parts": table(report, 3, intervals=["Toxicity", "Judge"]),
        "masks": masks,
    }
    for name, block in blocks.items():
        print(text := markdown(*block), end="\n\n")
        if options.write:
            old = re.compile(rf"(<!-- table: {name} -->\n)(?:\|.*\n)*")
            PAGE.write_text(old.sub(rf"\g<1>{text}\n", PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
