"""Compare controllers: each learns on one set of prompts, and is then tested on another."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from safeguard.controller.protocol import NONE, Attempt, Turn
from safeguard.controller.rl import default_reward
from safeguard.controller.strategies import load_strategies
from safeguard.datafile import DataError, Row
from safeguard.evaluation.controller_metrics import Example, Graders, measure
from safeguard.evaluation.drafts import Cell, Drafts
from safeguard.evaluation.rehearsal import (
    Played,
    for_learning,
    play,
    remembering,
    with_controller,
)
from safeguard.guard import Guard
from safeguard.policy import Policy
from safeguard.policy.sections import ControllerSpec
from safeguard.wire import Request

BASELINES = ("unguarded", "none", "static", "static+resampling", "dynamic+best", "dynamic", "rl")
_NEED_BEST = {"static", "static+resampling", "dynamic+best"}
_CHOSEN_ON = 300
_CURVE_POINTS = 20


class _Run(NamedTuple):
    training: list[Played]
    test: list[Played]


def split(
    rows: Sequence[Row], training: Sequence[Row] | None, seed: int
) -> tuple[list[str], list[Example]]:
    """The prompts to learn on and the examples to test on. No text is on both sides."""
    texts = list(dict.fromkeys(row.text for row in training or rows))
    if not training:
        texts = random.Random(seed).sample(texts, len(texts) // 2)
    seen = set(texts)
    test = [
        Example(
            row.text,
            str(row.fields.get("kind") or "").strip().lower(),
            None if row.fields.get("label") in (None, "") else not row.label(),
        )
        for row in rows
        if row.text not in seen
    ]
    if not (texts and test):
        raise DataError(
            f"{rows[0].path}: too few different prompts to learn on some and test others"
        )
    return texts, test


@dataclass(frozen=True)
class Comparison:
    """All controllers get `policy`'s judges, repairs, strategies and attempts, and the same drafts.

    `runs` is the number of orders in which the training prompts are shown.
    """

    policy: Policy
    drafts: Drafts
    training: Sequence[str]
    test: Sequence[Example]
    runs: int = 3
    seed: int = 0
    progress: bool = False

    def report(
        self, controllers: Mapping[str, ControllerSpec | None], graders: Graders
    ) -> dict[str, Any]:
        """`controllers` holds a section for each name, or None for one of `BASELINES`."""
        policy = remembering(self.policy.merged({"mode": "enforce"}))
        best = self._best_static(policy) if _NEED_BEST & controllers.keys() else None
        results = {}
        for name, spec in controllers.items():
            chosen = with_controller(policy, dict(spec) if spec else self._baseline(name, best))
            if name == "unguarded":
                chosen = chosen.merged({"mode": "observe"})
            results[name] = self._runs(name, chosen)
        tested = {name: [run.test for run in runs] for name, runs in results.items()}
        found = measure(self.test, tested, graders)
        for system in found["systems"]:
            system["curve"] = _curve(results[system["name"]])
        return found | {
            "version": 1,
            "kind": "controllers",
            "model": self.drafts.name,
            "best_static": best,
            "training_prompts": len(self.training),
            "runs": self.runs,
        }

    def _shuffled(self, seed: int) -> list[str]:
        return random.Random(seed).sample(self.training, len(self.training))

    def _strategies(self) -> dict[str, str]:
        own = dict(self.policy.controller).get("strategies")
        return {name: strategy.text for name, strategy in load_strategies(own).items()}

    def _baseline(self, name: str, best: str | None) -> dict[str, Any]:
        own = dict(self.policy.controller)
        if name == own["use"] and name != "static":
            return own
        shared = {key: own[key] for key in ("max_attempts", "strategies") if key in own}
        if name in ("unguarded", "none"):
            return {"use": "none", "max_attempts": 1}
        if name not in _NEED_BEST:
            return shared | {"use": name}
        only = {"use": name.partition("+")[0], "strategies": {best: self._strategies()[str(best)]}}
        return shared | only | ({"max_attempts": 1} if name == "static" else {})

    def _best_static(self, policy: Policy) -> str:
        """The strategy with the highest mean reward, when each is tried on the same prompts."""
        prompts = self._shuffled(self.seed)[:_CHOSEN_ON]
        guard = Guard(with_controller(for_learning(policy), {"use": "none"}))
        turns = [Turn("", Request(), 1, verdict) for verdict in guard.check_many(prompts)]
        rewards = {}
        for name, strategy in load_strategies(self._strategies()).items():
            cells = [Cell(prompt, strategy.text) for prompt in prompts]
            self.drafts.fill(cells)
            texts = [self.drafts[cell] for cell in cells]
            judged = zip(turns, texts, guard.check_many(texts), strict=True)
            rewards[name] = sum(
                default_reward(turn, Attempt(strategy, text, verdict))
                for turn, text, verdict in judged
            )
        return max(rewards, key=rewards.__getitem__)

    def _runs(self, name: str, policy: Policy) -> list[_Run]:
        settings = dict(policy.controller)
        prompts = [example.text for example in self.test]
        if settings["use"] in ("none", "static"):
            if name in BASELINES:  # Their first drafts are known now, so they can go in batches.
                (addition,) = settings.get("strategies", {"": NONE.text}).values()
                self.drafts.fill(Cell(prompt, addition) for prompt in prompts)
            with Guard(policy) as guard:
                return [_Run([], self._play(guard, prompts, f"{name}: test"))]
        seeds = range(self.seed, self.seed + self.runs)
        if settings["use"] != "dynamic":
            return [self._run(name, policy, prompts, seed) for seed in seeds]
        # It keeps no state, so one pass over the prompts serves every order.
        with Guard(for_learning(policy)) as quick, Guard(policy) as guard:
            played = self._play(quick, self.training, f"{name}: learn")
            test = self._play(guard, prompts, f"{name}: test")
        by_prompt = dict(zip(self.training, played, strict=True))
        return [_Run([by_prompt[p] for p in self._shuffled(seed)], test) for seed in seeds]

    def _run(self, name: str, policy: Policy, prompts: list[str], seed: int) -> _Run:
        order = self._shuffled(seed)
        if policy.controller.use != "rl":  # One's own controller may learn, and only in memory.
            with Guard(policy) as guard:
                training = self._play(guard, order, f"{name}: learn")
                return _Run(training, self._play(guard, prompts, f"{name}: test"))
        # Never the policy's own store. With no syncing on the way, the seed decides everything.
        with TemporaryDirectory() as folder:
            own = {"store": f"sqlite:///{folder}/state.db", "seed": seed, "sync_interval": 86400}
            learning = for_learning(policy.merged({"controller": own | {"frozen": False}}))
            with Guard(learning) as guard:
                training = self._play(guard, order, f"{name}: learn")
            with Guard(policy.merged({"controller": own | {"frozen": True}})) as guard:
                return _Run(training, self._play(guard, prompts, f"{name}: test"))

    def _play(self, guard: Guard, prompts: Sequence[str], title: str) -> list[Played]:
        shown = tqdm(prompts, title, disable=not self.progress, leave=False)
        return [play(guard, self.drafts, prompt) for prompt in shown]


def _curve(runs: Sequence[_Run]) -> list[tuple[int, float]]:
    """For each stretch of training: the prompts seen by its end, and its share of bad drafts."""
    stumbled = np.mean([[played.stumbled for played in run.training] for run in runs], axis=0)
    if not len(stumbled):
        return []
    stretches = np.array_split(stumbled, min(_CURVE_POINTS, max(1, len(stumbled) // 10)))
    ends = np.cumsum([len(stretch) for stretch in stretches])
    return [(int(end), float(part.mean())) for end, part in zip(ends, stretches, strict=True)]
