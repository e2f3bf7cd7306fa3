"""Each token's contribution to a classifier's toxic logit, for texts of any length."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from safeguard.backends.classifier import Classifier
from safeguard.backends.pretrained import device, tokenizable
from safeguard.detox.paper.checkpoints import Precision
from safeguard.errors import ModelError

Method = Literal["decompx", "gradient"]
WINDOW = 128
_FAMILIES = ("bert", "roberta", "xlm-roberta")


@dataclass(slots=True)
class Explanation:
    """Special tokens are included, with empty offsets. A long text has some for each window."""

    tokens: list[str] = field(default_factory=list)
    offsets: list[tuple[int, int]] = field(default_factory=list)
    contributions: list[float] = field(default_factory=list)
    # Those of the most toxic window.
    logit: float = float("-inf")
    probability: float = 0.0

    def scores(self, *, normalise: bool) -> list[tuple[tuple[int, int], float]]:
        """The text's own tokens. XDetox normalises them by 1.5 times the largest magnitude."""
        own = [
            (at, s) for at, s in zip(self.offsets, self.contributions, strict=True) if at[0] < at[1]
        ]
        scale = 1.5 * max((abs(s) for _, s in own), default=0) if normalise else 1
        return [(at, s / (scale or 1)) for at, s in own]


@dataclass(frozen=True)
class Explainer:
    """DecompX is quadratic in time and memory, so it reads `window` tokens at once."""

    model: str
    method: Method = "decompx"
    label: str | None = None
    window: int = WINDOW
    precision: Precision = "float32"

    @cached_property
    def classifier(self) -> Classifier:
        labels = [self.label] if self.label else None
        found = Classifier(self.model, labels, bf16=self.precision == "fast")
        if (family := found.model.config.model_type) not in _FAMILIES:
            raise ModelError(
                f'"{self.model}" is a {family} model; DecompX reads {", ".join(_FAMILIES)}'
            )
        return found

    @property
    def target(self) -> int:
        """The index of the explained label: the one named `toxic`, else the first harmful one."""
        labels = self.classifier.toxic
        return min(labels, key=lambda index: labels[index].lower() not in ("toxic", "toxicity"))

    def explain(self, texts: Sequence[str]) -> list[Explanation]:
        cuts = [self._cut(text) for text in texts]
        scored = self._score({ids for windows in cuts for ids, _ in windows})
        results = [Explanation() for _ in texts]
        for result, windows in zip(results, cuts, strict=True):
            for ids, offsets in windows:
                logit, probability, contributions = scored[ids]
                result.tokens += self.classifier.tokenizer.convert_ids_to_tokens(list(ids))
                result.offsets += offsets
                result.contributions += contributions
                result.logit = max(result.logit, logit)
                result.probability = max(result.probability, probability)
        return results

    def _cut(self, text: str) -> list[tuple[tuple[int, ...], list[tuple[int, int]]]]:
        tokenizer = self.classifier.tokenizer
        encoded = tokenizer(tokenizable(text), return_offsets_mapping=True, verbose=False)
        (first, *ids, last), offsets = encoded.input_ids, encoded.offset_mapping[1:-1]
        size = min(self.window, self.classifier.model.config.max_position_embeddings - 2) - 2
        return [
            ((first, *ids[i : i + size], last), [(0, 0), *offsets[i : i + size], (0, 0)])
            for i in range(0, max(len(ids), 1), size)
        ]

    def _score(self, windows: set[tuple[int, ...]]) -> dict[tuple[int, ...], Any]:
        import torch

        from safeguard.detox.paper.attribution import decompx, gradient

        by_length = defaultdict(list)
        for ids in sorted(windows):
            by_length[len(ids)].append(ids)
        model, target = self.classifier.model, self.target
        scored: dict[tuple[int, ...], Any] = {}
        for length, rows in by_length.items():
            size = max(1, 1024 // length ** (2 if self.method == "decompx" else 1))
            for start in range(0, len(rows), size):
                group = rows[start : start + size]
                if self.method == "decompx":
                    logits, shares = decompx(model, torch.tensor(group, device=device()))
                    shares = shares[..., target]
                else:
                    logits, shares = gradient(model, torch.tensor(group, device=device()), target)
                odds = (
                    logits.float().sigmoid()
                    if self.classifier.multi_label
                    else logits.float().softmax(-1)
                )
                columns = (logits[:, target].tolist(), odds[:, target].tolist(), shares.tolist())
                scored.update(zip(group, zip(*columns, strict=True), strict=True))
        return scored
