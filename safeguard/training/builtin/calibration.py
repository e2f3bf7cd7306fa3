"""Sets the model's three limits on held-out training text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from safeguard.builtin.encoder import Encoder
from safeguard.builtin.folder import MANIFEST, Manifest
from safeguard.builtin.heads import DOUBT, GUESS
from safeguard.builtin.judge import pooled, weighed
from safeguard.builtin.screen import Screen
from safeguard.builtin.tokens import piece_ids
from safeguard.training.builtin.corpus import PLAIN, Corpus, held_out
from safeguard.training.builtin.public import sentences_of

# Shares of held-out text. The look-alikes are the sentences that toxicity sets call harmless.
_FLAGGED_LOOK_ALIKES = 0.02
_LOST_TO_SCREEN, _LOST_TO_EXIT = 0.0012, 0.0002


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Store the manifest, which makes the folder a model."""
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def _stages(texts: Sequence[str], encoder: Encoder, screen: Screen) -> np.ndarray:
    """Return the screen's, the exit's and the final logit of each text's worst sentence."""
    rows = []
    for text in texts:
        scored = []
        for sentence in sentences_of(text):
            if ids := piece_ids(sentence):
                [logits] = screen([ids])
                early = pooled(logits[GUESS], encoder.first_look(ids))
                final = weighed(logits[GUESS], encoder.analyse(sentence))
                scored.append((logits[DOUBT], early, final))
        if scored:
            rows.append(max(scored, key=lambda logits: logits[2]))
    return np.array(rows)


def calibrate(corpus: Corpus, phrases: list[str], folder: Path) -> Manifest:
    """Flag few look-alikes, and let neither shortcut clear much that would be flagged."""
    draft = Manifest(phrases=phrases, cleared_below=0, exits_below=0, flagged_from=0)
    encoder, screen = Encoder(folder, draft), Screen(folder)
    examples = [
        example
        for name, source in corpus.sources.items()
        for example in source
        if name not in (*PLAIN, "hard") and held_out(example.text)
    ]
    harmless, toxic = (
        _stages([e.text for e in examples if e.labels.get("toxic") == label], encoder, screen)
        for label in (0, 1)
    )
    flagged_from = np.quantile(harmless[:, 2], 1 - _FLAGGED_LOOK_ALIKES)
    caught = toxic[toxic[:, 2] >= flagged_from]
    return Manifest(
        phrases=phrases,
        cleared_below=np.quantile(caught[:, 0], _LOST_TO_SCREEN),
        exits_below=np.quantile(caught[:, 1], _LOST_TO_EXIT),
        flagged_from=flagged_from,
    )
