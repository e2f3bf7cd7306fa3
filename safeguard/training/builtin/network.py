"""The encoder with its heads, and its loss on a packed batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertModel

from safeguard.backends.pretrained import fast_dtype
from safeguard.builtin.heads import EXIT_LAYER, SENTENCE_HEADS, TOXIC
from safeguard.builtin.tokens import END, START, WINDOW, read, windows
from safeguard.training.builtin.example import UNKNOWN, Example
from safeguard.training.builtin.public import sentences_of

BASE_MODEL = "intfloat/e5-small-v2"
GAIN = 6.0
_ROW = WINDOW + 2
_HEAD_WEIGHTS = torch.tensor([2.0, 0.2, 0.2, 0.5, 0.7, 0.4, 0.4, 1.2, 0.7])  # Last, the exit.
_SIGNS = 128


@dataclass(frozen=True, slots=True)
class Encoded:
    """An example in numbers. `edits` and `phrases` count positions from its first start mark."""

    pieces: list[list[int]]
    labels: list[float]
    edits: list[tuple[int, float]]
    phrases: list[tuple[int, int, int]]

    def __len__(self) -> int:
        return sum(map(len, self.pieces))


def encode(example: Example, phrase_ids: dict[str, int]) -> Encoded:
    """Read an example as the judge reads text: by sentence, and by window within a long one."""
    whole = example.changes is not None or "fluent" in example.labels
    readings = [read(text) for text in ([example.text] if whole else sentences_of(example.text))]
    pieces = [[START, *r.ids[part], END] for r in readings for part in windows(len(r.ids))]
    labels = [example.labels.get(head, UNKNOWN) for head in SENTENCE_HEADS]
    if example.changes is None or len(pieces) != 1:
        return Encoded(pieces, labels, [], [])
    reading = readings[0]
    ranges = [reading.source(i, i + 1) for i in range(len(reading.words))]
    edits = {first + 1: 0.0 for first in reading.first_piece}
    phrases = []
    for start, end, phrase in example.changes:
        run = [
            first + 1
            for first, (a, b) in zip(reading.first_piece, ranges, strict=True)
            if a < end and start < b
        ]
        edits |= dict.fromkeys(run, 1.0)
        if run and phrase.lower() in phrase_ids:
            phrases.append((run[0], run[-1], phrase_ids[phrase.lower()]))
    return Encoded(pieces, labels, list(edits.items()), phrases)


def packed(items: Sequence[Encoded], pieces: int) -> list[list[Encoded]]:
    """Cut examples, in order, into batches of about so many pieces."""
    batches: list[list[Encoded]] = []
    room = 0
    for item in items:
        if len(item) > room:
            batches.append([])
            room = pieces
        batches[-1].append(item)
        room -= len(item)
    return batches


class _Head(nn.Linear):
    """A new layer that learns `GAIN` times faster than the pretrained ones below it."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.02 / GAIN)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) * GAIN


