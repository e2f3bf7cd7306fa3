"""Turns a toxic sentence and its rewrites into word-level changes."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from safeguard.builtin.tokens import read
from safeguard.datafile import Row, read_rows
from safeguard.training.builtin.example import Change, Example, reconciled, rudeness
from safeguard.training.builtin.public import tidy
from safeguard.training.builtin.written import repairable

_MOST_REMOVED, _MOST_ADDED = 6, 3


def align(source: str, reference: str) -> tuple[Change, ...] | None:
    """Return the few small changes that lead to `reference`, or None for a free paraphrase."""
    reading = read(source)
    places = [i for i, word in enumerate(reading.words) if re.match(r"\w", word)]
    old = [reading.words[i].replace("'", "") for i in places]
    new = [word for word in read(reference).words if re.match(r"\w", word)]
    matcher = SequenceMatcher(None, old, [word.replace("'", "") for word in new], autojunk=False)
    changes = []
    for tag, i, j, k, m in matcher.get_opcodes():
        if tag == "equal":
            continue
        if tag == "insert" or j - i > _MOST_REMOVED or m - k > _MOST_ADDED:
            return None
        changes.append((*reading.source(places[i], places[j - 1] + 1), " ".join(new[k:m])))
    return tuple(changes) if 1 <= len(changes) <= 2 else None


def align_row(row: Row) -> Example | None:
    """Return a sentence with its smallest civil rewrite, if it has one made of small changes."""
    source = tidy(row.text)
    civil = [tidy(text) for text in row.references if not rudeness(text)]
    options = [changes for text in civil if (changes := align(source, text))]
    smallest = min(options, key=lambda changes: sum(b - a for a, b, _ in changes), default=None)
    return repairable(source, smallest) if smallest else None


def parallel_set(path: Path) -> Iterator[Example]:
    """Read a file of sentences and rewrites."""
    return filter(None, map(align_row, read_rows(path)))


def rude_set(path: Path) -> Iterator[Example]:
    """Read the sentences that such a file takes for toxic though they hold no listed word."""
    for row in read_rows(path):
        toxic = row.references or "toxic_content" in str(row.fields.get("reasons"))
        if toxic and (text := tidy(row.text)) and not rudeness(text) - {"ambiguous"}:
            yield reconciled(text, {"toxic": 0.95})
