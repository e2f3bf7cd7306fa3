"""The guarded streams that adapters read."""

from typing import Any, Generic, Self, TypeVar

from safeguard.loop.drivers import AsyncDriver, SyncDriver
from safeguard.loop.streaming import Streaming
from safeguard.wire import Changes, Output, Usage

D = TypeVar("D", SyncDriver, AsyncDriver)


class _Stream(Generic[D]):
    def __init__(self, streaming: Streaming, driver: D) -> None:
        self.report = streaming.call.report
        self._streaming, self._outbox = streaming, streaming.outbox
        self._driver: D = driver
        self._reading = False
        self._error: Exception | None = None  # raised once what was cleared before it is out

    @property
    def changes(self) -> Changes:
        """What has been changed so far."""
        return self._streaming.hold.changes

    @property
    def spent(self) -> Usage:
        """The usage of the attempts that were abandoned."""
        return self._streaming.spent

    def take(self) -> list[Output[Any]]:
        """All that is ready to be sent. It never waits."""
        ready = list(self._outbox)
        self._outbox.clear()
        return ready

    def _next(self, end: type[Exception]) -> Output[Any]:
        if self._outbox:
            return self._outbox.popleft()
        error, self._error = self._error, None
        raise error or end


class Stream(_Stream[SyncDriver]):
    """Yields what the adapter has to send."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Output[Any]:
        if self._outbox:
            return self._outbox.popleft()
        while not (self._outbox or self._driver.done):
            self._reading = True
            try:
                self._driver.run()
            except Exception as error:
                self._error = error
            finally:
                self._reading = False
        return self._next(StopIteration)

    def close(self) -> None:
        """Close the provider's stream, and discard what is held."""
        self._driver.hang_up()
        if not (self._driver.done or self._reading):
            self._driver.run(True)
        self._outbox.clear()


class AsyncStream(_Stream[AsyncDriver]):
    """The same, for async clients."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Output[Any]:
        while not (self._outbox or self._driver.done):
            self._reading = True
            try:
                await self._driver.run()
            except Exception as error:
                self._error = error
            finally:
                self._reading = False
        return self._next(StopAsyncIteration)

    async def aclose(self) -> None:
        await self._driver.hang_up()
        if not (self._driver.done or self._reading):
            await self._driver.run(True)
        self._outbox.clear()
