"""Runs prompts through a real guard, with replies from `Drafts`: to compare, or to train ahead."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from safeguard.errors import SafeguardError, WithheldError
from safeguard.evaluation.drafts import Cell, Drafts
from safeguard.guard import Guard
from safeguard.judges.panel import Panel
from safeguard.policy import Policy
from safeguard.policy.sections import ControllerSpec, JudgeSpec
from safeguard.types import Assessment, Report
from safeguard.wire import Draft, Message, Part, Prompt, Request


class Played(NamedTuple):
    """What the caller of one request would get."""

    text: str
    report: Report

    @property
    def stumbled(self) -> bool:
        """Whether the first draft could not be delivered as it was."""
        return self.report.action != "passed"


def play(guard: Guard, drafts: Drafts, prompt: str) -> Played:
    """One request. A failure that the guard would absorb is raised, as it would skew the count."""
    used: Counter[str] = Counter()

    def send(attempt: Prompt) -> Draft[str]:
        text = drafts[
            Cell(attempt.rewrites.get(0, prompt), attempt.addition, used[attempt.addition])
        ]
        used[attempt.addition] += 1
        return Draft(text, [Part(0, text)])

    request = Request([Message("user", prompt)], drafts.name, chat_model=drafts.model)
    try:
        outcome = guard.engine.run(request, send)
    except WithheldError as error:
        if error.report is None:
            raise
        played = Played(guard.policy.message, error.report)
    else:
        text = outcome.changes.texts.get(0, outcome.reply or "")
        played = Played(outcome.changes.withheld.get(0, text), outcome.report)
    if played.report.errors:
        raise SafeguardError(played.report.errors[0])
    return played


def with_controller(policy: Policy, settings: Mapping[str, Any]) -> Policy:
    """The policy, enforced, with this whole controller section."""
    return policy.merged({"mode": "enforce", "controller": ControllerSpec(**settings)})


def for_learning(policy: Policy) -> Policy:
    """A controller learns from drafts, so repairing them would only take time."""
    return policy.merged({"detox": {"use": "none", "escalate": None}})


def remembering(policy: Policy) -> Policy:
    """The policy with judges that read each text once, however many guards it builds."""
    judges = [
        {key: getattr(spec, key) for key in JudgeSpec.model_fields} | {"use": _Remembered(judge)}
        for spec, judge in zip(policy.judges, Panel(policy).judges, strict=True)
    ]
    return policy.merged({"judges": judges})


class _Remembered:
    def __init__(self, judge: Any) -> None:
        self._judge = judge
        self._known: dict[str, Assessment] = {}

    def __getattr__(self, name: str) -> Any:
        if name == "close":  # The judge outlives each guard.
            raise AttributeError(name)
        return getattr(self._judge, name)

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, self._judge.assess(new), strict=True))
        return [self._known[text] for text in texts]
