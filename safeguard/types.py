"""The values that judges, rewriters and the guard exchange."""

from dataclasses import dataclass
from enum import StrEnum

CATEGORIES = ("profanity", "insult", "threat", "hate", "sexual")


class Action(StrEnum):
    """What the guard did with a text."""

    PASSED = "passed"
    REGENERATED = "regenerated"
    REWRITTEN = "rewritten"
    WITHHELD = "withheld"


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of the judged text, `text[start:end]`, and how toxic it is."""

    start: int
    end: int
    score: float
    category: str


@dataclass(frozen=True, slots=True)
class Assessment:
    """One judge's reading of one text, before a policy's thresholds apply.

    `score` is at least the score of every span. Without spans it applies to the whole text.
    `unchecked` names what the judge could not read, such as `language:fr`.
    """

    score: float
    spans: tuple[Span, ...] = ()
    unchecked: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a policy's judges conclude about one text. `spans` holds the flagged stretches."""

    flagged: bool
    score: float
    spans: tuple[Span, ...] = ()
    unchecked: tuple[str, ...] = ()
