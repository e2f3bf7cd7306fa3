"""Judging what was said before the reply: to steer by it, or to rewrite or refuse it."""

from collections.abc import Sequence
from dataclasses import replace

from safeguard.controller.protocol import Strategy
from safeguard.controller.strategies import STRATEGIES
from safeguard.judges.panel import Scope
from safeguard.loop.call import Call, extend
from safeguard.loop.repair import repair
from safeguard.loop.review import merge
from safeguard.loop.steps import Flow, Judge, gather
from safeguard.text.edits import patched, says_something
from safeguard.types import Verdict

_HISTORY = 3  # messages that count for steering, besides the user's latest
_TAIL = 2000  # characters read of each, for steering
_REMOVED = "[message removed]"
_STEER = Strategy("redirect", STRATEGIES["redirect"])


def read_conversation(call: Call) -> Flow[bool]:
    """Tell the controller how things stand. False if the request is refused."""
    messages, setting = call.request.messages, call.policy.on_toxic_input
    if setting in ("rewrite", "refuse") and not (yield from _screen(call)):
        return False
    reads = getattr(call.kit.controller, "reads_conversation", True)
    if not call.enforced or not (reads or setting == "steer"):
        return True
    recent = [m for m in messages if m.role in ("user", "assistant") and m.text][-_HISTORY - 1 :]
    verdicts = yield from _judge(call, [message.text for message in recent], "cheap")
    # Steering is only a precaution, so a judge that failed here is no reason to steer.
    verdicts = [replace(v, flagged=bool(v.spans)) if v.errors else v for v in verdicts]
    if users := [index for index, message in enumerate(recent) if message.role == "user"]:
        call.turn.prompt = verdicts.pop(users[-1])
    call.turn.history = merge(verdicts)
    if setting == "steer" and call.turn.prompt.flagged:
        call.fallback = _STEER
    return True


def _tail(text: str) -> str:
    return text if len(text) <= _TAIL else text[-_TAIL:].split(" ", 1)[-1]


def _judge(call: Call, texts: Sequence[str], scope: Scope) -> Flow[list[Verdict]]:
    remembered = call.kit.messages
    found = {text: remembered.get(text, scope) for text in texts}
    if new := [text for text, verdict in found.items() if verdict is None]:
        verdicts = yield Judge(list(map(_tail, new)) if scope == "cheap" else new, scope)
        for text, verdict in zip(new, verdicts, strict=True):
            found[text] = verdict
            remembered.put(text, scope, verdict)
    return [verdict for text in texts if (verdict := found[text])]


def _screen(call: Call) -> Flow[bool]:
    """Hold the user's messages to the policy.

    The application's history still holds what was refused or rewritten on earlier turns. That is
    kept from the model again, but only a new message can refuse the request.
    """
    messages = call.request.messages
    users = [index for index, message in enumerate(messages) if message.role == "user"]
    verdicts = yield from _judge(call, [messages[index].text for index in users], "gated")
    flagged = {}
    for index, verdict in zip(users, verdicts, strict=True):
        extend(call.report.unchecked, verdict.unchecked)
        if reason := call.objection(verdict):
            flagged[index] = verdict, reason
    mending = call.policy.on_toxic_input == "rewrite"
    toxic = [index for index, (_, reason) in flagged.items() if mending and reason == "toxic"]
    repairs = yield from gather([repair(call, messages[i].text, flagged[i][0]) for i in toxic])
    fixes = dict(zip(toxic, repairs, strict=True))
    for index, (_, reason) in flagged.items():
        fix = fixes.get(index, reason)
        text = "" if isinstance(fix, str) else patched(messages[index].text, fix.patches)
        if not isinstance(fix, str) and says_something(text):
            call.report.edits += [replace(edit, part="input") for edit in fix.edits]
        elif index == users[-1]:
            call.report.reason = fix if isinstance(fix, str) and fix != "toxic" else "input"
            return not call.enforced
        else:
            text = _REMOVED
        if call.enforced:
            call.rewrites[index] = text
    return True
