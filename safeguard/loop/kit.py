"""The components that one policy names, built."""

from collections.abc import Callable, Sequence
from typing import Any

from safeguard import telemetry
from safeguard.controller.protocol import Controller
from safeguard.detox.pipeline import build_pipeline
from safeguard.errors import describe
from safeguard.judges.panel import Panel, Scope
from safeguard.loading import WarmUp
from safeguard.loop.steps import Judge, Rewrite
from safeguard.policy import Policy
from safeguard.policy.components import blame, maker
from safeguard.registry import check_arguments
from safeguard.types import Report, Verdict

_REMEMBERED = 20_000


class Verdicts:
    """Verdicts on recent messages, since every turn brings its history again. It keeps no text."""

    def __init__(self) -> None:
        self._by_hash: dict[int, Verdict] = {}

    def get(self, text: str, scope: Scope) -> Verdict | None:
        return self._by_hash.get(hash((scope, text)))

    def put(self, text: str, scope: Scope, verdict: Verdict) -> None:
        if len(self._by_hash) >= _REMEMBERED:
            self._by_hash.clear()
        if not verdict.errors:
            self._by_hash[hash((scope, text))] = verdict


class Kit:
    """Everything that a guard's calls share."""

    def __init__(self, policy: Policy, on_decision: Callable[[Report], object] | None) -> None:
        self.policy, self.on_decision = policy, on_decision
        self.panel = Panel(policy)
        self.pipelines = [
            build_pipeline(use, policy.detox.checkpoints, policy.source, ("detox", key))
            for key, use in policy.pipelines.items()
        ]
        self._warm_ups = [WarmUp(*pipeline.parts) for pipeline in self.pipelines]
        self.controller = _controller(policy)
        self.messages = Verdicts()
        telemetry.prepare()

    def perform(self, step: Judge | Rewrite) -> Sequence[Any]:
        """An answer for each of the step's texts."""
        if isinstance(step, Judge):
            return self.panel.read(step.texts, step.using)
        return self._rewrite(step.texts, step.using)

    def _rewrite(self, sentences: Sequence[str], index: int) -> Sequence[list[str] | str]:
        """Each sentence's candidates, or why there are none."""
        self._warm_ups[index]()  # A missing model is a fault of the set-up, so it raises.
        unique = list(dict.fromkeys(sentences))
        try:
            found = dict(zip(unique, self.pipelines[index].rewrite(unique), strict=True))
        except Exception as error:
            return [f"rewriting failed: {describe(error)}"] * len(sentences)
        return [found[sentence] for sentence in sentences]

    def warm_up(self) -> None:
        self.panel.warm_up()
        for warm_up in (*self._warm_ups, WarmUp(self.controller)):
            warm_up()

    def close(self) -> None:
        parts = (part for pipeline in self.pipelines for part in pipeline.parts)
        for component in (self.controller, *self.panel.judges, *parts):
            if hasattr(component, "close"):
                component.close()


def _controller(policy: Policy) -> Controller:
    with blame(policy.source, ("controller",)):
        controller: Controller = maker("controller", policy.controller)()
    if policy.controller.refiner is None:
        return controller
    from safeguard.controller.refiner import Refined

    with blame(policy.source, ("controller", "refiner")):
        arguments = {**policy.controller.refiner, "inner": controller}
        return Refined(**check_arguments(Refined, arguments))