class Network(nn.Module):
    """Predicts a sentence's labels, the words to change, and the phrase for each run of them."""

    def __init__(self, phrases: Sequence[str]) -> None:
        super().__init__()
        # On a CPU, dropout costs a third of the time, and eager attention has the faster backward.
        self.bert = BertModel.from_pretrained(
            BASE_MODEL,
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
            attn_implementation="eager",
        )
        width = self.bert.config.hidden_size
        self.phrases = list(phrases)
        self.heads = nn.ModuleDict(
            {
                "signs": _Head(width, _SIGNS),
                "exit": _Head(_SIGNS, 1),
                "sentence": _Head(width, len(SENTENCE_HEADS)),
                "edit": _Head(width, 1),
                "phrase": _Head(2 * width, len(phrases)),
            }
        )

    @property
    def word_vectors(self) -> Tensor:
        """The vector of each word piece."""
        vectors: Tensor = self.bert.embeddings.word_embeddings.weight
        return vectors

    def loss(self, batch: Sequence[Encoded]) -> Tensor:
        """The summed loss of every head, on the labels that the batch has."""
        pooled, offsets, late = self._read(batch)
        labels = torch.tensor([[*item.labels, item.labels[TOXIC]] for item in batch])
        weights, labels = _HEAD_WEIGHTS * (labels != UNKNOWN), labels.clamp(min=0)
        # The exit stands in for the last layer, so it learns from that as much as from the label.
        labels[:, -1].lerp_(pooled[:, TOXIC].detach().sigmoid(), 0.5)
        total = functional.binary_cross_entropy_with_logits(
            pooled, labels, weights, reduction="sum"
        )
        placed = list(zip(offsets, batch, strict=True))
        if edits := [(at + i, label) for at, item in placed for i, label in item.edits]:
            places, targets = map(torch.tensor, zip(*edits, strict=True))
            total += 0.6 * functional.binary_cross_entropy_with_logits(
                self.heads["edit"](late[places])[:, 0], targets, reduction="sum"
            )
        if runs := [(at + a, at + b, p) for at, item in placed for a, b, p in item.phrases]:
            first, last, targets = torch.tensor(runs).T
            chosen = self.heads["phrase"](torch.cat([late[first], late[last]], dim=1))
            total += 0.6 * functional.cross_entropy(chosen, targets, reduction="sum")
        return total / len(batch)

    @torch.no_grad()
    def toxicity(self, batch: Sequence[Encoded]) -> list[float]:
        """Return each example's toxicity logit."""
        return self._read(batch)[0][:, TOXIC].tolist()

    def _read(self, batch: Sequence[Encoded]) -> tuple[Tensor, list[int], Tensor]:
        """Return each example's logits, where its states start, and the last layer's states."""
        sequences = [piece for item in batch for piece in item.pieces]
        starts, early, late = self._states(sequences)
        owners = torch.tensor([i for i, item in enumerate(batch) for _ in item.pieces])
        # The lower layers have not yet gathered a sentence in its start mark, so read every piece.
        lasts = torch.tensor(list(map(len, sequences)))[:, None] - 1
        places = starts[:, None] + torch.arange(int(lasts.max()) + 1).minimum(lasts)
        exits = self.heads["exit"](self.heads["signs"](early)[places].max(dim=1).values)
        logits = torch.cat([self.heads["sentence"](late[starts]), exits], dim=1)
        # A smooth maximum over each example's sentences, as the judge scores a text.
        pooled = torch.zeros(len(batch), logits.shape[1]).index_add(0, owners, logits.exp()).log()
        return pooled, starts[torch.searchsorted(owners, torch.arange(len(batch)))].tolist(), late

    def _states(self, sequences: Sequence[list[int]]) -> tuple[Tensor, Tensor, Tensor]:
        """Run sequences packed side by side in full rows, each attending only to itself.

        Returns where each one starts in the flattened states of the exit and the last layer.
        """
        rows: list[list[tuple[int, int, int]]] = []
        starts = [0] * len(sequences)
        for index in sorted(range(len(sequences)), key=lambda i: -len(sequences[i])):
            room = _ROW - len(sequences[index])
            row = next((r for r, cells in enumerate(rows) if len(cells) <= room), len(rows))
            rows += [[]] * (row == len(rows))
            starts[index] = row * _ROW + len(rows[row])
            rows[row] += [(piece, at, index) for at, piece in enumerate(sequences[index])]
        padded = torch.tensor([cells + [(0, 0, -1)] * (_ROW - len(cells)) for cells in rows])
        ids, positions, owner = padded.unbind(2)
        mask = (owner[:, None, :, None] != owner[:, None, None, :]) * -1e4
        half = fast_dtype() == torch.bfloat16
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            mask = mask.bfloat16() if half else mask
            output = self.bert(ids, mask, position_ids=positions, output_hidden_states=True)
        states = output.hidden_states
        early, late = (states[layer].flatten(0, 1).float() for layer in (EXIT_LAYER, -1))
        return torch.tensor(starts), early, late
