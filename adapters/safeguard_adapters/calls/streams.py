"""The streams that callers get. Unlike generators, they close their source even if never read."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Self

from safeguard.loop.streams import AsyncStream, Stream
from safeguard.types import Report
from safeguard.wrapping import attach
from safeguard_adapters.modes import settled

_END = object()


def close(source: Any) -> None:
    if hasattr(source, "close"):
        source.close()


async def aclose(source: Any) -> None:
    if closing := getattr(source, "aclose", None) or getattr(source, "close", None):
        await settled(closing())


class Items:
    """What `write` makes of each of a guarded stream's steps."""

    def __init__(self, stream: Stream, write: Callable[[Any], Iterable[Any]]) -> None:
        self._stream, self._write = stream, write
        self._ready: deque[Any] = deque()
        self.report = stream.report
        attach(self, stream.report)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while not self._ready:
            self._ready.extend(self._write(next(self._stream)))
        return self._ready.popleft()

    def close(self) -> None:
        self._ready.clear()
        self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncItems:
    """The same, async. The call begins with `start`, or else with the first read."""

    def __init__(
        self,
        begin: Callable[[], Awaitable[AsyncStream]],
        write: Callable[[AsyncStream, Any], Iterable[Any]],
        report: Report,
    ) -> None:
        self._begin, self._write = begin, write
        self._stream: AsyncStream | None = None
        self._ready: deque[Any] = deque()
        self._spent = False  # It was started, or closed.
        self.report = report
        attach(self, report)

    async def start(self) -> None:
        self._spent = True
        self._stream = await self._begin()
        self.report = self._stream.report
        attach(self, self.report)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if not self._spent:
            await self.start()
        if self._stream is None:
            raise StopAsyncIteration
        while not self._ready:
            self._ready.extend(self._write(self._stream, await anext(self._stream)))
        return self._ready.popleft()

    async def aclose(self) -> None:
        self._spent = True
        self._ready.clear()
        if self._stream:
            await self._stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


async def threaded(source: Iterable[Any]) -> AsyncIterator[Any]:
    """A blocking stream, read off the event loop."""
    items = iter(source)
    while (item := await asyncio.to_thread(next, items, _END)) is not _END:
        yield item
