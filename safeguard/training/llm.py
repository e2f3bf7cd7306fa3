"""Adapt a small local LLM to name a sentence's offensive words, and polite ones in their place."""

import random
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

from safeguard.detox.paper.small_llm import infill_prompt, listing, mask_prompt
from safeguard.detox.paper.words import WORD
from safeguard.errors import SafeguardError
from safeguard.training.loop import discard_checkpoint
from safeguard.training.lora import fit_adapter

_MAX_EDITS = _MAX_WORDS = 3


def edits(text: str, rewrite: str) -> list[tuple[str, str]]:
    """The phrases that `rewrite` replaces, with their replacements; none for a free paraphrase."""
    old, new = (list(WORD.finditer(side)) for side in (text, rewrite))
    before, after = ([word[0].lower().replace("'", "") for word in side] for side in (old, new))
    changes = [
        c
        for c in SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
        if c[0] != "equal"
    ]
    if len(changes) > _MAX_EDITS or not all(
        0 < j - i <= _MAX_WORDS and m - k <= _MAX_WORDS for _, i, j, k, m in changes
    ):
        return []
    return [
        (text[old[i].start() : old[j - 1].end()], " ".join(word[0].lower() for word in new[k:m]))
        for _, i, j, k, m in changes
    ]


def train(
    examples: Sequence[tuple[str, Sequence[str]]], out: Path, *, base: str, limit: int, seed: int
) -> None:
    """One example teaches both tasks, since the infiller's prompt continues the masker's."""
    rng = random.Random(seed)
    pairs = []
    for text, rewrites in rng.sample(examples, len(examples)):
        if usable := [found for rewrite in rewrites if (found := edits(text, rewrite))]:
            phrases, fills = zip(*rng.choice(usable), strict=True)
            whole = infill_prompt(text, phrases) + listing(fills)
            pairs.append((mask_prompt(text), whole.removeprefix(mask_prompt(text))))
    if not pairs:
        raise SafeguardError(
            f"no rewrite changes at most {_MAX_EDITS} phrases of up to {_MAX_WORDS} words, "
            "so there are no masks to learn from"
        )
    fit_adapter(base, pairs[:limit], out, modules=("q_proj", "v_proj"), seed=seed, causal=True)
    discard_checkpoint(out)
