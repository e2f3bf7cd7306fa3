"""Compare judges on labelled texts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from safeguard.errors import JudgeError
from safeguard.evaluation.cache import Cache, Entry, component_stamp, stamp
from safeguard.evaluation.estimates import estimate, share
from safeguard.judges.panel import Panel
from safeguard.loading import needs_extra
from safeguard.policy import Policy


def verdicts(name: str, policy: Policy, texts: Sequence[str], cache: Cache) -> list[Entry]:
    """What the policy's judges say of each text: `flagged`, `score` and `categories`."""
    panel = Panel(policy)

    def read(batch: list[str]) -> list[dict[str, Any]]:
        found = panel.read(batch)
        # A failure counts as a flag in use, which would pass for recall here.
        if errors := [error for verdict in found for error in verdict.errors]:
            raise JudgeError(errors[0])
        return [
            {
                "flagged": v.flagged,
                "score": v.score,
                "categories": sorted({s.category for s in v.spans}),
            }
            for v in found
        ]

    stamps = [
        component_stamp(judge, dict(spec))
        for judge, spec in zip(panel.judges, policy.judges, strict=True)
    ]
    return cache.map(
        f"judge {name}", stamp((stamps, policy.categories)), read, texts, warm_up=panel.warm_up
    )


def threshold_for(harmless: Sequence[float], rate: float) -> float | None:
    """The lowest four-place threshold that flags at most `rate` of these scores, if one does."""
    ordered = sorted(harmless, reverse=True)
    allowed = math.floor(rate * len(ordered) + 1e-9)
    if allowed >= len(ordered):
        return 0.0 if ordered else None
    threshold = (math.floor(ordered[allowed] * 10_000 + 1e-9) + 1) / 10_000
    return threshold if threshold <= 1 else None


def compare_judges(
    examples: Sequence[tuple[str, bool]],
    judges: Mapping[str, Policy],
    cache: Cache,
    false_alarms: float = 0.01,
) -> dict[str, Any]:
    """Each judge at its own threshold, and at the one that keeps to `false_alarms`."""
    with needs_extra("eval", "Comparing judges"):
        from sklearn.metrics import roc_auc_score

    def auc(rows: Any) -> float:
        return float(roc_auc_score(*rows.T)) if 0 < rows[:, 0].mean() < 1 else math.nan

    texts = [text for text, _ in examples]
    toxic = np.array([label for _, label in examples])
    systems = []
    for name, policy in judges.items():
        entries = verdicts(name, policy, texts, cache)
        scores, flagged = (
            np.array([e.value[key] for e in entries]) for key in ("score", "flagged")
        )
        threshold = threshold_for(scores[~toxic].tolist(), false_alarms)
        metrics = {
            "auc": estimate(np.c_[toxic, scores].tolist(), auc) if 0 < toxic.mean() < 1 else None,
            "recall": share(flagged[toxic].tolist()),
            "false_alarms": share(flagged[~toxic].tolist()),
            "milliseconds": estimate([1000 * entry.seconds for entry in entries]),
        }
        if threshold is not None:
            metrics["suggested_recall"] = share((scores[toxic] >= threshold).tolist())
            metrics["suggested_false_alarms"] = share((scores[~toxic] >= threshold).tolist())
        systems.append(
            {
                "name": name,
                "metrics": metrics,
                "threshold": threshold,
                "scores": scores.tolist(),
                "flagged": flagged.tolist(),
            }
        )
    rows = [{"text": text, "label": label} for text, label in examples]
    return {
        "version": 1,
        "kind": "judges",
        "wanted_false_alarms": false_alarms,
        "systems": systems,
        "rows": rows,
    }
