"""Trains the screen: a tiny network that passes on all but plainly harmless sentences."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from safeguard.builtin.heads import DOUBT
from safeguard.builtin.screen import trigrams
from safeguard.builtin.tokens import PAD, piece_ids
from safeguard.training.builtin.example import UNKNOWN, Example, rudeness

_WIDTH, _FEATURES, _HIDDEN = 64, 192, 64
_MISS_COSTS = torch.tensor([3.0, 2.0, 1.0])  # For each logit, beside a false alarm's cost of 1.
OFFSET_RATE = 0.2  # Each word's own offset learns slowly, or the screen would only memorise words.


class Screened(NamedTuple):
    """A text's pieces, and a label for each of the screen's logits."""

    ids: list[int]
    labels: list[float]


class ScreenNetwork(nn.Module):
    """Projects the encoder's word vectors, so that words it never saw lie near ones it did."""

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self._vectors = functional.normalize(vectors.detach() - vectors.detach().mean(0)) * 12
        self.projection = nn.Linear(vectors.shape[1], _WIDTH, bias=False)
        self.offsets = nn.Parameter(torch.zeros(len(vectors), _WIDTH))
        self.features = nn.Linear(3 * _WIDTH, _FEATURES, bias=False)
        self.hidden = nn.Linear(2 * _FEATURES, _HIDDEN)
        self.output = nn.Linear(_HIDDEN, len(_MISS_COSTS))

    def table(self, ids: Tensor | slice = slice(None)) -> Tensor:
        """Return the screen's own small vectors."""
        table: Tensor = self.projection(self._vectors[ids]) + OFFSET_RATE * self.offsets[ids]
        return table

    def forward(self, sentences: Sequence[list[int]], dropout: float = 0.0) -> Tensor:
        rows, bounds = map(torch.from_numpy, trigrams(sentences))
        used, places = torch.unique(rows, return_inverse=True)
        table = functional.dropout(self.table(used), dropout)
        features = self.features(functional.embedding(places, table).flatten(1))
        edges = bounds.flatten()  # Every second stretch is the gap between two sentences.
        pooled = [
            torch.segment_reduce(features, how, offsets=edges)[::2] for how in ("max", "mean")
        ]
        logits: Tensor = self.output(self.hidden(torch.cat(pooled, dim=1)).relu())
        return logits

    @torch.no_grad()
    def doubts(self, texts: Sequence[str]) -> list[float]:
        """Return each text's logit for needing a closer look."""
        ids = [piece_ids(text) or [PAD] for text in texts]
        blocks = (self(ids[at : at + 512])[:, DOUBT] for at in range(0, len(ids), 512))
        return [logit for block in blocks for logit in block.tolist()]

    def loss(self, batch: Sequence[Screened]) -> Tensor:
        """The loss on the labels that the batch has."""
        logits = self([item.ids for item in batch], dropout=0.1)
        labels = torch.tensor([item.labels for item in batch])
        return functional.binary_cross_entropy_with_logits(
            logits, labels.clamp(min=0), (labels != UNKNOWN).float(), pos_weight=_MISS_COSTS
        )


def screened(examples: Sequence[Example], plain: bool, rng: random.Random) -> Iterator[Screened]:
    """Label examples for the screen, which passes on every listed word, innocent or not.

    Only `plain` text teaches it what to clear: look-alikes are for the encoder to tell apart.
    """
    for example in examples:
        text, foreign = example.text, example.language != "en"
        if foreign and rng.random() < 0.4:
            text = _respelt(text, rng)
        ids = piece_ids(text)
        if foreign and len(ids) > 8 and rng.random() < 0.4:
            ids = ids[: rng.randrange(5, 9)] + ids[-1:]
        toxic = example.labels.get("toxic", UNKNOWN)
        doubt = (
            1.0 if toxic > 0.5 or (not foreign and rudeness(text)) else 0.0 if plain else UNKNOWN
        )
        if ids:
            yield Screened(ids, [doubt, float(foreign), toxic])


def _respelt(text: str, rng: random.Random) -> str:
    """Swap some letters, so that languages that the data lacks look foreign too."""
    swaps = dict(zip("aeiou", rng.sample("aeiou", 5), strict=True))
    swaps |= {rng.choice("cdlmnrst"): rng.choice("gjkvwz") for _ in range(2)}
    return re.sub("[a-z]", lambda letter: swaps.get(letter[0], letter[0]), text)
