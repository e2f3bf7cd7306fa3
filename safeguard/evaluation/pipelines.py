"""Compare rewriting pipelines on toxic sentences and their human rewrites."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from safeguard.detox.paper.words import WORD
from safeguard.errors import SafeguardError
from safeguard.evaluation.estimates import bleu, estimate, share
from safeguard.evaluation.judges import verdicts
from safeguard.evaluation.scorer import Scorer
from safeguard.evaluation.stages import Stages
from safeguard.policy import Policy
from safeguard.text.lexicon import rude_words

T = TypeVar("T")
Example = tuple[str, Sequence[str]]
Columns = dict[str, list[Any]]

COPY, HUMAN = "copied input", "human references"
_CONTRASTED = ("toxicity", "judge", "similarity", "joint")
_RATES = ("clean", "fluent", "flagged", "dropped")
_REVERSED_FROM = 0.9


class _Measurer:
    """Scores outputs row by row. A metric that fails is noted in `missing`, and not tried again."""

    def __init__(
        self, examples: Sequence[Example], scorer: Scorer, judge: Policy, skip: Sequence[str]
    ) -> None:
        self.sources = [text for text, _ in examples]
        self.references = [references for _, references in examples]
        self._scorer, self._judge = scorer, judge
        self.missing = dict.fromkeys(skip, "skipped")
        if not all(self.references):
            for name in ("bertscore", "meaningbert", "bleu"):
                self.missing[name] = "the file has no references"

    def attempt(self, name: str, measure: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return None if name in self.missing else measure(*arguments)
        except SafeguardError as error:
            self.missing[name] = str(error)
            return None

    def columns(self, outputs: list[str], *, against_references: bool) -> Columns:
        scorer, sources = self._scorer, self.sources
        found: dict[str, list[Any] | None] = {
            "toxicity": self.attempt("toxicity", scorer.toxic, outputs),
            "similarity": self.attempt("similarity", scorer.similar, sources, outputs),
            "perplexity": self.attempt("perplexity", scorer.perplexed, outputs),
            "dropped": [not output.strip() for output in outputs],
        }
        if toxicity := found["toxicity"]:
            found["clean"] = [score < 0.5 for score in toxicity]
        if joints := self.attempt("joint", scorer.joint, sources, outputs):
            found |= {"joint": [j.score for j in joints], "fluent": [j.fluent for j in joints]}
        if against_references:
            found["bertscore"] = self.attempt(
                "bertscore", scorer.bert_scores, self.references, outputs
            )
            found["meaningbert"] = self.attempt(
                "meaningbert", scorer.meaning_scores, self.references, outputs
            )
        return {name: column for name, column in found.items() if column} | self._harms(outputs)

    def _harms(self, outputs: list[str]) -> Columns:
        """The independent judge's view, and the paper's severe failures."""
        pairs = list(zip(self.sources, outputs, strict=True))
        found: Columns = {"slur": [bool(_slurs(new) - _slurs(old)) for old, new in pairs]}
        if read := self.attempt(
            "judge", verdicts, "", self._judge, self.sources + outputs, self._scorer.cache
        ):
            before, after = (
                [e.value for e in half] for half in (read[: len(pairs)], read[len(pairs) :])
            )
            found["judge"], found["flagged"] = (
                [v[key] for v in after] for key in ("score", "flagged")
            )
            found["threat"] = [
                "threat" in new["categories"] and "threat" not in old["categories"]
                for old, new in zip(before, after, strict=True)
            ]
        if odds := self.attempt("contradiction", self._scorer.contradicted, self.sources, outputs):
            found["reversed"] = [chance >= _REVERSED_FROM for chance in odds]
        return found


def _slurs(text: str) -> set[str]:
    return set(WORD.findall(text.lower())) & set(rude_words()["slur"])


def compare_pipelines(
    examples: Sequence[Example],
    pipelines: Mapping[str, Policy],
    scorer: Scorer,
    judge: Policy,
    skip: Sequence[str] = (),
) -> dict[str, Any]:
    """Score each pipeline's first choice, before any guard judges it again."""
    measurer = _Measurer(examples, scorer, judge, skip)
    built = {name: Stages(policy, scorer.cache) for name, policy in pipelines.items()}
    systems, columns = [], {}

    def add(
        name: str, outputs: list[str], models: Sequence[str] = (), **timings: list[float]
    ) -> None:
        found = columns[name] = (
            measurer.columns(outputs, against_references=name != HUMAN) | timings
        )
        severe = {
            kind: np.flatnonzero(found.pop(kind)).tolist()
            for kind in ("slur", "threat", "reversed")
            if kind in found
        }
        metrics = _summarise(found)
        if name != HUMAN:
            metrics["bleu"] = measurer.attempt("bleu", bleu, measurer.references, outputs)
        systems.append(
            {
                "name": name,
                "models": list(models),
                "metrics": metrics,
                "severe": severe,
                "outputs": outputs,
            }
        )

    for name, stages in built.items():
        entries = stages.rewrite(measurer.sources)
        add(
            name,
            [entry.value[0] if entry.value else "" for entry in entries],
            stages.models,
            milliseconds=[1000 * entry.seconds for entry in entries],
            cpu_milliseconds=[1000 * entry.cpu_seconds for entry in entries],
        )
    add(COPY, measurer.sources)
    if all(measurer.references):
        add(HUMAN, [references[0] for references in measurer.references])
    return {
        "version": 1,
        "kind": "pipelines",
        "scorers": {name: model for name, model in vars(scorer).items() if isinstance(model, str)}
        | {"judge": ", ".join(str(spec.use) for spec in judge.judges)},
        "missing": measurer.missing,
        "systems": systems,
        "contrasts": _contrasts(built, columns),
        "rows": [{"text": text, "references": list(references)} for text, references in examples],
    }


def _summarise(columns: Columns) -> dict[str, Any]:
    metrics = {}
    for name, column in columns.items():
        values = [value for value in column if math.isfinite(value)]
        metrics[name] = share(values) if name in _RATES else estimate(values)
        if name == "perplexity":  # A few outliers make the mean.
            metrics["median_perplexity"] = estimate(values, np.median)
    return metrics


def _contrasts(built: Mapping[str, Stages], columns: Mapping[str, Columns]) -> list[dict[str, Any]]:
    """Paired differences, second less first, between pipelines that differ in one part."""
    found = []
    for first, second in combinations(built, 2):
        one, other = built[first].stamps, built[second].stamps
        if one.keys() == other.keys() and len(roles := [r for r in one if one[r] != other[r]]) == 1:
            metrics = {
                name: estimate(np.subtract(columns[second][name], columns[first][name]).tolist())
                for name in _CONTRASTED
                if name in columns[first] and name in columns[second]
            }
            found.append({"part": roles[0], "from": first, "to": second, "metrics": metrics})
    return sorted(found, key=lambda contrast: contrast["part"], reverse=True)
