"""Train the T5 rewriter on toxic sentences and their polite rewrites."""

import random
from collections.abc import Sequence
from pathlib import Path

from safeguard.detox.paper.t5 import PREFIX
from safeguard.training.loop import discard_checkpoint
from safeguard.training.lora import fit_adapter


def train(
    examples: Sequence[tuple[str, Sequence[str]]], out: Path, *, base: str, epochs: int, seed: int
) -> None:
    """Each epoch shows every sentence once, with the next of its rewrites."""
    rng = random.Random(seed)
    pairs = []
    for text, rewrites in examples:
        first = rng.randrange(len(rewrites))
        pairs += [(PREFIX + text, rewrites[(first + i) % len(rewrites)]) for i in range(epochs)]
    fit_adapter(base, pairs, out, modules=("q", "v", "o"), seed=seed)
    discard_checkpoint(out)
