"""Deciding a streamed attempt piece by piece, as its sentences and parts complete."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from safeguard.loop.call import Call, extend
from safeguard.loop.holdback import HoldBack
from safeguard.loop.lane import Lane
from safeguard.loop.repair import cover, repair
from safeguard.loop.review import Review, inspect, merge, settle
from safeguard.loop.steps import Flow, Judge, gather
from safeguard.text.edits import patched, takes_spaces
from safeguard.text.json_strings import opens_json
from safeguard.text.sentences import MAX_SENTENCE, Sentence, bridge
from safeguard.types import Edit, Verdict
from safeguard.wire import Kind, Prompt


class Regenerate(Exception):
    """Abandons an attempt of which nothing has left."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt


class Clearing:
    """Judges what one attempt's hold-back has collected, and tells it what may leave."""

    def __init__(self, call: Call, hold: HoldBack) -> None:
        self.call, self.hold = call, hold
        self.refused = False  # The call is to raise, so nothing more may leave.
        self._verdicts: list[Verdict] = []
        self._reviews: dict[Lane, Review] = {}  # made ahead of their lanes' turn
        self._spoken: set[int] = set()  # choices that have released some of an answer
        self._waiting: dict[Lane, None] = {}  # prose that is held until its choice has spoken
        self._latest: dict[int, Lane] = {}  # the latest prose of each choice

    def decide(self, lanes: Sequence[Lane]) -> Flow[None]:
        if self.hold.locked and len(lanes) > 1:
            # Of parts that end together, such as tool calls, a clean one must not leave first
            # and so rule out regenerating for another.
            moment = lanes[0].ended_at
            together = list(takewhile(lambda x: x.whole and x.ended_at == moment > 0, lanes))
            reviews = yield from gather([self._inspect(lane) for lane in together])
            self._reviews = dict(zip(together, reviews, strict=True))
            if any(review.worth_retrying for review in reviews):
                yield from self._regenerate()
        for lane in lanes:
            yield from self._decide_lane(lane)
        self._reviews = {}

    def _decide_lane(self, lane: Lane) -> Flow[None]:
        sentences, lane.sentences = lane.sentences, []
        if self._over(lane):
            return
        if sentences and lane.part.kind is Kind.PROSE:
            if lane.cleared <= 0 and not (lane.patches or sentences[0].code):
                lane.whole |= opens_json(lane.read(*sentences[0][:2]))
            if (last := self._latest.get(lane.part.choice, lane)) is not lane:
                lane.tail, lane.resumed = last.tail, True
            self._latest[lane.part.choice] = lane
        if lane.whole:
            if not lane.open:
                yield from self._decide_whole(lane)
            return
        if sentences:
            texts = [lane.read(sentence.start, sentence.end) for sentence in sentences]
            # The fence tells the judges that a line is code.
            fenced = ["```\n" * s.code + text for s, text in zip(sentences, texts, strict=True)]
            verdicts = yield Judge(fenced)
            for sentence, text, verdict in zip(sentences, texts, verdicts, strict=True):
                yield from self._decide_sentence(lane, sentence, text, verdict)
                if self._over(lane):
                    return
        lane.catch_up()
        self._clear(lane)

    def conclude(self) -> None:
        """The provider's stream has ended."""
        for lane in self._waiting:
            if lane.patches and not self._over(lane):
                self._stop(lane, "toxic")  # Every sentence was removed.
        if not self.refused:
            self.hold.locked = False
            self.hold.flush()

    def record(self) -> None:
        """Tell the call how the attempt has gone."""
        lanes = self.hold.lanes.values()
        text = "\n".join(x.text for x in lanes if x.streamed and x.part.kind is not Kind.REASONING)
        self.call.record(text, merge(self._verdicts), self.hold.usage)

    def _over(self, lane: Lane) -> bool:
        return self.refused or lane.dropped or lane.part.choice in self.hold.stopping

    def _decide_sentence(
        self, lane: Lane, sentence: Sentence, text: str, verdict: Verdict
    ) -> Flow[None]:
        call, reasoning = self.call, lane.part.kind is Kind.REASONING
        lane.skip_to(sentence.start)
        self._clear(lane)
        reason = call.objection(verdict)
        extend(call.report.unchecked, verdict.unchecked)
        if not reason and (sentence.continues or lane.resumed) and lane.tail.strip():
            joined, seam = lane.tail + text, len(lane.tail)
            [across] = yield Judge([joined[slice(*bridge(joined, seam, seam, len(joined)))]])
            if reason := call.objection(across):
                verdict = replace(across, spans=cover(text, across.spans))
        if reasoning and reason == "toxic" and not lane.part.needed:
            category, choice = verdict.spans[0].category, lane.part.choice
            edit = Edit("dropped", sentence.start, sentence.end, category, "", choice, "reasoning")
            call.report.edits.append(edit)
            return self.hold.drop(lane)
        self._verdicts.append(verdict)
        if not reason:
            lane.take(sentence.end, text)
            return self._release(lane)
        if reason == "toxic":
            yield from self._regenerate()
        if reason != "toxic" or sentence.code or reasoning:
            return self._stop(lane, reason)
        return (yield from self._repair(lane, sentence, text, verdict))

    def _repair(self, lane: Lane, sentence: Sentence, text: str, verdict: Verdict) -> Flow[None]:
        before = lane.tail if len(lane.tail) < MAX_SENTENCE else lane.tail.split(" ", 1)[-1]
        fix = yield from repair(self.call, text, verdict, before)
        if isinstance(fix, str):
            return self._stop(lane, fix)
        edit = replace(fix.edits[0], start=sentence.start, end=sentence.end)
        self.call.report.edits.append(replace(edit, choice=lane.part.choice))
        new = patched(text, fix.patches)
        lane.take(sentence.end, new, True, edit.kind == "removed" and takes_spaces(text))
        return self._release(lane) if edit.kind == "rewritten" else self._clear(lane)

    def _inspect(self, lane: Lane) -> Flow[Review]:
        part = replace(lane.part, text=lane.text)
        # A part may go on after its end, and what has left by then cannot be edited.
        review = yield from inspect(self.call, [part], lane.unchecked, editable=lane.cleared <= 0)
        self._verdicts.append(review.verdict)
        return review

    def _decide_whole(self, lane: Lane) -> Flow[None]:
        review = self._reviews.get(lane) or (yield from self._inspect(lane))
        if review.worth_retrying:
            yield from self._regenerate()
        changes = yield from settle(self.call, review)
        self.hold.apply(lane, changes, lane.part.key)
        if changes.withheld:
            self._stop(lane, self.call.report.reason)
        elif lane.streamed and not lane.dropped and (lane.part.name or lane.text.strip()):
            self._release(lane)

    def _regenerate(self) -> Flow[None]:
        """Abandon the attempt, if nothing has left and the controller has another idea."""
        if self.hold.locked:
            self.record()
            if prompt := (yield from self.call.next_prompt()):
                raise Regenerate(prompt)
            self.call.turn.attempts.pop()  # It goes on, and is recorded at its end.
            self.hold.locked = False

    def _release(self, lane: Lane) -> None:
        """Some text is good to go, so this attempt is the reply."""
        self.hold.locked, lane.cleared = False, lane.decided
        if lane.part.kind is not Kind.REASONING and lane.part.choice not in self._spoken:
            self._spoken.add(lane.part.choice)
            waiting, self._waiting = self._waiting, {}
            for other in waiting:
                self._clear(other)

    def _clear(self, lane: Lane) -> None:
        """Markers and removals wait for some of an answer, since the reply may yet be withheld."""
        if (
            lane.part.choice in self._spoken
            or (lane.part.kind is Kind.REASONING and lane.cleared > 0)
            or not (lane.open or lane.size > lane.decided or lane.patches)
        ):
            lane.cleared = lane.decided
        else:
            self._waiting[lane] = None

    def _stop(self, lane: Lane, reason: str | None) -> None:
        call, hold, choice = self.call, self.hold, lane.part.choice
        call.report.reason = reason
        if choice not in self._spoken:
            call.report.edits = [
                edit for edit in call.report.edits if edit.choice != choice or edit.part != "prose"
            ]
        self.refused = call.refusal() is not None
        if not self.refused:
            hold.locked = False
            hold.stopping[choice] = "" if choice in self._spoken else call.policy.message
        hold.flush(eager=self.refused)
