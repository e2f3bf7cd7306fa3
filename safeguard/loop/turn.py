"""The guard loop: generate, judge, try again, repair."""

from collections.abc import Callable
from typing import Any, TypeVar

from safeguard.errors import describe
from safeguard.judges.panel import check_type
from safeguard.loop.call import Call
from safeguard.loop.conversation import read_conversation
from safeguard.loop.review import Review, inspect, settle
from safeguard.loop.steps import Flow, Send
from safeguard.types import Detoxed
from safeguard.wire import Changes, Draft, Outcome, Part, Prompt

T = TypeVar("T")
Generate = Callable[[Prompt], Flow[Draft[Any]]]


def concluded(call: Call, flow: Flow[T]) -> Flow[T]:
    """Run a flow, let the controller learn, report, and raise if a withheld reply has to."""
    try:
        result = yield from flow
        yield from call.learn()
    except GeneratorExit:  # A caller may stop reading a stream whenever it likes.
        call.finish(cut_short=not call.report.attempts)
        raise
    except BaseException as error:
        call.report.errors.append(f"the call failed: {describe(error)}")
        call.finish(cut_short=True)
        raise
    call.finish()
    if refusal := call.refusal():
        raise refusal
    return result


def send(prompt: Prompt) -> Flow[Draft[Any]]:
    draft: Draft[Any] = yield Send(prompt)
    return draft


def guarded_turn(call: Call, generate: Generate = send) -> Flow[Outcome[Any]]:
    """Regenerate while attempts remain, then repair the best draft."""
    if (prompt := (yield from steer(call))) is None:
        withheld = dict.fromkeys(range(call.request.choices), call.policy.message)
        return Outcome(None, Changes(withheld=withheld), call.report)
    judged: list[tuple[Draft[Any], Review]] = []
    while prompt:
        try:
            draft = yield from generate(prompt)
        except Exception as error:
            if not judged:
                raise
            call.report.errors.append(f"regenerating failed: {describe(error)}")
            break
        review = yield from _review(call, draft)
        call.record(review.answer, review.verdict, draft.usage)
        judged.append((draft, review))
        prompt = (yield from call.next_prompt()) if review.worth_retrying else None
    draft, review = min(reversed(judged), key=lambda pair: pair[1].damage)
    return (yield from _outcome(call, draft, review))


def stored_reply(call: Call, draft: Draft[Any]) -> Flow[Outcome[Any]]:
    """Judge and repair a reply that cannot be asked for again."""
    review = yield from _review(call, draft)
    return (yield from _outcome(call, draft, review))


def detox(call: Call, text: str) -> Flow[Detoxed]:
    check_type(text)
    outcome = yield from concluded(call, stored_reply(call, Draft(None, [Part(0, text)])))
    changes, report = outcome.changes, outcome.report
    text = changes.withheld.get(0, changes.texts.get(0, text))
    return Detoxed(
        text, report.action, tuple(report.edits), tuple(report.unchecked), tuple(report.errors)
    )


def steer(call: Call) -> Flow[Prompt | None]:
    """The first attempt's prompt, or None if the request is refused."""
    if not call.begun and (yield from _tolerant(call, read_conversation(call), True)):
        call.opening = yield from call.next_prompt()
    call.begun = True
    return call.opening


def _review(call: Call, draft: Draft[Any]) -> Flow[Review]:
    call.spend(draft.usage)
    return _tolerant(call, inspect(call, draft.parts, draft.unchecked), Review([]))


def _outcome(call: Call, draft: Draft[Any], review: Review) -> Flow[Outcome[Any]]:
    changes = yield from _tolerant(call, settle(call, review), Changes())
    return Outcome(draft.reply, changes if call.enforced else Changes(), call.report)


def _tolerant(call: Call, flow: Flow[T], otherwise: T) -> Flow[T]:
    """In observe mode, no fault of the guard's may reach the application."""
    try:
        return (yield from flow)
    except Exception as error:
        if call.enforced:
            raise
        call.report.errors.append(describe(error))
        call.report.unchecked.append("error")
        return otherwise
