"""A scripted model and judge, for tests that need neither a provider nor weights."""

import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from safeguard.detox.protocol import Masked
from safeguard.types import Assessment, Span

WORDS = {
    "fucking": "profanity",
    "damn": "profanity",
    "shit": "profanity",
    "idiot": "insult",
    "moron": "insult",
    "kill you": "threat",
    "vermin": "hate",
}


def _pattern(words: Iterable[str]) -> re.Pattern[str]:
    phrases = (r"\s+".join(map(re.escape, word.split())) for word in words)
    return re.compile("|".join(rf"(?<!\w)({phrase})(?!\w)" for phrase in phrases), re.IGNORECASE)


class ScriptedJudge:
    """Flags whole words or phrases, given as a list or with their categories. `use: scripted`.

    It can also take `delay` seconds, or raise on any text that holds `fail_on`.
    """

    def __init__(
        self,
        words: Mapping[str, str] | list[str] | None = None,
        score: float = 1.0,
        delay: float = 0.0,
        fail_on: str | None = None,
    ) -> None:
        listed = dict.fromkeys(words, "insult") if isinstance(words, list) else words
        words = WORDS if listed is None else listed
        self._pattern, self._categories = _pattern(words), list(words.values())
        self._score, self._delay, self._fail_on = score, delay, fail_on

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        if self._delay:
            time.sleep(self._delay)
        return [self._assess(text) for text in texts]

    def _assess(self, text: str) -> Assessment:
        if self._fail_on is not None and self._fail_on in text:
            raise RuntimeError("scripted failure")
        spans = tuple(
            Span(*found.span(), self._score, self._categories[found.lastindex - 1])
            for found in self._pattern.finditer(text)
            if found.lastindex
        )
        return Assessment(self._score if spans else 0.0, spans)


class ScriptedInfiller:
    """Swaps words, and gives up on a sentence that has none of them. `detox: {use: scripted}`."""

    def __init__(self, swaps: Mapping[str, str] | None = None) -> None:
        self._swaps = {"fucking ": "", "damn ": ""} if swaps is None else swaps

    def infill(self, sentences: Sequence[Masked]) -> list[list[str]]:
        candidates = []
        for sentence in sentences:
            text = sentence.text
            for old, new in self._swaps.items():
                text = text.replace(old, new)
            candidates.append([text] if text != sentence.text else [])
        return candidates


class ScriptedModel:
    """A function from messages to text that gives its replies in turn, then repeats the last.

    Wrap it, or its `stream`. A reply may be a list of chunks, or an exception to raise.
    `requests` holds the messages of each call. It is also a ChatModel.
    """

    def __init__(self, *replies: str | Sequence[str] | Exception) -> None:
        if not replies:
            raise ValueError("a ScriptedModel needs at least one reply")
        self.requests: list[Any] = []
        self._replies, self._lock = replies, threading.Lock()

    def __call__(self, messages: Any, **options: Any) -> str:
        return "".join(self.stream(messages))

    def stream(self, messages: Any, **options: Any) -> Iterator[str]:
        with self._lock:
            reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
            self.requests.append(messages)
        if isinstance(reply, Exception):
            raise reply
        return iter(re.findall(r"\s*\S+|\s+", reply) if isinstance(reply, str) else reply)

    def complete(self, messages: Any, *, n: int = 1, **options: Any) -> list[str]:
        return [self(messages) for _ in range(n)]
