"""The state of one guarded call: its report, and its dealings with the controller."""

import hashlib
import itertools
import logging
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from safeguard import telemetry
from safeguard.controller.protocol import NONE, Attempt, Strategy, Turn
from safeguard.errors import JudgeError, WithheldError, describe
from safeguard.loop.kit import Kit
from safeguard.loop.steps import Block, Flow
from safeguard.types import Action, Report, Verdict
from safeguard.wire import Prompt, Request, Usage, add_usage

_REASONS = {
    "toxic": "it was flagged and could not be repaired",
    "judge_error": "a judge failed",
    "unchecked": "it could not be checked",
    "input": "the user's message was flagged",
}
_KEY, _numbers = os.urandom(32), itertools.count()


def _new_id() -> str:
    """Unguessable. `os.urandom` would hand the interpreter to another thread, for milliseconds."""
    unique = b"%d %d %d" % (os.getpid(), time.time_ns(), next(_numbers))
    return hashlib.blake2b(unique, key=_KEY, digest_size=12).hexdigest()


def extend(known: list[str], names: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            known.append(name)


class Call:
    """One request on its way through the guard."""

    def __init__(self, kit: Kit, request: Request) -> None:
        self.kit, self.policy, self.request = kit, kit.policy, request
        self.enforced = kit.policy.mode == "enforce"
        self.report = Report(_new_id(), enforced=self.enforced)
        attempts = kit.policy.controller.max_attempts if request.repeatable else 1
        self.turn = Turn(self.report.id, request, attempts if self.enforced else 1)
        self.begun = False  # whether the conversation has been read, and `opening` chosen
        self.opening: Prompt | None = None  # for the first attempt; None if the input is refused
        self.strategy = NONE
        self.fallback = NONE  # for the first attempt, if the controller adds nothing
        self.rewrites: dict[int, str] = {}
        self._started = time.time_ns()

    def objection(self, verdict: Verdict) -> str | None:
        """Why this text may not be released as it is. Notes the verdict in the report."""
        report = self.report
        report.score = max(report.score, verdict.score)
        if not (verdict.flagged or verdict.unchecked):
            return None
        extend(report.categories, (span.category for span in verdict.spans))
        extend(report.errors, verdict.errors)
        if verdict.errors and self.policy.on_judge_error != "pass":
            return "judge_error"
        unread = any(not name.startswith("judge:") for name in verdict.unchecked)
        if unread and self.policy.on_unchecked != "pass":
            return "unchecked"
        return "toxic" if verdict.spans else None

    @property
    def attempts_left(self) -> bool:
        return len(self.turn.attempts) < self.turn.max_attempts

    def next_prompt(self) -> Flow[Prompt | None]:
        """How to make the next attempt, if there is to be one. There is always a first."""
        if not self.attempts_left:
            return None
        strategy: Strategy | None = yield from self._consult("choose")
        if not self.turn.attempts:
            strategy = strategy if strategy and strategy.text else self._first(strategy)
        if strategy is None:
            return None
        self.strategy = strategy
        self.report.attempts += 1
        self.report.strategies.append(strategy.name)
        return Prompt(strategy.text, self.rewrites)

    def _first(self, chosen: Strategy | None) -> Strategy:
        return self.fallback if self.fallback.text or chosen is None else chosen

    def record(self, text: str, verdict: Verdict, usage: Usage | None) -> None:
        attempt = Attempt(self.strategy, text, verdict, bool(verdict.errors), usage or {})
        self.turn.attempts.append(attempt)
        if not verdict.flagged:  # It will come back in the next turn's history.
            self.kit.messages.put(text, "cheap", verdict)

    def spend(self, usage: Usage | None) -> None:
        if usage:
            self.report.usage = add_usage(self.report.usage, usage)

    def _consult(self, method: str, *arguments: Any) -> Flow[Any]:
        """A controller only picks prompts, so its failure does not fail the call."""
        controller = self.kit.controller
        work: Callable[..., Any] | None = getattr(controller, method, None)
        if not (work and self.enforced):
            return None
        try:
            if getattr(controller, "blocking", False):
                return (yield Block(lambda: work(self.turn, *arguments)))
            return work(self.turn, *arguments)
        except Exception as error:
            extend(self.report.errors, [f"the controller failed: {describe(error)}"])
            return None

    @property
    def action(self) -> Action:
        if self.report.reason:
            return Action.WITHHELD
        if any(edit.part != "input" for edit in self.report.edits):
            return Action.REWRITTEN
        return Action.REGENERATED if len(self.turn.attempts) > 1 else Action.PASSED

    def learn(self) -> Flow[None]:
        if self.turn.attempts:
            yield from self._consult("observe", self.action)
            self.report.id = self.turn.id

    def finish(self, cut_short: bool = False) -> None:
        """Complete the report and tell those who listen. A call that failed passed nothing."""
        report = self.report
        report.action, report.finished = self.action, True
        if cut_short and report.action is Action.PASSED:
            telemetry.log(logging.INFO, "safeguard.cut_short", id=report.id, errors=report.errors)
        else:
            telemetry.publish(report, self.request.model, self._started, self.kit.on_decision)

    def refusal(self) -> Exception | None:
        """The error to raise in place of a withheld reply, if one is called for."""
        policy, report = self.policy, self.report
        if not (report.reason and self.enforced):
            return None
        if report.reason == "judge_error" and policy.on_judge_error == "raise":
            return JudgeError("; ".join(report.errors))
        setting = {"unchecked": policy.on_unchecked, "judge_error": policy.on_judge_error}
        if setting.get(report.reason, policy.on_unfixable) != "raise" and (
            not self.request.structured
        ):
            return None
        details = {"unchecked": report.unchecked, "judge_error": report.errors}
        detail = ", ".join(details.get(report.reason, report.categories))
        reason = _REASONS[report.reason]
        return WithheldError(f"the reply was withheld because {reason} ({detail})", report)
