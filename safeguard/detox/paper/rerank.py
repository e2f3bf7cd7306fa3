"""The paper's global reranker: safety, meaning and fluency in one weighted score."""

from collections.abc import Sequence

from safeguard.backends.classifier import Classifier
from safeguard.detox.paper.checkpoints import MODELS, Checkpoints, Precision
from safeguard.detox.paper.signals import (
    language_model,
    perplexities,
    sentence_encoder,
    similarities,
)
from safeguard.policy.numbers import Share

Signals = tuple[float, float, float]
DEFAULT_WEIGHTS = (0.5, 0.3, 0.2)
_BEST_PERPLEXITY, _WORST_PERPLEXITY = 5, 300


def weighted(signals: Sequence[float], weights: Sequence[float]) -> float:
    """The paper's equation 4."""
    return sum(signal * weight for signal, weight in zip(signals, weights, strict=True))


class GlobalReranker:
    """`weights` are those of safety, similarity to the source, and fluency."""

    def __init__(
        self,
        *,
        weights: tuple[Share, Share, Share] = DEFAULT_WEIGHTS,
        toxicity: str | None = None,
        labels: list[str] | None = None,
        similarity: str = MODELS["default"]["similarity"],
        fluency: str = MODELS["default"]["fluency"],
        checkpoints: Checkpoints = "default",
        precision: Precision = "fast",
    ) -> None:
        self.models = [toxicity or MODELS[checkpoints]["toxicity"], similarity, fluency]
        self.weights, self._labels = weights, labels
        self._precision: Precision = precision

    def warm_up(self) -> Classifier:
        classifier = Classifier(self.models[0], self._labels, bf16=self._precision == "fast")
        sentence_encoder(self.models[1], self._precision)
        language_model(self.models[2], self._precision)
        return classifier

    def rank(self, source: str, candidates: Sequence[str]) -> list[str]:
        return self.rank_many([source], [candidates])[0]

    def rank_many(
        self, sources: Sequence[str], candidates: Sequence[Sequence[str]]
    ) -> list[list[str]]:
        groups = [[text for text in dict.fromkeys(group) if text.strip()] for group in candidates]
        pairs = [
            (s, text)
            for s, group in zip(sources, groups, strict=True)
            if len(group) > 1
            for text in group
        ]
        scores = {
            pair: weighted(found, self.weights)
            for pair, found in zip(pairs, self.signals(pairs), strict=True)
        }
        return [
            sorted(group, key=lambda text: -scores.get((source, text), 0))
            for source, group in zip(sources, groups, strict=True)
        ]

    def signals(self, pairs: Sequence[tuple[str, str]]) -> list[Signals]:
        """Safety, similarity and fluency, each in [0, 1], of each (source, candidate)."""
        texts = [candidate for _, candidate in pairs]
        span = _WORST_PERPLEXITY - _BEST_PERPLEXITY
        return [
            (
                1 - toxicity,
                (cosine + 1) / 2,
                min(max((_WORST_PERPLEXITY - perplexity) / span, 0), 1),
            )
            for toxicity, cosine, perplexity in zip(
                self.warm_up().score(texts),
                similarities(self.models[1], pairs, self._precision),
                perplexities(self.models[2], texts, self._precision),
                strict=True,
            )
        ]
