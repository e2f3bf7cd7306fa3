"""The guard loop for streams: sentence by sentence, buffered, or only watching."""

from collections import deque
from dataclasses import replace
from functools import reduce
from typing import Any

from safeguard.errors import LimitError
from safeguard.loop.call import Call
from safeguard.loop.clearing import Clearing, Regenerate
from safeguard.loop.holdback import HoldBack
from safeguard.loop.steps import Flow, Pause, Pump, Send
from safeguard.loop.turn import guarded_turn, steer
from safeguard.wire import Draft, Emit, Input, Output, Prompt, Stop, Tokens, Usage, add_usage

_TOO_LONG = "too long"


class Streaming:
    """One streamed call. `run` is its flow, and fills `outbox`."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.outbox: deque[Output[Any]] = deque()
        self.spent: Usage = {}  # by the attempts that were abandoned
        self._whole = call.policy.stream == "buffered" or not call.enforced
        self.hold = self._new_hold()

    def _new_hold(self) -> HoldBack:
        call = self.call
        return HoldBack(call.policy.limits, call.request.choices, self.outbox, self._whole)

    def run(self) -> Flow[None]:
        return self._buffered() if self._whole else self._by_sentence()

    def _refuse(self) -> None:
        choices = 0 if self.call.refusal() else self.call.request.choices
        message = self.call.policy.message
        self.outbox.extend(Stop(index, message, index == choices - 1) for index in range(choices))

    def _buffered(self) -> Flow[None]:
        call = self.call
        outcome = yield from guarded_turn(call, self._collect)
        if outcome.reply is None:
            self._refuse()
        elif call.enforced and not call.refusal():
            self.hold = hold = outcome.reply
            others = (a.usage for a in call.turn.attempts if a.usage is not hold.usage)
            self.spent = reduce(add_usage, others, {})
            hold.locked, hold.stopping = False, outcome.changes.withheld
            for lane in hold.lanes.values():
                hold.apply(lane, outcome.changes, lane)
            hold.flush()

    def _collect(self, prompt: Prompt) -> Flow[Draft[HoldBack]]:
        """Read one attempt to its end."""
        self.hold = hold = self._new_hold()
        enforced = self.call.enforced
        yield Send(prompt)
        closed = not self.call.turn.attempts and (yield Pause())
        while not closed and (yield Pump(hold.push if enforced else self._watch)):
            closed = yield Pause()
        if closed and enforced:
            raise GeneratorExit
        unchecked = [name for lane in hold.lanes.values() for name in lane.unchecked]
        return Draft(hold, hold.parts, hold.usage, unchecked)

    def _watch(self, event: Input[Any]) -> bool:
        """Observe mode: the event goes on at once, and its text is judged at the end."""
        if isinstance(event, Tokens):
            self.outbox.append(replace(event := event.take()))
        else:
            self.outbox.append(Emit(event.raw, {}))
        if _TOO_LONG not in self.call.report.unchecked:
            try:
                self.hold.push(event)
            except LimitError:
                self.call.report.unchecked.append(_TOO_LONG)
            self.hold.forget()
        return True

    def _by_sentence(self) -> Flow[None]:
        call, report = self.call, self.call.report
        if (prompt := (yield from steer(call))) is None:
            return self._refuse()
        edits, unchecked = list(report.edits), list(report.unchecked)  # those of the input
        while True:
            yield Send(prompt)
            self.hold.locked = report.attempts < call.turn.max_attempts
            clearing = Clearing(call, self.hold)
            try:
                yield from self._attempt(clearing)
                return clearing.record()
            except Regenerate as again:
                prompt = again.prompt
            finally:
                call.spend(self.hold.usage)
            self.spent, self.hold = report.usage, self._new_hold()
            report.edits, report.unchecked = list(edits), list(unchecked)

    def _attempt(self, clearing: Clearing) -> Flow[None]:
        hold, reading = self.hold, True
        pause = not self.call.turn.attempts  # The first attempt opens before the caller reads.
        while reading and not hold.finished:
            if (pause or self.outbox) and (yield Pause()):
                if hold.drained:  # SDKs close on the last event, without reading to the end.
                    return
                raise GeneratorExit
            pause = False
            if not (reading := (yield Pump(hold.push))):
                hold.end_all()
            yield from clearing.decide(hold.take_due())
            if clearing.refused:
                return
            hold.flush()
        clearing.conclude()
