"""The screen: a few microseconds a sentence to tell the plainly harmless from the rest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safeguard.builtin.folder import open_graph
from safeguard.builtin.tokens import PAD
from safeguard.loading import load_once

_BLOCK = 256  # Sentences screened at once, which bounds memory on a long text.


def trigrams(sentences: Sequence[list[int]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return rows of three neighbouring pieces, and the start and end of each sentence's rows.

    The row between two sentences belongs to neither.
    """
    line, bounds = [PAD], []
    for ids in sentences:
        bounds.append((len(line) - 1, len(line) - 1 + len(ids)))
        line += ids
        line.append(PAD)
    overlapping = np.ndarray((len(line) - 2, 3), np.int64, np.array(line, np.int64), strides=(8, 8))
    return overlapping.copy(), np.array(bounds, np.int64)


class Screen:
    """Keeps each feature's strongest trigram, so that harmless words do not dilute a bad one."""

    def __init__(self, folder: Path) -> None:
        self._graph = open_graph(folder, "screen")

    def __call__(self, sentences: Sequence[list[int]]) -> Iterator[list[float]]:
        """Yield the logits of sentences that have pieces, in the order that `heads` gives.

        Many go in one run: each run gives up the GIL, which a busy thread keeps for 5 ms.
        """
        for start in range(0, len(sentences), _BLOCK):
            rows, bounds = trigrams(sentences[start : start + _BLOCK])
            yield from self._graph.run(["logits"], {"ids": rows, "bounds": bounds})[0].tolist()


load_screen = load_once(Screen)
