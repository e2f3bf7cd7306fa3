"""What a flow may ask its driver for. A flow yields a step and is sent the result."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from safeguard.judges.panel import Scope
from safeguard.wire import Event, Prompt

T = TypeVar("T")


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


@dataclass(slots=True)
class Send:
    """Gives the provider's draft or, for a stream, closes the last attempt and opens the next."""

    prompt: Prompt


@dataclass(slots=True)
class Pump:
    """Hands events to `push` until it returns true. Gives False at the end of the stream."""

    push: Callable[[Event[Any]], bool]


class Pause:
    """Lets the caller read what has been released. Gives True if the caller closed the stream."""


Step: TypeAlias = Judge | Rewrite | Block | Send | Pump | Pause
Flow: TypeAlias = Generator[Step, Any, T]


def gather(flows: Sequence[Flow[T]]) -> Flow[list[T]]:
    """Run flows that only judge and rewrite side by side, so that their texts share batches."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(flows)))
    while answers:
        batches: dict[object, dict[int, Judge | Rewrite]] = {}
        for index, answer in answers.items():
            try:
                step = flows[index].send(answer)
            except StopIteration as stop:
                results[index] = stop.value
            else:
                assert isinstance(step, Judge | Rewrite)
                batches.setdefault(step.using, {})[index] = step
        answers = {}
        for steps in batches.values():
            texts = [text for step in steps.values() for text in step.texts]
            found = iter((yield replace(next(iter(steps.values())), texts=texts)))
            answers |= {index: list(islice(found, len(s.texts))) for index, s in steps.items()}
    return [results[index] for index in range(len(flows))]
