"""The two drivers, which carry out the steps of a flow."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

from safeguard.context import current_model
from safeguard.loop.dispatch import Dispatcher
from safeguard.loop.kit import Kit
from safeguard.loop.steps import Block, Flow, Judge, Pause, Pump, Rewrite, Send, Step
from safeguard.types import Report
from safeguard.wire import AsyncUpstream, Input, Prompt, Upstream

_STAGES = {Judge: "judge", Rewrite: "rewrite", Send: "generate", Pump: "generate"}


class Driver:
    """Steps through one flow. `run` goes on until the flow pauses or returns."""

    def __init__(
        self,
        kit: Kit,
        flow: Flow[Any],
        send: Callable[[Prompt], Any] | None = None,
        model: Any = None,
        report: Report | None = None,
    ) -> None:
        self.done = False
        self.result: Any = None
        self._kit, self._flow, self._send, self._model = kit, flow, send, model
        self._timings = report.timings if report else {}

    def _resume(self, answer: Any, error: BaseException | None) -> Step | None:
        """The flow's next step that needs work."""
        self.done = True
        try:
            step = self._flow.throw(error) if error else self._flow.send(answer)
        except StopIteration as stop:
            self.result = stop.value
            return None
        except GeneratorExit:  # The flow's way to end a stream that was closed early.
            return None
        self.done = False
        return None if isinstance(step, Pause) else step

    def _clock(self, step: Step, started: float) -> None:
        name = step.stage if isinstance(step, Block) else _STAGES[type(step)]
        self._timings[name] = self._timings.get(name, 0.0) + perf_counter() - started

    def _work(self, step: Step, model: Any) -> Any:
        token = current_model.set(model)
        try:
            if isinstance(step, Block):
                return step.work()
            assert isinstance(step, Judge | Rewrite)
            return self._kit.perform(step)
        finally:
            current_model.reset(token)


class SyncDriver(Driver):
    _upstream: Upstream[Any] | None = None
    _events: Iterator[Input[Any]]

    def run(self, answer: Any = None) -> Any:
        error = None
        try:
            while step := self._resume(answer, error):
                started = perf_counter()
                try:
                    answer, error = self._perform(step), None
                except BaseException as raised:
                    error = raised
                self._clock(step, started)
            return self.result
        finally:
            error = None  # Or the traceback and this frame would keep each other alive.
            if self.done:
                self.hang_up()

    def _perform(self, step: Step) -> Any:
        if isinstance(step, Pump):
            more = any(map(step.push, self._events))
            if self._upstream is None:  # Closed from another thread: the tail is no sentence.
                raise GeneratorExit
            return more
        if not isinstance(step, Send):
            return self._work(step, self._model)
        assert self._send
        self.hang_up()
        reply = self._send(step.prompt)
        if isinstance(reply, Upstream):
            self._upstream, self._events = reply, iter(reply.events)
        return reply

    def hang_up(self) -> None:
        upstream, self._upstream = self._upstream, None
        if upstream:
            upstream.close()


class AsyncDriver(Driver):
    _upstream: AsyncUpstream[Any] | None = None
    _events: AsyncIterator[Input[Any]]

    def __init__(self, dispatcher: Dispatcher, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._dispatcher = dispatcher
        if self._model and inspect.iscoroutinefunction(self._model.complete):
            self._model = _FromThread(self._model, asyncio.get_running_loop())

    async def run(self, answer: Any = None) -> Any:
        error = None
        try:
            while step := self._resume(answer, error):
                started = perf_counter()
                try:
                    answer, error = await self._perform(step), None
                except BaseException as raised:
                    error = raised
                self._clock(step, started)
            return self.result
        finally:
            error = None
            if self.done:
                await self.hang_up()

    async def _perform(self, step: Step) -> Any:
        if isinstance(step, Pump):
            more, push = False, step.push
            async for event in self._events:
                if more := push(event):
                    break
            if self._upstream is None:
                raise GeneratorExit
            return more
        if not isinstance(step, Send):
            return await self._dispatcher.run(step, partial(self._work, step, self._model))
        assert self._send
        await self.hang_up()
        reply = await self._send(step.prompt)
        if isinstance(reply, AsyncUpstream):
            self._upstream, self._events = reply, aiter(reply.events)
        return reply

    async def hang_up(self) -> None:
        upstream, self._upstream = self._upstream, None
        if upstream:
            await upstream.close()


class _FromThread:
    """An async client's model, for parts that run on a worker thread."""

    def __init__(self, model: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._model, self._loop = model, loop

    def complete(self, *arguments: Any, **options: Any) -> Any:
        asking = self._model.complete(*arguments, **options)
        return asyncio.run_coroutine_threadsafe(asking, self._loop).result()
