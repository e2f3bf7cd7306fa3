"""The queue of a stream's events. An event leaves only when all of its text is cleared."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from safeguard.errors import LimitError
from safeguard.loop.lane import Lane
from safeguard.policy.sections import Limits
from safeguard.wire import Changes, Drop, Emit, Event, Kind, Part, Stop

Output: TypeAlias = Emit[Any] | Drop | Stop
_SPOKEN = (Kind.PROSE, Kind.REASONING)


@dataclass(slots=True)
class _Claim:
    """The stretch of a lane that an event carries."""

    lane: Lane
    start: int
    text: str
    repeat: bool = False
    cut: bool = False  # its beginning has already left


class HoldBack:
    """Sorts one attempt's events into lanes, and lets them out in order. It judges nothing."""

    def __init__(self, limits: Limits, choices: int, outbox: deque[Output], whole: bool) -> None:
        self.lanes: dict[Hashable, Lane] = {}
        self.due: dict[Lane, None] = {}  # lanes with something to decide, in order
        self.usage: dict[str, Any] = {}
        self.locked = True  # Nothing leaves while the attempt may still be abandoned.
        self.stopping: dict[int, str] = {}  # choices to end, with their last words
        self.finished = False  # every choice has been stopped
        self._limits, self._choices, self._outbox, self._whole = limits, choices, outbox, whole
        self._queue: deque[tuple[Event[Any], list[_Claim]]] = deque()
        self._held = 0
        self._stopped: set[int] = set()
        self._drops: list[Drop] = []
        self._talking: dict[int, dict[Lane, None]] = {}  # open prose and reasoning, by choice

    def push(self, event: Event[Any]) -> bool:
        """Take an event. True if there is something to decide or to deliver."""
        if event.usage:
            self.usage.update(event.usage)
        claims = [self._delta(part) for part in event.deltas]
        for claim in claims:
            talking = self._talking.get(claim.lane.part.choice)
            if claim.text and talking and (len(talking) > 1 or claim.lane not in talking):
                self._interrupt(list(talking), claims)
        if event.repeats or event.ends or event.unchecked:
            claims += self._closing(event)
        self._queue.append((event, claims))
        self._held += 1
        if self._held > self._limits.held_text:
            raise LimitError(f"a stream is past limits.held_text ({self._limits.held_text:,})")
        if len(self._queue) == 1 and not self.due:
            self.flush()
        return bool(self._outbox or (self.due and not self._whole))

    def _delta(self, part: Part) -> _Claim:
        lane = self.lanes.get(part.key) or self._open(part)
        claim = _Claim(lane, lane.size, part.text)
        if part.text:
            if not lane.open and part.kind in _SPOKEN:
                self._talking[part.choice][lane] = None
            if lane.add(part.text):
                self.due[lane] = None
            self._held += len(part.text)
            if lane.size > self._limits.text:
                raise LimitError(f"a streamed text is past limits.text ({self._limits.text:,})")
        return claim

    def _open(self, part: Part) -> Lane:
        lane = self.lanes[part.key] = Lane(part, self._whole)
        if part.kind in _SPOKEN:
            self._talking.setdefault(part.choice, {})[lane] = None
        return lane

    def _interrupt(self, talking: Sequence[Lane], claims: Sequence[_Claim]) -> None:
        for lane in talking:
            if not any(claim.lane is lane and claim.text for claim in claims):
                self.end(lane)

    def _closing(self, event: Event[Any]) -> list[_Claim]:
        claims = []
        for key in event.ends:
            if lane := self.lanes.get(key):
                self.end(lane)
        for part in event.repeats:
            if lane := self.lanes.get(part.key):
                self.end(lane)
            if not lane or lane.text != part.text:
                lane = self._stated(part)
            claims.append(_Claim(lane, 0, part.text, repeat=True))
        if event.unchecked:
            lane = self._stated(Part(None, "", Kind.DATA, event.choice or 0), event.unchecked)
            claims.append(_Claim(lane, 0, ""))
        self._held += sum(len(claim.text) for claim in claims)
        return claims

    def _stated(self, part: Part, unchecked: Sequence[str] = ()) -> Lane:
        """The lane for a text that came whole, and not as deltas."""
        key = (part, *unchecked)
        if key not in self.lanes:
            lane = self.lanes[key] = Lane(part, True, unchecked)
            lane.streamed = False
            lane.add(part.text)
            self.end(lane)
        return self.lanes[key]

    def end(self, lane: Lane) -> None:
        if lane.open:
            lane.end()
            self._talking.get(lane.part.choice, {}).pop(lane, None)
            # What has ended is decided before whatever interrupted it.
            self.due = {**{known: None for known in self.due if not known.open}, lane: None} | self.due

    def apply(self, lane: Lane, changes: Changes, key: Hashable) -> None:
        """Carry out the decision on a lane that was judged whole, under this key."""
        if lane.part.choice in changes.withheld:
            return
        if key in changes.dropped:
            self.drop(lane)
        elif key in changes.texts:
            lane.patches.append((0, lane.size, changes.texts[key]))
        lane.decided = lane.cleared = lane.size

    def drop(self, lane: Lane) -> None:
        self.flush(eager=True)
        lane.drop()
        self._drops.append(Drop(lane.part.key))

    def flush(self, eager: bool = False) -> None:
        """Deliver what is cleared. Unless `eager`, no event is cut for white space alone."""
        if self.locked:
            return
        queue, outbox = self._queue, self._outbox
        if self._drops:
            outbox.extend(self._drops)
            self._drops.clear()
        while queue and not self.finished:
            event, claims = queue[0]
            if not (self._stopped and self._silenced(event, claims)):
                for claim in claims:
                    if claim.start + len(claim.text) > claim.lane.cleared:
                        break
                else:
                    outbox.append(Emit(event.raw, self._texts(claims)))
                    self._pop()
                    continue
                choice = claim.lane.part.choice
                self._emit_partial(event, claims, eager or choice in self.stopping)
                if choice not in self.stopping:
                    return
                self._stopped.add(choice)
                self.finished = len(self._stopped) >= self._choices
                outbox.append(Stop(choice, self.stopping[choice], self.finished))
            self._pop()

    def _pop(self) -> None:
        self._held -= 1
        for claim in self._queue.popleft()[1]:
            self._held -= len(claim.text)

    def _silenced(self, event: Event[Any], claims: Sequence[_Claim]) -> bool:
        choices = (event.choice, *(claim.lane.part.choice for claim in claims))
        return not self._stopped.isdisjoint(choices)

    def _texts(self, claims: Sequence[_Claim]) -> dict[Hashable, str]:
        texts = {}
        for claim in claims:
            lane = claim.lane
            if lane.patches or claim.cut:
                new = lane.result if claim.repeat else lane.render(claim.start, claim.text)
                if new != claim.text or claim.cut or lane.dropped:
                    texts[lane.part.key] = new
        return texts

    def _emit_partial(self, event: Event[Any], claims: Sequence[_Claim], eager: bool) -> None:
        for claim in claims:
            if claim.repeat or (size := claim.lane.cleared - claim.start) <= 0:
                continue
            cleared = claim.text[:size]
            if cleared and (eager or not cleared.isspace()):
                if new := claim.lane.render(claim.start, cleared):
                    self._outbox.append(Emit(event.raw, {claim.lane.part.key: new}, partial=True))
                self._held -= len(cleared)
                claim.start, claim.text, claim.cut = claim.start + len(cleared), claim.text[size:], True

    def forget(self) -> None:
        """Let go of the events, which the caller has been given by another way."""
        self._queue.clear()
        self._held = 0

    @property
    def drained(self) -> bool:
        """Whether every part has ended and left."""
        return bool(self.lanes) and not (self._queue or any(x.open for x in self.lanes.values()))

    @property
    def parts(self) -> list[Part]:
        """Each lane's whole text, with the lane itself as the key."""
        return [replace(lane.part, key=lane, text=lane.text) for lane in self.lanes.values()]

    @property
    def changes(self) -> Changes:
        changes = Changes(withheld=dict(self.stopping))
        for lane in self.lanes.values():
            if lane.dropped:
                changes.dropped.add(lane.part.key)
            elif lane.patches:
                changes.texts[lane.part.key] = lane.result
        return changes
