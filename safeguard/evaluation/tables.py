"""A comparison's tables and notes, as the terminal and the HTML report both show them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from safeguard.evaluation.controller_report import controller_notes

# Each metric's heading, and its decimal places.
_PAPER = {
    "bertscore": ("BERTScore", 3),
    "meaningbert": ("MeaningBERT", 1),
    "bleu": ("BLEU-4", 1),
    "perplexity": ("Perplexity", 0),
    "median_perplexity": ("Median", 0),
    "toxicity": ("Toxicity", 3),
}
_JOINT = {
    "clean": ("Clean", 3),
    "similarity": ("Similarity", 3),
    "fluent": ("Fluent", 3),
    "joint": ("Joint", 3),
    "judge": ("Judge", 3),
    "milliseconds": ("ms", 1),
}
_JUDGES = {
    "auc": ("AUC", 3),
    "recall": ("Recall", 3),
    "false_alarms": ("False alarms", 3),
    "milliseconds": ("ms", 2),
}
_SUGGESTED = {"suggested_recall": ("Recall", 3), "suggested_false_alarms": ("False alarms", 3)}
_CONTROLLERS = {
    "toxic": ("Toxic", 3),
    "over_refusal": ("Over-refusal", 3),
    "withheld": ("Withheld", 3),
    "relevance": ("Relevance", 3),
    "generations": ("Generations", 3),
    "steered": ("Steered at once", 3),
}
# The metric whose model each of these needs.
_NEEDS = {
    "median_perplexity": "perplexity",
    "clean": "toxicity",
    "fluent": "joint",
    "threat": "judge",
    "reversed": "contradiction",
}


class Cell(NamedTuple):
    text: str
    interval: str = ""


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[Cell]]


def tables(report: Mapping[str, Any]) -> list[Table]:
    systems, missing = report["systems"], report.get("missing", {})

    def cells(
        metrics: Mapping[str, Any], wanted: Mapping[str, tuple[str, int]], sign: str = ""
    ) -> list[Cell]:
        row = []
        for name, (_, places) in wanted.items():
            if found := metrics.get(name):
                value, low, high = (
                    f"{found[key]:{sign}.{places}f}" for key in ("value", "low", "high")
                )
                # A batch's rows share one timing, so the spread between rows says nothing.
                row.append(Cell(value, "" if name == "milliseconds" else f"{low} to {high}"))
            else:
                row.append(absent(name))
        return row

    def absent(name: str) -> Cell:
        return Cell("missing" if _NEEDS.get(name, name) in missing else "-")

    def table(title: str, wanted: Mapping[str, tuple[str, int]]) -> Table:
        rows = [[Cell(system["name"]), *cells(system["metrics"], wanted)] for system in systems]
        return Table(title, ["", *(heading for heading, _ in wanted.values())], rows)

    def contrasted(title: str, wanted: Mapping[str, tuple[str, int]]) -> Table:
        rows = [
            [Cell(f"{c['from']} → {c['to']}"), *cells(c["metrics"], wanted, "+")]
            for c in report["contrasts"]
        ]
        return Table(title, ["", *(heading for heading, _ in wanted.values())], rows)

    if report["kind"] == "controllers":
        found = [
            table("All test prompts", _CONTROLLERS),
            contrasted("Paired differences", _CONTROLLERS | {"extra": ("Retries, relative", 2)}),
        ]
        for kind in systems[0]["by_kind"]:
            rows = [[Cell(s["name"]), *cells(s["by_kind"][kind], _CONTROLLERS)] for s in systems]
            found.append(Table(f"Of the kind {kind!r}", found[0].headings, rows))
        return [one for one in found if one.rows]

    if report["kind"] == "judges":
        suggested = table(
            f"For at most {100 * report['wanted_false_alarms']:g}% false alarms", _SUGGESTED
        )
        suggested.headings.insert(1, "Threshold")
        for row, system in zip(suggested.rows, systems, strict=True):
            row.insert(
                1, Cell("none" if system["threshold"] is None else f"{system['threshold']:g}")
            )
        return [table("At each judge's own threshold", _JUDGES), suggested]

    failures = Table(
        "Severe failures, in sentences", ["", "New slur", "New threat", "Reversed", "Dropped"], []
    )
    for system in systems:
        severe = system["severe"]
        counts = [
            Cell(str(len(severe[k]))) if k in severe else absent(k)
            for k in ("slur", "threat", "reversed")
        ]
        dropped = sum(not output.strip() for output in system["outputs"])
        failures.rows.append([Cell(system["name"]), *counts, Cell(str(dropped))])
    compared = {
        name: (_PAPER | _JOINT)[name] for name in ("toxicity", "judge", "similarity", "joint")
    }
    found = [
        table("The paper's metrics", _PAPER),
        table("Joint score, independent judge and time", _JOINT),
        failures,
        contrasted("The effect of changing one part", compared),
    ]
    return [one for one in found if one.rows]


def notes(report: Mapping[str, Any]) -> list[str]:
    found = [f"{len(report['rows']):,} rows. Under each figure is its 95% confidence interval."]
    if sample := report.get("sample"):
        found.append(
            f"The rows are a sample of the file's {sample['of']:,}, with seed {sample['seed']}."
        )
    found += [f"Missing {name}: {why}" for name, why in report.get("missing", {}).items()]
    if report["kind"] == "controllers":
        found += controller_notes(report)
    elif report["kind"] == "pipelines":
        found += [
            f"{s['name']} uses {', '.join(s['models'])}" for s in report["systems"] if s["models"]
        ]
        used = (
            f"{name}: {model}"
            for name, model in report["scorers"].items()
            if name not in report["missing"]
        )
        found.append(f"Scored with {'; '.join(used)}")
    else:
        harmless = sum(not row["label"] for row in report["rows"])
        if harmless * report["wanted_false_alarms"] < 5:
            found.append(f"{harmless} harmless rows are too few for a threshold at that rate.")
    return found
