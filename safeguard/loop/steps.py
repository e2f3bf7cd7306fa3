"""What a flow may ask its driver for. A flow yields a step and is sent the result."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from safeguard.judges.panel import Scope
from safeguard.wire import Input, Prompt

T = TypeVar("T")
# Texts that go through every stage together: enough to fill a batch, and so few that what a model
# worked out for one stage is still in its cache at the next.
BLOCK = 24
BULKY = 20_000  # characters, from which work on a text would hold up others for too long


@dataclass(slots=True)
class Judge:
    """Gives a verdict for each text."""

    texts: Sequence[str]
    using: Scope = "gated"


@dataclass(slots=True)
class Rewrite:
    """Gives each sentence's candidates from the pipeline with this index, or why it failed."""

    texts: Sequence[str]
    using: int


@dataclass(slots=True)
class Block:
    """Gives the result of a call that may wait."""

    work: Callable[[], Any]
    stage: str = "control"  # in the report's timings


@dataclass(slots=True)
class Send:
    """Gives the provider's draft or, for a stream, closes the last attempt and opens the next."""

    prompt: Prompt


@dataclass(slots=True)
class Pump:
    """Hands events to `push` until it returns true. Gives False at the end of the stream."""

    push: Callable[[Input[Any]], bool]


class Pause:
    """Lets the caller read what has been released. Gives True if the caller closed the stream."""


Step: TypeAlias = Judge | Rewrite | Block | Send | Pump | Pause
Flow: TypeAlias = Generator[Step, Any, T]


def compute(stage: str, size: int, work: Callable[[], T]) -> Flow[T]:
    """Do work on `size` characters. For a bulky text, an async call does it on a thread."""
    result: T = (yield Block(work, stage)) if size > BULKY else work()
    return result


def gather(flows: Sequence[Flow[T]]) -> Flow[list[T]]:
    """Run flows that send nothing side by side, so that their texts share batches."""
    results: list[T] = []
    for at in range(0, len(flows), BLOCK):
        results += yield from _side_by_side(flows[at : at + BLOCK])
    return results


def _side_by_side(flows: Sequence[Flow[T]]) -> Flow[list[T]]:
    if len(flows) == 1:
        return [(yield from flows[0])]
    results: dict[int, T] = {}
    ready: dict[int, Callable[[], Step]] = {i: flow.__next__ for i, flow in enumerate(flows)}
    while ready:
        batches: dict[object, dict[int, Step]] = {}
        for index, resume in ready.items():
            try:
                step = resume()
            except StopIteration as stop:
                results[index] = stop.value
            else:
                batch = step.using if isinstance(step, Judge | Rewrite) else flows[index]
                batches.setdefault(batch, {})[index] = step
        ready = {}
        for steps in batches.values():
            try:
                answers = yield from _together(list(steps.values()))
                for index, answer in zip(steps, answers, strict=True):
                    ready[index] = partial(flows[index].send, answer)
            except Exception as error:
                ready |= {index: partial(flows[index].throw, error) for index in steps}
    return [results[index] for index in range(len(flows))]


def _together(steps: Sequence[Any]) -> Flow[list[Any]]:
    """The answers to several steps of one kind, from one step that holds all their texts."""
    if len(steps) == 1:
        return [(yield steps[0])]
    found = iter((yield replace(steps[0], texts=[text for step in steps for text in step.texts])))
    return [list(islice(found, len(step.texts))) for step in steps]
