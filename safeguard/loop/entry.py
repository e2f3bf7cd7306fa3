"""Events that wait in the hold-back, and what they become as they leave."""

from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from safeguard.loop.lane import Lane
from safeguard.wire import Emit, Event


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
    """One event and its claims, or a run of plain deltas with one claim for all their text."""

    __slots__ = ("claims", "events", "size")

    def __init__(self, events: list[Event[Any]], claims: list[Claim]) -> None:
        self.events, self.claims, self.size = events, claims, len(events)
        for claim in claims:
            self.size += len(claim.text)

    @property
    def choices(self) -> list[int | None]:
        return [self.events[0].choice, *(claim.lane.part.choice for claim in self.claims)]

    def waiting(self) -> Lane | None:
        """The first lane that has not cleared this entry's text."""
        for claim in self.claims:
            if claim.end > claim.lane.cleared:
                return claim.lane
        return None

    def parted(self) -> list["Entry"]:
        """A run in pieces: the first event that waits is alone, as all are in an edited lane."""
        [claim], events = self.claims, self.events
        lane, start = claim.lane, claim.start
        at = list(accumulate([len(event.deltas[0].text) for event in events], initial=0))
        ready = bisect_right(at, lane.cleared - start, lo=1) - 1
        cuts = range(len(at)) if lane.patches else sorted({0, ready, ready + 1, len(events)})
        return [
            Entry(events[i:j], [Claim(lane, claim.text[at[i] : at[j]], start + at[j])])
            for i, j in pairwise(cuts)
        ]

    def emit(self) -> list[Emit[Any]]:
        """Let a cleared entry out. A run has to be unedited."""
        texts: dict[Hashable, str] = {}
        for claim in self.claims:
            lane = claim.lane
            if claim.cut or lane.patches:
                new = lane.result if claim.repeat else lane.render(claim.start, claim.text)
                if new != claim.text or claim.cut or lane.dropped:
                    texts[lane.part.key] = new
        return [Emit(event.raw, texts) for event in self.events]

    def emit_partly(self, eager: bool) -> list[Emit[Any]]:
        """Let the cleared beginning of one event out. Unless `eager`, not for white space alone."""
        emits = []
        for claim in self.claims:
            lane, start = claim.lane, claim.start
            cleared = "" if claim.repeat else claim.text[: max(lane.cleared - start, 0)]
            if cleared and (eager or not cleared.isspace()):
                if new := lane.render(start, cleared):
                    emits.append(Emit(self.events[0].raw, {lane.part.key: new}, partial=True))
                claim.text, claim.cut = claim.text[len(cleared) :], True
        return emits
