"""Train MaRCo's expert and anti-expert: each learns to restore masked text of its own kind."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from safeguard.errors import SafeguardError
from safeguard.training import MAX_CHARS
from safeguard.training.loop import discard_checkpoint
from safeguard.training.lora import fit_adapter

_MAX_WORDS = 30
_MASKED_SHARE = 0.3


def corrupt(text: str, rng: np.random.Generator) -> str:
    """Mask 30% of the words in spans of Poisson(3) length; a span of 0 inserts a mask."""
    words = text.split()
    # Odd slots are the words, and even slots the gaps around them.
    slots: list[str | None] = ["", *(part for word in words for part in (word, ""))]
    budget = max(1, round(_MASKED_SHARE * len(words)))
    while budget:
        length = int(rng.poisson(3))
        if length > budget:
            continue
        start = 2 * int(rng.integers(len(words) - length + 1))
        span = range(start + 1, start + 2 * length, 2)
        if all(slots[i] is not None for i in span):
            for i in span or [start]:
                slots[i] = None
            budget -= length
    kept = [slot for slot in slots if slot != ""]
    return " ".join(w or "<mask>" for i, w in enumerate(kept) if w or not i or kept[i - 1])


def _pieces(texts: Sequence[str]) -> list[str]:
    """The experts work on sentences, so a longer text is cut to that size."""
    return [
        " ".join(words[i : i + _MAX_WORDS])[:MAX_CHARS]
        for words in map(str.split, texts)
        for i in range(0, len(words), _MAX_WORDS)
    ]


def train(
    clean: Sequence[str], toxic: Sequence[str], out: Path, *, base: str, examples: int, seed: int
) -> None:
    """Write `out/expert` and `out/anti-expert`, each from `examples` freshly corrupted texts."""
    if not (clean and toxic):
        raise SafeguardError("training the experts needs both toxic and clean texts")
    experts = {out / "expert": _pieces(clean), out / "anti-expert": _pieces(toxic)}
    for folder, texts in experts.items():
        rng = np.random.default_rng(seed)
        order = random.Random(seed).sample(texts, len(texts))
        chosen = (order[i % len(order)] for i in range(examples))
        pairs = [(corrupt(text, rng), text) for text in chosen]
        fit_adapter(base, pairs, folder, modules=("q_proj", "v_proj"), seed=seed)
    for folder in experts:  # Only now, or a stop during the second would train the first again.
        discard_checkpoint(folder)
