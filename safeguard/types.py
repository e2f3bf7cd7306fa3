"""The values that judges, rewriters and the guard exchange."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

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
    """What a policy's judges conclude about one text. `spans` holds the flagged stretches.

    `errors` says which judges failed and how. Unless the policy passes such text, it is flagged.
    """

    flagged: bool
    score: float
    spans: tuple[Span, ...] = ()
    unchecked: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()


CLEAN = Verdict(flagged=False, score=0.0)


@dataclass(frozen=True, slots=True)
class Edit:
    """One change, placed by offsets into the original text, which it does not repeat."""

    kind: str  # rewritten | removed (a sentence) | dropped (a whole reasoning block)
    start: int
    end: int
    category: str
    replacement: str = ""
    choice: int = 0
    part: str = "prose"  # prose | reasoning | input | the path of a JSON field


@dataclass(frozen=True, slots=True)
class Detoxed:
    """A text after repair."""

    text: str
    action: Action
    edits: tuple[Edit, ...] = ()
    unchecked: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()


@dataclass(slots=True)
class Report:
    """What the guard did with one call. A stream's report fills in as the stream is read."""

    id: str
    action: Action = Action.PASSED
    attempts: int = 0
    strategies: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)  # flagged in any attempt
    score: float = 0.0  # the highest in any attempt
    reason: str | None = None  # why it was withheld: toxic | judge_error | unchecked | input
    errors: list[str] = field(default_factory=list)
    timings: dict[str, float] = field(default_factory=dict)  # seconds: generate, judge, rewrite
    usage: dict[str, Any] = field(default_factory=dict)  # the provider's counts, over all attempts
    enforced: bool = True  # False in observe mode, where `action` is what would have happened
    finished: bool = False
