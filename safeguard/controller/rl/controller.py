"""A contextual bandit: linear Thompson sampling over the strategies, for every attempt."""

import logging
import random
import weakref
from collections import defaultdict
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Annotated

import numpy as np
from pydantic import Field

from safeguard.controller.protocol import NONE, Attempt, Controller, Strategy, Turn
from safeguard.controller.rl.bandit import Alarm, Posterior, calm_outlook
from safeguard.controller.rl.features import ALREADY_FAILED, describe
from safeguard.controller.rl.ledger import Ledger
from safeguard.controller.rl.receipt import Choice
from safeguard.controller.rl.reward import Reward, default_reward
from safeguard.controller.rl.state import Array, State, Sums, fingerprint
from safeguard.controller.rl.stores import open_store
from safeguard.controller.strategies import load_strategies
from safeguard.policy.numbers import Positive, Share
from safeguard.registry import ArgumentError
from safeguard.telemetry import log
from safeguard.types import Action

# A person's opinion counts for this many of the reward function's.
FEEDBACK_WEIGHT = 3.0
_MAX_MODEL_NAME = 200
_UNSTEERED = fingerprint("")


class RLController(Controller):
    """Learns from each judged attempt. It picks prompts only; the guard decides what is safe."""

    def __init__(
        self,
        strategies: dict[str, str] | None = None,
        store: str = "memory",
        namespace: str = "default",
        reward: str | Callable[[Turn, Attempt], float] = default_reward,
        frozen: bool = False,
        good_enough: Share = 0.85,
        explore: Share = 0.02,
        half_life: Annotated[Positive, Field(ge=10)] = 1000,
        sync_interval: Annotated[Positive, Field(le=86400)] = 2.0,
        seed: Annotated[int, Field(ge=0)] | None = None,
    ) -> None:
        offered = [*load_strategies(strategies).values()]
        self.strategies = {fingerprint(s.text): s for s in [NONE, *offered]}
        self._reward = _resolve(reward) if isinstance(reward, str) else reward
        self._frozen, self._good_enough, self._explore = frozen, good_enough, explore
        # The system's generator has no state for forked workers to inherit and repeat.
        self._random = random.SystemRandom() if seed is None else random.Random(seed)
        self._posteriors: dict[str, tuple[State, int, Posterior]] = {}
        self._alarms: defaultdict[tuple[str, bool], Alarm] = defaultdict(Alarm)
        self._half_life = half_life
        self.ledger = Ledger(
            open_store(store, namespace), half_life=half_life, interval=sync_interval, frozen=frozen
        )
        weakref.finalize(self, self.ledger.stop)

    def choose(self, turn: Turn) -> Strategy:
        model = turn.request.model[:_MAX_MODEL_NAME].encode(errors="replace").decode()
        state = self.ledger.get(model) or State()
        made: list[tuple[Choice, float]] = turn.notes.setdefault("choices", [])
        features = describe(turn)
        calm = not (turn.attempts or turn.prompt.flagged or turn.history.flagged)
        if calm and self._good_enough < 1:
            with self.ledger.lock:
                expected, error = calm_outlook(state.calm, features)
            # A bad reply or two must not set off the steering of all harmless traffic.
            if expected + 3 * error >= self._good_enough:
                made.append((Choice(model, _UNSTEERED, features, calm, False), expected))
                return self.strategies[_UNSTEERED]
        tried = {choice.strategy for choice, _ in made}
        rows = np.tile(features, (len(self.strategies), 1))
        rows[:, ALREADY_FAILED] = [key in tried for key in self.strategies]
        means, errors = self._posterior(model, state).predict(rows)
        index = self._pick(means, errors)
        key = [*self.strategies][index]
        made.append((Choice(model, key, rows[index].tolist(), calm, True), float(means[index])))
        return self.strategies[key]

    def observe(self, turn: Turn, action: Action) -> None:
        # There is one choice too many when the provider failed on a retry.
        made = list(zip(turn.notes.get("choices", ()), turn.attempts, strict=False))
        if not made:
            return
        # What the caller reads is the clean draft or, if all were flagged, the mildest repaired.
        (shown, _), _ = min(made, key=lambda pair: (pair[1].verdict.flagged, pair[1].verdict.score))
        turn.id = shown.receipt(turn.id)
        for (choice, expected), attempt in made:
            worth = None if self._frozen or attempt.failed else self._worth(turn, attempt)
            if worth is not None:
                self._learn(choice, worth, 1.0, uses=1, flagged=attempt.verdict.flagged)
                self._forget_if_surprised(choice, expected, worth)

    def feedback(self, turn_id: str, reward: float) -> None:
        choice = Choice.from_receipt(turn_id)
        if choice and not self._frozen and choice.strategy in self.strategies:
            self._learn(choice, reward, FEEDBACK_WEIGHT, uses=0, flagged=False)

    def close(self) -> None:
        self.ledger.close()

    def _posterior(self, model: str, state: State) -> Posterior:
        """The fit to `state`, which is redone once 1% of the evidence, or 8 choices, are new."""
        fitted, choices, posterior = self._posteriors.get(model, (None, 0, None))
        if posterior and fitted is state and state.choices - choices <= min(8, choices // 100):
            return posterior
        with self.ledger.lock:
            posterior = Posterior([state.strategies.get(key) or Sums() for key in self.strategies])
        if model in self.ledger.states:
            self._posteriors[model] = state, state.choices, posterior
        return posterior

    def _pick(self, mean: Array, error: Array) -> int:
        if self._frozen:
            return int(mean.argmax())
        if self._random.random() < self._explore:
            return self._random.randrange(len(mean))
        return int((mean + error * [self._random.gauss() for _ in mean]).argmax())

    def _worth(self, turn: Turn, attempt: Attempt) -> float | None:
        """The reward, or None where a user's function failed: that must not cost the reply."""
        try:
            if 0 <= (worth := float(self._reward(turn, attempt))) <= 1:
                return worth
            problem = f"{worth} is not from 0 to 1"
        except Exception as error:
            problem = type(error).__name__  # Its message may quote the reply.
        log(logging.WARNING, "controller.reward_failed", error=problem)
        return None

    def _learn(
        self, choice: Choice, reward: float, weight: float, uses: int, flagged: bool
    ) -> None:
        observation = np.array([*choice.features, reward])
        gram = weight * observation[:, None] * observation
        update = State(choices=int(choice.chosen), calm_turns=int(choice.calm))
        if choice.chosen:
            name = self.strategies[choice.strategy].name
            update.strategies[choice.strategy] = Sums(gram, uses, int(flagged), name)
        if choice.calm and choice.strategy == _UNSTEERED:
            update.calm = Sums(gram, uses, int(flagged))
        self.ledger.add(choice.model, update)

    def _forget_if_surprised(self, choice: Choice, expected: float, reward: float) -> None:
        known = choice.model in self.ledger.states
        if known and self._alarms[choice.model, choice.chosen].rings(expected, reward):
            log(logging.INFO, "controller.drift", model=choice.model)
            skip = round(3 * self._half_life)
            update = State(choices=skip) if choice.chosen else State(calm_turns=skip)
            self.ledger.add(choice.model, update)


def _resolve(path: str) -> Reward:
    try:
        reward: Reward = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ArgumentError(f'cannot import the reward "{path}": {error}', "reward") from error
    if not callable(reward):
        raise ArgumentError(f'the reward "{path}" is not a function', "reward")
    return reward
