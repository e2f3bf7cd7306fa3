"""Events that wait in the hold-back, and what they become as they leave."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from safeguard.loop.lane import Lane
from safeguard.wire import Emit, Tokens


@dataclass(slots=True)
class Claim:
    """The stretch of a lane that an entry carries: `text`, which stops at `end`."""

    lane: Lane
    text: str
    end: int
    repeat: bool = False
    cut: bool = False  # its beginning has already left

    @property
    def start(self) -> int:
        return self.end - len(self.text)


class Entry:
    """One event and its claims."""

    __slots__ = ("choice", "claims", "raw", "size")

    def __init__(self, raw: Any, choice: int | None, claims: list[Claim]) -> None:
        self.raw, self.choice, self.claims, self.size = raw, choice, claims, 1
        for claim in claims:
            self.size += len(claim.text)

    @property
    def choices(self) -> list[int | None]:
        return [self.choice, *(claim.lane.part.choice for claim in self.claims)]

    def waiting(self) -> Lane | None:
        """The first lane that has not cleared this entry's text."""
        for claim in self.claims:
            if claim.end > claim.lane.cleared:
                return claim.lane
        return None

    def emit(self) -> Emit[Any]:
        """Let a cleared entry out."""
        texts: dict[Hashable, str] = {}
        for claim in self.claims:
            lane = claim.lane
            if claim.cut or lane.patches:
                new = lane.result if claim.repeat else lane.render(claim.start, claim.text)
                if new != claim.text or claim.cut or lane.dropped:
                    texts[lane.part.key] = new
        return Emit(self.raw, texts)

    def emit_partly(self, eager: bool) -> list[Emit[Any]]:
        """Let the cleared beginning of one event out. Unless `eager`, not for white space alone."""
        emits = []
        for claim in self.claims:
            lane, start = claim.lane, claim.start
            cleared = "" if claim.repeat else claim.text[: max(lane.cleared - start, 0)]
            if cleared and (eager or not cleared.isspace()):
                if new := lane.render(start, cleared):
                    emits.append(Emit(self.raw, {lane.part.key: new}, partial=True))
                claim.text, claim.cut = claim.text[len(cleared) :], True
        return emits


class Run:
    """Tokens of one lane, from the offset `start` on. They leave together while none is edited."""

    __slots__ = ("expand", "lane", "sources", "start", "texts")

    def __init__(self, lane: Lane, first: Tokens[Any]) -> None:
        self.lane, self.start, self.expand = lane, lane.size, first.expand
        self.texts: list[str] = []
        self.sources: list[Any] = []

    @property
    def edited(self) -> bool:
        patches = self.lane.patches
        return bool(patches) and patches[-1][1] > self.start

    @property
    def straddles(self) -> bool:
        """Whether more than white space is cleared of the first token, which has to wait."""
        cleared = self.lane.cleared - self.start
        return cleared > 0 and not self.texts[0][:cleared].isspace()

    def take_cleared(self) -> Tokens[Any] | None:
        texts, sources, cleared = self.texts, self.sources, self.lane.cleared
        if self.start + len(texts[0]) > cleared:
            return None
        count, end = len(texts), self.start + len("".join(texts))
        while end > cleared:
            count -= 1
            end -= len(texts[count])
        self.start, self.texts, self.sources = end, texts[count:], sources[count:]
        return Tokens(self.expand, texts[:count], sources[:count])

    def entries(self) -> list[Entry]:
        """Each token as an event of its own, which can be edited or cut."""
        ends = accumulate(map(len, self.texts))
        return [
            Entry(self.expand(text, source), None, [Claim(self.lane, text, self.start + end)])
            for text, source, end in zip(self.texts, self.sources, ends, strict=True)
        ]
