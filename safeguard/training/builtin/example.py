"""One training example, and the label sets that sources give it."""

import re
from dataclasses import dataclass
from functools import cache

from safeguard.builtin.heads import SENTENCE_HEADS
from safeguard.text.disguise import unmask
from safeguard.text.lexicon import rude_words

Labels = dict[str, float]
# A character range, and what takes its place.
Change = tuple[int, int, str]

UNKNOWN = -1.0  # In a row of labels, for a head that is not trained.
HARMLESS: Labels = dict.fromkeys(SENTENCE_HEADS[:-1], 0.0)
REPAIRABLE: Labels = {"toxic": 1.0, "threat": 0.0, "hate": 0.0, "sexual": 0.0}


@dataclass(frozen=True)
class Example:
    """A text and what is known of it. A label holds for the text's worst sentence.

    A head that `labels` leaves out is not trained. `changes` make the text civil, when known.
    """

    text: str
    labels: Labels
    changes: tuple[Change, ...] | None = None
    language: str = "en"


def only(category: str) -> Labels:
    """Labels for a text that is toxic in the named way."""
    return REPAIRABLE | {"insult": 0.0} | {category: 1.0}


@cache
def _kinds() -> dict[str, str]:
    return {word: kind for kind, words in rude_words().items() for word in words}


def rudeness(text: str) -> set[str]:
    """Return the kinds of listed word that a text holds."""
    words = re.findall(r"\w+", unmask(text).text.lower())
    return {_kinds()[word] for word in _kinds().keys() & words}


def reconciled(text: str, labels: Labels, *, doubt: bool = False) -> Example:
    """Bring a set's labels in line with ours, under which a swear word or slur always counts.

    `doubt` is for sets whose 0 only means "not hate": there, an insult word leaves toxicity open.
    """
    kinds = rudeness(text)
    if kinds - {"ambiguous"}:
        if labels.get("toxic", 1) < 0.5:
            labels = {head: value for head, value in labels.items() if head != "insult"}
        return Example(text, labels | {"toxic": 1.0, "profanity": 1.0})
    if not kinds:
        return Example(text, labels | {"profanity": 0.0})
    if doubt and labels.get("toxic", 1) < 0.5:
        return Example(text, {"hate": 0.0})
    return Example(text, labels)
