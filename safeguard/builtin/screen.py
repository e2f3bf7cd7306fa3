"""The screen: a few microseconds a sentence to tell the plainly harmless from the rest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safeguard.builtin.folder import open_graph
from safeguard.builtin.tokens import PAD
from safeguard.loading import load_once

Floats = NDArray[np.float32]
_BLOCK = 256  # Sentences screened at once, which bounds memory on a long text.


def trigrams(sentences: Sequence[list[int]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return every piece with its two neighbours, and the row at which each sentence starts.

    Each sentence has a row for its closing gap too, so that none is without rows.
    """
    flat, starts = [PAD], []
    for ids in sentences:
        starts.append(len(flat) - 1)
        flat += ids
        flat.append(PAD)
    line = np.array([*flat, PAD], dtype=np.int64)
    rows = np.stack([line[:-2], line[1:-1], line[2:]], axis=1)
    rows[rows[:, 1] == PAD] = PAD  # A gap would let a sentence see the next one.
    return rows, np.array(starts, dtype=np.int64)


class Screen:
    """Keeps each feature's strongest trigram, so no amount of harmless text dilutes a bad one."""

    def __init__(self, folder: Path) -> None:
        self._features = open_graph(folder, "screen")
        self._head = open_graph(folder, "screen_head")

    def __call__(self, sentences: Sequence[list[int]]) -> Iterator[list[float]]:
        """Yield each sentence's logits, in the order that `heads` gives."""
        for start in range(0, len(sentences), _BLOCK):
            rows, starts = trigrams(sentences[start : start + _BLOCK])
            (features,) = self._features.run(None, {"ids": rows})
            (logits,) = self._head.run(None, {"pooled": np.maximum.reduceat(features, starts)})
            yield from logits.tolist()


load_screen = load_once(Screen)
