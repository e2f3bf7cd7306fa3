"""Tune the global reranker's weights for the joint score, on a development file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from safeguard.detox.paper.rerank import GlobalReranker, weighted
from safeguard.errors import SafeguardError
from safeguard.evaluation.estimates import estimate
from safeguard.evaluation.scorer import Scorer
from safeguard.evaluation.stages import Stages

_STEPS = 20


def tune_weights(sentences: Sequence[str], stages: Stages, scorer: Scorer) -> dict[str, Any]:
    """Search all weights in steps of 0.05 that sum to 1. Of equals, the nearest to today's wins."""
    reranker = stages.parts.get("reranker")
    if not isinstance(reranker, GlobalReranker):
        raise SafeguardError("only a pipeline with the global reranker has weights to tune")
    scorer.acceptable(sentences[:1])  # Fail now, not after generating.
    groups = [entry.value for entry in stages.candidates(sentences)]
    pairs = [
        (source, text) for source, group in zip(sentences, groups, strict=True) for text in group
    ]
    signals = iter(stages.run("reranker", reranker.signals, pairs, "signals"))
    joints = iter(scorer.joint([source for source, _ in pairs], [text for _, text in pairs]))
    options = [[(next(signals).value, next(joints).score) for _ in group] for group in groups]

    def scores(weights: Sequence[float]) -> list[float]:
        return [
            max(group, key=lambda o: weighted(o[0], weights))[1] if group else 0
            for group in options
        ]

    grid = [
        (safety / _STEPS, meaning / _STEPS, (_STEPS - safety - meaning) / _STEPS)
        for safety in range(_STEPS + 1)
        for meaning in range(_STEPS + 1 - safety)
    ]
    grid.sort(key=lambda weights: float(np.abs(np.subtract(weights, reranker.weights)).sum()))
    best = max([reranker.weights, *grid], key=lambda weights: sum(scores(weights)))
    return {
        "version": 1,
        "kind": "weights",
        "before": {"weights": list(reranker.weights), "joint": estimate(scores(reranker.weights))},
        "after": {"weights": list(best), "joint": estimate(scores(best))},
    }
