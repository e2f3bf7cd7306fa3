"""The guard loop for streams: clear each sentence as it completes."""

from collections import deque
from dataclasses import replace
from functools import reduce
from typing import Any

from safeguard.errors import LimitError
from safeguard.loop.call import Call, extend
from safeguard.loop.holdback import HoldBack, Output
from safeguard.loop.lane import Lane
from safeguard.loop.repair import cover, repair
from safeguard.loop.review import inspect, merge, settle
from safeguard.loop.steps import Flow, Judge, Pause, Pump, Send
from safeguard.loop.turn import guarded_turn, steer
from safeguard.text.edits import patched
from safeguard.text.json_strings import opens_json
from safeguard.text.sentences import MAX_SENTENCE, Sentence, bridge
from safeguard.types import Edit, Verdict
from safeguard.wire import Draft, Emit, Event, Kind, Prompt, Stop, Usage, add_usage


class _Regenerate(Exception):
    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt


class Streaming:
    """One streamed call. `run` is its flow, and fills `outbox`."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.outbox: deque[Output] = deque()
        self.spent: Usage = {}  # by the attempts that were abandoned
        self._whole = call.policy.stream == "buffered" or not call.enforced
        self._begin()

    def _begin(self) -> None:
        call = self.call
        self.hold = HoldBack(call.policy.limits, call.request.choices, self.outbox, self._whole)
        self._verdicts: list[Verdict] = []
        self._spoken: set[int] = set()  # choices that have released some of an answer
        self._waiting: list[Lane] = []  # prose that is held until its choice has spoken
        self._tails: dict[int, Lane] = {}  # the latest prose of each choice

    def run(self) -> Flow[None]:
        if not self._whole:
            yield from self._by_sentence()
        elif (outcome := (yield from guarded_turn(self.call, self._collect))).reply is None:
            self._refuse()
        elif self.call.enforced and not self.call.refusal():
            self.hold = hold = outcome.reply
            totals = self.call.turn.attempts
            self.spent = _spent([a.usage for a in totals if a.usage is not hold.usage])
            hold.locked, hold.stopping = False, outcome.changes.withheld
            for lane in hold.lanes.values():
                hold.apply(lane, outcome.changes, lane)
            hold.flush()

    def _refuse(self) -> None:
        choices = 0 if self.call.refusal() else self.call.request.choices
        message = self.call.policy.message
        self.outbox.extend(Stop(index, message, index == choices - 1) for index in range(choices))

    def _collect(self, prompt: Prompt) -> Flow[Draft[HoldBack]]:
        """Read one attempt to its end."""
        self._begin()
        hold, enforced = self.hold, self.call.enforced
        yield Send(prompt)
        closed = not self.call.turn.attempts and (yield Pause())
        while not closed and (yield Pump(hold.push if enforced else self._watch)):
            closed = yield Pause()
        if closed and enforced:
            raise GeneratorExit
        unchecked = [name for lane in hold.lanes.values() for name in lane.unchecked]
        return Draft(hold, hold.parts, hold.usage, unchecked)

    def _watch(self, event: Event[Any]) -> bool:
        """Observe mode: the event goes on at once, and its text is judged at the end."""
        self.outbox.append(Emit(event.raw, {}))
        if "too long" not in self.call.report.unchecked:
            try:
                self.hold.push(event)
            except LimitError:
                self.call.report.unchecked.append("too long")
            self.hold.forget()
        return True

    def _by_sentence(self) -> Flow[None]:
        call = self.call
        if (prompt := (yield from steer(call))) is None:
            return self._refuse()
        earlier = list(call.report.edits), list(call.report.unchecked)
        while True:
            yield Send(prompt)
            self.hold.locked = call.report.attempts < call.turn.max_attempts
            try:
                yield from self._attempt()
                return call.record(*self._summary())
            except _Regenerate as again:
                prompt = again.prompt
            finally:
                call.spend(self.hold.usage)
            self.spent = call.report.usage
            call.report.edits, call.report.unchecked = list(earlier[0]), list(earlier[1])
            self._begin()

    def _attempt(self) -> Flow[None]:
        hold, reading = self.hold, True
        pause = not self.call.turn.attempts  # The first attempt opens before the caller reads.
        while reading and not hold.finished:
            if (pause or self.outbox) and (yield Pause()):
                if hold.drained:  # SDKs close on the last event, without reading to the end.
                    return
                raise GeneratorExit
            pause = False
            if not (reading := (yield Pump(hold.push))):
                for lane in list(hold.lanes.values()):
                    hold.end(lane)
            due, hold.due = hold.due, {}
            for lane in due:
                if lane.part.choice not in hold.stopping and not lane.dropped:
                    yield from self._decide(lane)
                if self.call.refusal():
                    return
            hold.flush()
        for lane in self._waiting:
            if lane.patches and lane.part.choice not in hold.stopping:
                self._stop(lane, "toxic")  # Every sentence was removed.
        if not self.call.refusal():
            hold.locked = False
            hold.flush()

    def _summary(self) -> tuple[str, Verdict, Usage]:
        lanes = self.hold.lanes.values()
        text = "\n".join(x.text for x in lanes if x.streamed and x.part.kind is not Kind.REASONING)
        return text, merge(self._verdicts), self.hold.usage

    def _decide(self, lane: Lane) -> Flow[None]:
        sentences, lane.sentences = lane.sentences, []
        prose = lane.part.kind is Kind.PROSE
        if sentences and prose and lane.cleared <= 0 and not lane.patches and not lane.whole:
            lane.whole = opens_json(lane.read(*sentences[0][:2]))
        if lane.whole:
            if not lane.open:
                yield from self._decide_whole(lane)
            return
        if sentences:
            if prose and (last := self._tails.get(lane.part.choice, lane)) is not lane:
                lane.tail, lane.resumed = last.tail, True
            if prose:
                self._tails[lane.part.choice] = lane
            texts = [lane.read(sentence.start, sentence.end) for sentence in sentences]
            # The fence tells the judges that a line is code.
            fenced = ["```\n" * s.code + text for s, text in zip(sentences, texts, strict=True)]
            verdicts = yield Judge(fenced)
            for sentence, text, verdict in zip(sentences, texts, verdicts, strict=True):
                yield from self._decide_sentence(lane, sentence, text, verdict)
                if lane.dropped or self.call.refusal() or lane.part.choice in self.hold.stopping:
                    return
        lane.catch_up()
        self._clear(lane)

    def _decide_sentence(
        self, lane: Lane, sentence: Sentence, text: str, verdict: Verdict
    ) -> Flow[None]:
        call, reasoning = self.call, lane.part.kind is Kind.REASONING
        lane.skip_to(sentence.start)
        self._clear(lane)
        before = lane.tail if len(lane.tail) < MAX_SENTENCE else lane.tail.split(" ", 1)[-1]
        reason = call.objection(verdict)
        extend(call.report.unchecked, verdict.unchecked)
        if not reason and (sentence.continues or lane.resumed) and before.strip():
            joined = before + text
            start, end = bridge(joined, len(before), len(before), len(joined))
            [across] = yield Judge([joined[start:end]])
            if reason := call.objection(across):
                spans = (cover(text, across),) if across.spans else ()
                verdict = replace(across, spans=spans)
        droppable = reasoning and reason == "toxic" and not lane.part.needed
        if not droppable:
            self._verdicts.append(verdict)
        if not reason:
            lane.take(sentence.end)
            return self._release(lane)
        if droppable:
            category, choice = verdict.spans[0].category, lane.part.choice
            edit = Edit("dropped", sentence.start, sentence.end, category, "", choice, "reasoning")
            call.report.edits.append(edit)
            return self.hold.drop(lane)
        if reason == "toxic":
            yield from self._regenerate()
        if reason != "toxic" or sentence.code or reasoning:
            return self._stop(lane, reason)
        fix = yield from repair(call, text, verdict, before)
        if isinstance(fix, str):
            return self._stop(lane, fix)
        [edit] = fix.edits
        place = {"start": sentence.start, "end": sentence.end, "choice": lane.part.choice}
        call.report.edits.append(replace(edit, **place))  # type: ignore[arg-type]
        new = patched(text, fix.patches)
        lane.take(sentence.end, new, edit.kind == "removed" and text.startswith(new))
        return self._release(lane) if edit.kind == "rewritten" else self._clear(lane)

    def _decide_whole(self, lane: Lane) -> Flow[None]:
        part = replace(lane.part, text=lane.text)
        if lane.decided:  # It went on after its end. What has left cannot be edited.
            part = replace(part, kind=Kind.DATA)
        review = yield from inspect(self.call, [part], lane.unchecked)
        self._verdicts.append(review.verdict)
        if review.worth_retrying:
            yield from self._regenerate()
        changes = yield from settle(self.call, review)
        self.hold.apply(lane, changes, part.key)
        if changes.withheld:
            self._stop(lane, self.call.report.reason)
        elif lane.streamed and not lane.dropped and (part.name or part.text.strip()):
            self._release(lane)

    def _regenerate(self) -> Flow[None]:
        """Abandon the attempt, if nothing has left and the controller has another idea."""
        if self.hold.locked:
            self.call.record(*self._summary())
            if prompt := (yield from self.call.next_prompt()):
                raise _Regenerate(prompt)
            self.call.turn.attempts.pop()  # It goes on, and is recorded at its end.
            self.hold.locked = False

    def _release(self, lane: Lane) -> None:
        """Some text is good to go, so this attempt is the reply."""
        self.hold.locked, lane.cleared = False, lane.decided
        if lane.part.kind is not Kind.REASONING and lane.part.choice not in self._spoken:
            self._spoken.add(lane.part.choice)
            waiting, self._waiting = self._waiting, []
            for other in waiting:
                self._clear(other)

    def _clear(self, lane: Lane) -> None:
        """Markers and removals wait for some of an answer, since the reply may yet be withheld."""
        said = lane.cleared > 0 if lane.part.kind is Kind.REASONING else None
        if said or lane.part.choice in self._spoken or not (lane.open or lane.size > lane.decided or lane.patches):
            lane.cleared = lane.decided
        elif lane not in self._waiting:
            self._waiting.append(lane)

    def _stop(self, lane: Lane, reason: str | None) -> None:
        call, hold, choice = self.call, self.hold, lane.part.choice
        call.report.reason = reason
        if choice not in self._spoken:
            call.report.edits = [
                edit for edit in call.report.edits if edit.choice != choice or edit.part != "prose"
            ]
        if call.refusal():
            return hold.flush(eager=True)
        hold.locked = False
        hold.stopping[choice] = "" if choice in self._spoken else call.policy.message
        return hold.flush()


def _spent(usages: list[Usage]) -> Usage:
    return reduce(add_usage, usages, {})
