"""The int8 encoder that judges a sentence, marks its offending words and proposes phrases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from safeguard.builtin.folder import Manifest, open_graph, read_manifest
from safeguard.builtin.heads import FLUENT, TOXIC
from safeguard.builtin.tokens import END, START, Reading, read, windows
from safeguard.loading import load_once
from safeguard.workers import leave_event_loop

Floats = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Analysis:
    """The encoder's logits for a sentence: one for each head, and one for changing each word."""

    reading: Reading
    heads: Floats
    edits: Floats
    states: Floats


class Encoder:
    """Runs one sentence at a time.

    Activations are scaled to int8 over a whole batch, so a sentence's score would otherwise
    depend on the sentences, or the other requests, that happened to be judged with it.
    """

    def __init__(self, folder: Path, manifest: Manifest | None = None) -> None:
        self.manifest = manifest or read_manifest(folder)
        self._lower, self._upper = open_graph(folder, "lower"), open_graph(folder, "upper")
        self._phrases = open_graph(folder, "phrases")
        # The judge, masker, infiller and reranker all need the same pass over a sentence.
        self.analyse = lru_cache(maxsize=128)(self._analyse)
        self._begin = lru_cache(maxsize=16)(self._run_lower)

    def first_look(self, ids: Sequence[int]) -> float:
        """Return the toxicity logit that the lower layers alone give."""
        return max(float(self._begin(tuple(ids[part]))[1][0, 0]) for part in windows(len(ids)))

    def phrase_odds(self, analysis: Analysis, runs: Sequence[tuple[int, int]]) -> Floats:
        """For each run of words, return the log-probability of every phrase in its place."""
        ends = analysis.states[[(start, end - 1) for start, end in runs],]
        odds: Floats = self._phrases.run(None, {"ends": ends.reshape(len(runs), -1)})[0]
        return odds

    def _run_lower(self, ids: tuple[int, ...]) -> tuple[Floats, Floats]:
        leave_event_loop()
        batch = np.array([[START, *ids, END]], dtype=np.int64)
        states, logit = self._lower.run(None, {"ids": batch})
        return states, logit

    def _analyse(self, sentence: str) -> Analysis:
        leave_event_loop()
        reading = read(sentence)
        heads, edits, states, covered = [], [], [], 0
        for part in windows(len(reading.ids)):
            ids = tuple(reading.ids[part])
            lower = {"states": self._begin(ids)[0]}
            window_heads, window_edits, window_states = self._upper.run(None, lower)
            fresh = slice(1 + covered - part.start, -1)
            heads.append(window_heads[0])
            edits.append(window_edits[0, fresh, 0])
            states.append(window_states[0, fresh])
            covered = part.stop
        words = reading.first_piece
        worst = self._worst(np.stack(heads))
        return Analysis(reading, worst, np.concatenate(edits)[words], np.concatenate(states)[words])

    def _worst(self, heads: Floats) -> Floats:
        """A sentence is as toxic as its most toxic window, and as fluent as its least fluent."""
        worst: Floats = heads[heads[:, TOXIC].argmax()].copy()
        worst[FLUENT] = heads[:, FLUENT].min()
        return worst


load_encoder = load_once(Encoder)
