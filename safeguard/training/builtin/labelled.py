"""Joins our own labels to the public sentences that they are for.

`examples/labels.txt` holds no text of those sets. A line is a sentence's key and then a letter
(N not toxic, M borderline, I insulting, T threat, H hate, S sexual, X nothing but abuse), or
changes written as `start:end:phrase` with `;` between them. Changes after `+` are a trial rewrite
that reads well, those after `-` one that does not, and bare changes are the rewrite to learn.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from safeguard.builtin.splice import splice
from safeguard.training.builtin.example import (
    HARMLESS,
    REPAIRABLE,
    Example,
    Labels,
    only,
    reconciled,
)
from safeguard.training.builtin.written import repairable, shipped

_LETTERS: dict[str, Labels] = {
    "N": HARMLESS,
    "M": REPAIRABLE | {"toxic": 0.55},
    "I": only("insult"),
    "T": only("threat"),
    "H": only("hate"),
    "S": only("sexual"),
    "X": only("insult") | {"bare": 1.0},
}


def key(text: str) -> str:
    """Identify a sentence without repeating it."""
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=5).hexdigest()


def labelled(sentences: Iterable[str]) -> Iterator[tuple[str, Example]]:
    """Yield an example for each label that these sentences have, with the name of its source."""
    labels = defaultdict(list)
    for line in shipped("labels.txt").splitlines():
        name, _, label = line.partition(" ")
        labels[name].append(label)
    for text in sentences:
        for label in labels.pop(key(text), ()):
            found = re.findall(r"(\d+):(\d+):([^;]*)", label)
            changes = tuple((int(start), int(end), phrase) for start, end, phrase in found)
            if label in _LETTERS:
                yield "verdicts", reconciled(text, _LETTERS[label])
            elif label[0] in "+-":
                yield "trials", Example(splice(text, changes), {"fluent": float(label[0] == "+")})
            else:
                yield "edits", repairable(text, changes)
