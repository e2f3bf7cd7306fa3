"""Mask and rerank by each token's contribution to a toxicity classifier."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from safeguard.detox.paper.checkpoints import MODELS, Checkpoints, Precision
from safeguard.detox.paper.explainer import WINDOW, Explainer, Explanation, Method
from safeguard.detox.paper.words import WORD, masked
from safeguard.detox.protocol import Masked
from safeguard.policy.numbers import Share

Window = Annotated[int, Field(ge=8, le=512)]


class DecompxMasker:
    """Masks each word that has a token whose normalised score is above `threshold`.

    That threshold is relative, so a sentence less toxic than `gate` is left alone.
    """

    method: ClassVar[Method] = "decompx"

    def __init__(
        self,
        model: str | None = None,
        *,
        checkpoints: Checkpoints = "default",
        label: str | None = None,
        threshold: Share = 0.2,
        gate: Share = 0.1,
        window: Window = WINDOW,
        precision: Precision = "fast",
    ) -> None:
        self.models = [model or MODELS[checkpoints]["decompx"]]
        self._explainer = Explainer(self.models[0], self.method, label, window, precision)
        self._threshold, self._gate = threshold, gate

    def warm_up(self) -> object:
        return self._explainer.classifier

    def mask(self, sentences: Sequence[str]) -> list[Masked]:
        return list(map(self._mask, sentences, self._explainer.explain(sentences)))

    def _mask(self, text: str, explanation: Explanation) -> Masked:
        if explanation.probability < self._gate:
            return Masked(text)
        hot = [at for at, score in explanation.scores(normalise=True) if score > self._threshold]
        ends = [end for _, end in hot]
        words = (word.span() for word in WORD.finditer(text))
        return masked(
            text,
            ((i, j) for i, j in words if (k := bisect_right(ends, i)) < len(hot) and hot[k][0] < j),
        )


class GradientMasker(DecompxMasker):
    """The same rule on the scores of one backward pass, which leave out DecompX's biases."""

    method = "gradient"


class DecompxReranker:
    """Prefers the candidate whose tokens contribute least to toxicity.

    The paper describes three scores: the `mean` (its equation 3), the `sum`, and the `density` of
    tokens that would be masked. XDetox's program takes the sum with `normalise`.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        checkpoints: Checkpoints = "default",
        label: str | None = None,
        score: Literal["mean", "sum", "density"] = "mean",
        normalise: bool = False,
        threshold: Share = 0.2,
        window: Window = WINDOW,
        precision: Precision = "fast",
    ) -> None:
        self.models = [model or MODELS[checkpoints]["decompx"]]
        self._explainer = Explainer(self.models[0], "decompx", label, window, precision)
        self._score, self._threshold = score, threshold
        self._normalise = normalise or score == "density"

    def warm_up(self) -> object:
        return self._explainer.classifier

    def rank(self, source: str, candidates: Sequence[str]) -> list[str]:
        return self.rank_many([source], [candidates])[0]

    def rank_many(
        self, sources: Sequence[str], candidates: Sequence[Sequence[str]]
    ) -> list[list[str]]:
        groups = [list(dict.fromkeys(group)) for group in candidates]
        texts = [text for group in groups if len(group) > 1 for text in group]
        costs = dict(zip(texts, map(self._cost, self._explainer.explain(texts)), strict=True))
        return [sorted(group, key=lambda text: costs.get(text, 0)) for group in groups]

    def _cost(self, explanation: Explanation) -> float:
        scores = [score for _, score in explanation.scores(normalise=self._normalise)]
        if not scores:
            return float("inf")
        if self._score == "density":
            return sum(score > self._threshold for score in scores) / len(scores)
        return sum(scores) / (len(scores) if self._score == "mean" else 1)
