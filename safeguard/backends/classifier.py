"""Any Hugging Face sequence classifier, read as a toxicity scorer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from safeguard.backends.pretrained import batches, load, padded, tokenizable
from safeguard.errors import ModelError

_HARMFUL = re.compile(
    "toxi|obscen|threat|insult|hate|attack|explicit|sexual$|offensive|abus|profan|harass|unsafe"
    "|nsfw|harmful|violen"
)
_NEGATED = re.compile(r"^(non?|not)[\W_]*(?=toxi|hate|offen|abus|harm|prof|viol)|^(non?|not)[\W_]")
_MAX_WINDOW = 512


def toxic_labels(config: Any, labels: Sequence[str] | None = None) -> dict[int, str]:
    """The outputs that mean harm, by index: those named in `labels`, else those that say so."""
    names = {int(index): str(name) for index, name in sorted(config.id2label.items())}
    offer = f'"{config.name_or_path}" has the labels {", ".join(names.values())}'
    if labels:
        if unknown := [label for label in labels if label not in names.values()]:
            raise ModelError(f'unknown label "{unknown[0]}": {offer}')
        return {index: name for index, name in names.items() if name in labels}
    found = {
        index: name
        for index, name in names.items()
        if _HARMFUL.search(name.lower()) and not _NEGATED.search(name.lower())
    }
    if not found:
        raise ModelError(f"{offer}; name the toxic ones with `labels`")
    return found


@dataclass(frozen=True, slots=True)
class Window:
    """A stretch of a text that fits the model, its toxicity, and each toxic label's probability."""

    start: int
    end: int
    score: float
    labels: dict[str, float]


class Classifier:
    """Scores texts of any length through overlapping windows."""

    def __init__(
        self,
        name: str,
        labels: Sequence[str] | None = None,
        *,
        multi_label: bool | None = None,
        **options: Any,
    ) -> None:
        self.model, self.tokenizer = load(name, "AutoModelForSequenceClassification", **options)
        config = self.model.config
        self.toxic = toxic_labels(config, labels)
        if multi_label is None:
            declared = config.problem_type == "multi_label_classification"
            multi_label = declared or config.num_labels == 1
        self.multi_label = multi_label
        # RoBERTa reserves two positions.
        positions = getattr(config, "max_position_embeddings", _MAX_WINDOW + 2) - 2
        self._limit = min(self.tokenizer.model_max_length, positions, _MAX_WINDOW)

    def score(self, texts: Sequence[str]) -> list[float]:
        """Each text's toxicity: that of its worst window."""
        return [max((w.score for w in found), default=0.0) for found in self.windows(texts)]

    def windows(self, texts: Sequence[str]) -> list[list[Window]]:
        """Each text's windows, in order. A text without tokens has none."""
        import torch

        cuts = [(owner, *cut) for owner, text in enumerate(texts) for cut in self._cut(text)]
        scored: dict[int, Window] = {}
        pad_id = self.model.config.pad_token_id
        # Without a padding id, a decoder cannot find the last token of a padded row.
        for group in batches([len(cut[3]) for cut in cuts], 4096, 1 if pad_id is None else 64):
            with torch.inference_mode():
                logits = self.model(**padded([cuts[i][3] for i in group], pad_id)).logits.float()
            odds = (logits.sigmoid() if self.multi_label else logits.softmax(-1))[:, [*self.toxic]]
            # Exclusive classes share the probability: "hate" 0.4 and "offensive" 0.4 is 0.8 toxic.
            scores = odds.amax(-1) if self.multi_label else odds.sum(-1).clamp(max=1)
            for i, score, row in zip(group, scores.tolist(), odds.tolist(), strict=True):
                labels = dict(zip(self.toxic.values(), row, strict=True))
                scored[i] = Window(cuts[i][1], cuts[i][2], score, labels)
        found: list[list[Window]] = [[] for _ in texts]
        for i, (owner, *_) in enumerate(cuts):
            found[owner].append(scored[i])
        return found

    def _cut(self, text: str) -> Iterator[tuple[int, int, list[int]]]:
        encoded = self.tokenizer(
            tokenizable(text),
            return_offsets_mapping=True,
            return_special_tokens_mask=True,
            verbose=False,
        )
        ids, offsets = encoded["input_ids"], encoded["offset_mapping"]
        body = [i for i, special in enumerate(encoded["special_tokens_mask"]) if not special]
        if not body:
            return
        first, end = body[0], body[-1] + 1
        head, tail = ids[:first], ids[end:]
        size = self._limit - len(head) - len(tail)
        for start in range(first, end, size - size // 4):
            stop = min(start + size, end)
            yield offsets[start][0], offsets[stop - 1][1], head + ids[start:stop] + tail
            if stop == end:
                return
