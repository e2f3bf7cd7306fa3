"""One call of a function, whose first result shows whether it is async and whether it streams."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any

from safeguard.loop.call import Call
from safeguard.loop.engine import Engine
from safeguard.types import Report
from safeguard.wire import AsyncUpstream, Draft, Input, Outcome, Prompt, Request, Upstream, Usage
from safeguard.wrapping import attach
from safeguard_adapters.calls.streams import AsyncItems, Items, aclose, close, threaded
from safeguard_adapters.modes import aconverted, converted, settled

_UNSENT: Any = object()


class Invocation(ABC):
    """A subclass says how to make an attempt, and translates what comes back."""

    request: Request
    streamed = False  # what to answer with when the input is refused, and nothing is called
    _first: Any = _UNSENT  # the first attempt's result or error, until the engine asks for it

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def run(self) -> Any:
        call = self.engine.begin(self.request)
        first = self._attempt(call)
        if inspect.isawaitable(first):
            return self.resume(call, first)
        self._first = first
        if not self._streams():
            return self._whole(self.engine.run(call, self._draft))
        if isinstance(first, AsyncIterable) and not isinstance(first, Iterator):
            return self.present(self._async_items(call))
        stream = self.engine.stream(call, self._upstream)
        return self.present(Items(stream, partial(self._items, stream)))

    async def arun(self) -> Any:
        call = await self.engine.abegin(self.request)
        return await self.resume(call, self._attempt(call))

    def lazily(self) -> Any:
        """The stream of an async generator, whose call begins only when it is read."""
        return self.present(self._async_items(self.request))

    async def resume(self, call: Call | Request, first: Any) -> Any:
        """Go on with a call whose first attempt has been made."""
        try:
            with _timed(call):
                self._first = await settled(first)
        except Exception as error:
            self._first = error
        if not self._streams():
            return self._whole(await self.engine.arun(call, self._adraft))
        items = self._async_items(call)
        await items.start()
        return self.present(items)

    def _attempt(self, call: Call) -> Any:
        try:
            with _timed(call):
                return _UNSENT if call.opening is None else self.send(call.opening)
        except Exception as error:  # Raised again inside the engine, which reports it.
            return error

    def _streams(self) -> bool:
        return self.streamed if self._first is _UNSENT else self.is_stream(self._first)

    def _result(self, prompt: Prompt) -> Any:
        first, self._first = self._first, _UNSENT
        if isinstance(first, Exception):
            raise first
        return self.send(prompt) if first is _UNSENT else first

    def _whole(self, outcome: Outcome[Any]) -> Any:
        reply = self.finish(outcome)
        return reply if reply is None else attach(reply, outcome.report)

    def _draft(self, prompt: Prompt) -> Draft[Any]:
        return self.draft(self._result(prompt))

    async def _adraft(self, prompt: Prompt) -> Draft[Any]:
        return self.draft(await settled(self._result(prompt)))

    def _upstream(self, prompt: Prompt) -> Upstream[Any]:
        self.open(source := self._result(prompt))
        return Upstream(converted(source, self.read), partial(close, source))

    async def _aupstream(self, prompt: Prompt) -> AsyncUpstream[Any]:
        self.open(source := await settled(self._result(prompt)))
        items = source if isinstance(source, AsyncIterable) else threaded(source)
        return AsyncUpstream(aconverted(items, self.read), partial(aclose, source))

    def _async_items(self, call: Call | Request) -> AsyncItems:
        report = call.report if isinstance(call, Call) else Report("")
        return AsyncItems(partial(self.engine.astream, call, self._aupstream), self._items, report)

    def _items(self, stream: Any, step: Any) -> list[Any]:
        return self.write(step, stream.spent)

    def is_stream(self, result: Any) -> bool:
        return isinstance(result, Iterator | AsyncIterator)

    def present(self, items: Items | AsyncItems) -> Any:
        """The stream as the caller gets it."""
        return items

    @abstractmethod
    def send(self, prompt: Prompt) -> Any:
        """Make one attempt. The result may be an awaitable."""

    @abstractmethod
    def draft(self, result: Any) -> Draft[Any]: ...

    @abstractmethod
    def finish(self, outcome: Outcome[Any]) -> Any:
        """The whole reply, as the caller gets it."""

    @abstractmethod
    def open(self, source: Any) -> None:
        """Start on a new attempt's stream."""

    @abstractmethod
    def read(self, item: Any) -> list[Input[Any]]:
        """The events in one of the stream's items. None stands for the end."""

    @abstractmethod
    def write(self, step: Any, spent: Usage) -> list[Any]:
        """The items for one of the engine's steps."""


@contextmanager
def _timed(call: Call | Request) -> Iterator[None]:
    timings, started = call.report.timings if isinstance(call, Call) else {}, perf_counter()
    try:
        yield
    finally:
        timings["generate"] = timings.get("generate", 0.0) + perf_counter() - started
