"""The queue of a stream's events. An event leaves only when all of its text is cleared."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from safeguard.errors import LimitError
from safeguard.loop.entry import Claim, Entry, Run
from safeguard.loop.lane import SPOKEN, Lane
from safeguard.policy.sections import Limits
from safeguard.wire import BURST, Changes, Drop, Event, Input, Kind, Output, Part, Stop, Tokens


class HoldBack:
    """Sorts one attempt's events into lanes, and lets them out in order. It judges nothing."""

    def __init__(
        self, limits: Limits, choices: int, outbox: deque[Output[Any]], whole: bool
    ) -> None:
        self.lanes: dict[Hashable, Lane] = {}
        self.usage: dict[str, Any] = {}
        self.locked = True  # Nothing leaves while the attempt may still be abandoned.
        self.stopping: dict[int, str] = {}  # choices to end, with their last words
        self.finished = False  # every choice has been stopped
        self._choices, self._outbox, self._whole = choices, outbox, whole
        self._max_held, self._max_text = limits.held_text, limits.text
        self._queue: deque[Entry | Run] = deque()
        self._run: Run | None = None  # the end of the queue, while tokens may join it
        self._tokens: Tokens[Any] | None = None  # which the adapter is adding to
        self._queued = False  # an event has come since the last try to deliver
        self._held = self._burst = self._sorted = 0
        self._due: dict[Lane, None] = {}  # lanes with something to decide, in order
        self._stopped: set[int] = set()
        self._drops: list[Drop] = []
        self._talking: dict[int, dict[Lane, None]] = {}  # open prose and reasoning, by choice
        self._speaker: Lane | None = None  # the lane that the last event added to, if only one

    def push(self, event: Input[Any]) -> bool:
        """Take an event. True if there is something to decide or to deliver."""
        self._take_tokens()
        if isinstance(event, Event):
            self._enqueue(event)
        elif event is not self._tokens:
            self._tokens = event
            self._take_tokens()
        if event.more and self._burst < BURST and not self._whole:
            return False
        if (lane := self._speaker) and lane.split():
            self._due[lane] = None
        if lane and self._tokens and not self._whole:
            self._tokens.room = lane.room
        queued, self._queued, self._burst = self._queued, False, 0
        if self._due:
            return not self._whole
        if queued or (lane and lane.dropped):
            self.flush()
        return bool(self._outbox)

    def _take_tokens(self) -> None:
        if not ((tokens := self._tokens) and tokens.texts):
            return
        if (run := self._run) is None:
            assert self._speaker, "Tokens follow an event that only adds to one text"
            self._queue.append(run := Run(self._speaker, tokens))
            self._run = run
        taken = tokens.take()
        run.texts += taken.texts
        run.sources += taken.sources
        self._burst += len(taken.texts)
        self._add(run.lane, text := "".join(taken.texts))
        self._hold(len(text))

    def _enqueue(self, event: Event[Any]) -> None:
        self._run = self._tokens = None
        self._queued, self._burst = True, self._burst + 1
        if event.usage:
            self.usage.update(event.usage)
        self._queue.append(entry := Entry(event.raw, event.choice, self._sort(event)))
        self._hold(entry.size)

    def _hold(self, size: int) -> None:
        self._held += size
        if self._held > self._max_held:
            raise LimitError(f"a stream is past limits.held_text ({self._max_held:,})")

    def _add(self, lane: Lane, text: str) -> None:
        lane.add(text)
        if lane.size > self._max_text:
            raise LimitError(f"a streamed text is past limits.text ({self._max_text:,})")

    def _sort(self, event: Event[Any]) -> list[Claim]:
        """Share out an event's texts, and end the lanes that it closes or interrupts."""
        self._sorted += 1
        claims = []
        for part in event.deltas:
            self._add(lane := self._lane(part), part.text)
            claims.append(Claim(lane, part.text, lane.size))
        speakers = dict.fromkeys(claim.lane for claim in claims if claim.text)
        for choice in dict.fromkeys(lane.part.choice for lane in speakers):
            for lane in [x for x in self._talking.get(choice, ()) if x not in speakers]:
                self.end(lane)
        for speaker in (self._speaker, *speakers):
            if speaker and speaker.split():
                self._due[speaker] = None
        claims += self._closing(event)
        only = next(iter(speakers)) if len(speakers) == len(claims) == 1 else None
        self._speaker = only if only and only.open else None
        return claims

    def _lane(self, part: Part) -> Lane:
        if (lane := self.lanes.get(part.key)) is None:
            lane = self.lanes[part.key] = Lane(part, self._whole)
        elif part.text and not lane.open:
            lane.resume()
        if lane.open and part.kind in SPOKEN:
            self._talking.setdefault(part.choice, {})[lane] = None
        return lane

    def _closing(self, event: Event[Any]) -> list[Claim]:
        claims = []
        for key in event.ends:
            if lane := self.lanes.get(key):
                self.end(lane)
        for part in event.repeats:
            if lane := self.lanes.get(part.key):
                self.end(lane)
            if not lane or lane.text != part.text:
                lane = self._stated(part)
            claims.append(Claim(lane, part.text, lane.size, repeat=True))
        if event.unchecked:
            lane = self._stated(Part(None, "", Kind.DATA, event.choice or 0), event.unchecked)
            claims.append(Claim(lane, "", 0))
        return claims

    def _stated(self, part: Part, unchecked: Sequence[str] = ()) -> Lane:
        """The lane for a text that came whole, and not as deltas."""
        key = (part, *unchecked)
        if key not in self.lanes:
            lane = self.lanes[key] = Lane(part, True, unchecked)
            lane.streamed = False
            self._add(lane, part.text)
            self.end(lane)
        return self.lanes[key]

    def end(self, lane: Lane) -> None:
        if lane.open:
            lane.end(self._sorted)
            self._talking.get(lane.part.choice, {}).pop(lane, None)
            self._due[lane] = None

    def end_all(self) -> None:
        self._take_tokens()
        self._sorted += 1
        for lane in self.lanes.values():
            self.end(lane)

    def take_due(self) -> list[Lane]:
        """The lanes with something to decide. One that was interrupted comes before the cause."""
        due, self._due = self._due, {}
        return list(due)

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
        if self._tokens:
            self._tokens.room = 0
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
            entry = queue[0]
            if isinstance(entry, Run):
                if not self._flush_run(entry, eager):
                    return
                continue
            if self._stopped and not self._stopped.isdisjoint(entry.choices):
                pass
            elif not (waiting := entry.waiting()):
                outbox.append(entry.emit())
            else:
                choice = waiting.part.choice
                outbox.extend(entry.emit_partly(eager or choice in self.stopping))
                if choice not in self.stopping:
                    return
                self._stopped.add(choice)
                self.finished = len(self._stopped) >= self._choices
                outbox.append(Stop(choice, self.stopping[choice], self.finished))
            self._held -= entry.size
            queue.popleft()

    def _flush_run(self, run: Run, eager: bool) -> bool:
        """False if it has to wait. Otherwise it has left, or single entries stand in its place."""
        if not (eager or run.edited or run.lane.part.choice in self.stopping):
            self._held += run.start
            if tokens := run.take_cleared():
                self._outbox.append(tokens)
            self._held -= run.start
            if run.texts and not run.straddles:
                return False
        self._queue.popleft()
        self._queue.extendleft(reversed(run.entries()))
        self._held += len(run.texts)
        if run is self._run:
            self._run = None
        return True

    def forget(self) -> None:
        """Let go of the events, which the caller has been given by another way."""
        self._queue.clear()
        self._held, self._run = 0, None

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
