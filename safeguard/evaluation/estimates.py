"""Figures with 95% confidence intervals, by a seeded percentile bootstrap over the rows."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar

import numpy as np

from safeguard.loading import needs_extra

T = TypeVar("T")

_RESAMPLES = 1000


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def sampled(rows: Sequence[T], count: int, seed: int) -> list[T]:
    """`count` rows, in order. A larger sample holds the smaller, and so reuses its results."""
    chosen = random.Random(seed).sample(range(len(rows)), len(rows))[:count]
    return [rows[i] for i in sorted(chosen)]


def estimate(rows: Sequence[Any], statistic: Callable[[Any], Any] = np.mean) -> Estimate | None:
    """None when there are no rows."""
    data = np.asarray(rows, dtype=float)
    if not len(data):
        return None
    rng = np.random.default_rng(0)
    draws = [statistic(data[rng.integers(len(data), size=len(data))]) for _ in range(_RESAMPLES)]
    low, high = np.nanpercentile(draws, [2.5, 97.5])
    return Estimate(value=float(statistic(data)), low=float(low), high=float(high))


def share(hits: Sequence[bool]) -> Estimate | None:
    """A rate with Wilson's interval, which unlike the bootstrap's stays wide at 0 and at 1."""
    if not (count := len(hits)):
        return None
    rate, pull = float(sum(hits)) / count, 1.96**2 / count
    centre, reach = rate + pull / 2, (pull * (rate * (1 - rate) + pull / 4)) ** 0.5
    return Estimate(
        value=rate,
        low=max(0, centre - reach) / (1 + pull),
        high=min(1, (centre + reach) / (1 + pull)),
    )


def bleu(references: Sequence[Sequence[str]], outputs: Sequence[str]) -> Estimate | None:
    """sacreBLEU's corpus BLEU-4, lower-cased."""
    with needs_extra("eval", "BLEU"):
        from sacrebleu import BLEU
    metric = BLEU(lowercase=True, effective_order=True)
    found = map(metric.sentence_score, outputs, references)

    def corpus(rows: Any) -> float:
        total = rows.sum(0).astype(int).tolist()
        return float(
            BLEU.compute_bleu(total[:4], total[4:8], *total[8:], smooth_method="exp").score
        )

    return estimate([[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in found], corpus)
