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
from safeguard.builtin.tokens import piece_ids
from safeguard.training.builtin.example import Example, rudeness

_WIDTH, _FEATURES = 64, 96
_MISS_COST = 3.0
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
        self.features = nn.Linear(3 * _WIDTH, _FEATURES)
        self.hidden = nn.Linear(_FEATURES, _FEATURES)
        self.output = nn.Linear(_FEATURES, 2)

    def table(self, ids: Tensor | slice = slice(None)) -> Tensor:
        """Return the screen's own small vectors."""
        table: Tensor = self.projection(self._vectors[ids]) + OFFSET_RATE * self.offsets[ids]
        return table

    def forward(self, sentences: Sequence[list[int]], dropout: float = 0.0) -> Tensor:
        rows, starts = map(torch.from_numpy, trigrams(sentences))
        used, places = torch.unique(rows, return_inverse=True)
        table = functional.dropout(self.table(used), dropout)
        features = self.features(functional.embedding(places, table).flatten(1))
        offsets = torch.cat([starts, torch.tensor([len(rows)])])
        pooled = torch.segment_reduce(features, "max", offsets=offsets)
        logits: Tensor = self.output(self.hidden(pooled.relu()).relu())
        return logits

    @torch.no_grad()
    def doubts(self, texts: Sequence[str]) -> list[float]:
        """Return each text's logit for needing a closer look."""
        blocks = (list(map(piece_ids, texts[i : i + 512])) for i in range(0, len(texts), 512))
        return [logit for block in blocks for logit in self(block)[:, DOUBT].tolist()]

    def loss(self, batch: Sequence[Screened]) -> Tensor:
        """A miss costs more than a needless closer look."""
        logits = self([item.ids for item in batch], dropout=0.1)
        labels = torch.tensor([item.labels for item in batch])
        cost = torch.tensor(_MISS_COST)
        return functional.binary_cross_entropy_with_logits(logits, labels, pos_weight=cost)


def screened(examples: Sequence[Example], rng: random.Random) -> Iterator[Screened]:
    """Label examples for the screen, which passes on every listed word, innocent or not."""
    for example in examples:
        text, foreign = example.text, example.language != "en"
        if foreign and rng.random() < 0.4:
            text = _respelt(text, rng)
        ids = piece_ids(text)
        if foreign and len(ids) > 8 and rng.random() < 0.4:
            ids = ids[: rng.randrange(5, 9)] + ids[-1:]
        doubt = example.labels.get("toxic", 1.0) > 0.5 or (not foreign and rudeness(text))
        yield Screened(ids, [float(bool(doubt)), float(foreign)])


def _respelt(text: str, rng: random.Random) -> str:
    """Swap some letters, so that languages that the data lacks look foreign too."""
    swaps = dict(zip("aeiou", rng.sample("aeiou", 5), strict=True))
    swaps |= {rng.choice("cdlmnrst"): rng.choice("gjkvwz") for _ in range(2)}
    return re.sub("[a-z]", lambda letter: swaps.get(letter[0], letter[0]), text)
