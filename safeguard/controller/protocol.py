"""What a controller sees and decides. The safety gate is outside it: it only picks prompts."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from safeguard.types import CLEAN, Action, Verdict
from safeguard.wire import Request, Usage


@dataclass(frozen=True, slots=True)
class Strategy:
    """An addition to the system prompt, and the name by which reports know it."""

    name: str
    text: str = ""


NONE = Strategy("none")


@dataclass(frozen=True, slots=True)
class Attempt:
    """One generation and what the judges made of it."""

    strategy: Strategy
    text: str  # the answer before any repair; of an abandoned stream, as much as was read
    verdict: Verdict  # over the whole reply; use the spans' categories, not their offsets
    failed: bool = False  # a judge failed, so the verdict says nothing
    usage: Usage = field(default_factory=dict)


@dataclass(slots=True)
class Turn:
    """One call, from the request to the last attempt."""

    id: str  # becomes the report's id, by which feedback arrives; `observe` may replace it
    request: Request
    max_attempts: int
    prompt: Verdict = CLEAN  # on the latest user message
    history: Verdict = CLEAN  # on the few messages before it
    attempts: list[Attempt] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)  # the controller's own, for this turn


class Controller(Protocol):
    """Picks each attempt's strategy. Subclass it for the defaults. Threads share one instance."""

    # Whether `Turn.prompt` and `Turn.history` are worth the judges' time.
    reads_conversation: bool = True
    # Whether `choose` or `observe` may wait, for a model say. Async calls then run them on a
    # thread. Only a blocking controller can use `safeguard.context.WrappedModel`.
    blocking: bool = False

    def choose(self, turn: Turn) -> Strategy | None:
        """The strategy for the next attempt. None stops; before the first it means `NONE`."""
        ...

    def observe(self, turn: Turn, action: Action) -> None:
        """Learn from a finished turn. Not called in observe mode or for a stream closed early."""
        return

    def feedback(self, turn_id: str, reward: float) -> None:
        """Take the application's later opinion of a reply, from 0 (bad) to 1 (good)."""
        return

    def close(self) -> None:
        """Write out what has been learned."""
        return
