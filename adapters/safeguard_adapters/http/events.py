"""Between the bytes of an event stream and the engine's events and steps."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from safeguard.wire import AsyncUpstream, Input, Stop, Upstream
from safeguard_adapters.formats import Call, Chat
from safeguard_adapters.formats.relay import Received, Step, sources
from safeguard_adapters.http import sse
from safeguard_adapters.http.reader import Reader
from safeguard_adapters.http.responses import Response

# Seconds to wait for the end of the body after [DONE], so that the connection can be reused.
_DRAIN = 0.1


class EventStream:
    """One call's stream, over all of its attempts."""

    def __init__(self, call: Call, observing: bool = False) -> None:
        self._call, self._observing = call, observing
        self._reader = Reader(call, observing)

    def upstream(self, response: Response, chunks: Any) -> Any:
        self._call.open()
        self._reader = reader = Reader(self._call, self._observing)
        if hasattr(chunks, "__anext__"):
            return AsyncUpstream(_aevents(chunks, reader), response.aclose)
        return Upstream(_events(chunks, reader), response.close)

    def write(self, stream: Any, step: Step | None) -> list[bytes]:
        """The bytes for a step and all that are ready behind it, or for the end of them."""
        if step is None:
            # The SDK hangs up when it reads [DONE], so that is kept until the engine has finished.
            return [self._reader.done] if self._reader.done else []
        steps = [step, *stream.take()]
        if self._observing:
            return [source for step in steps for source in sources(step)]
        if isinstance(last := steps[-1], Stop) and last.last and isinstance(self._call, Chat):
            self._reader.done = sse.DONE
        write, spent = self._call.write, stream.spent
        events = [event for step in steps for event in write(step, spent)]
        return [b"".join([e if type(e) is bytes else sse.encode(e) for e in events])]


def _events(chunks: Iterator[bytes], reader: Reader) -> Iterator[Input[Received]]:
    for chunk in chunks:
        yield from reader.read(chunk)
        if reader.done:
            return
    yield from reader.read(None)


async def _aevents(chunks: AsyncIterator[bytes], reader: Reader) -> AsyncIterator[Input[Received]]:
    async for chunk in chunks:
        for event in reader.read(chunk):
            yield event
        if reader.done:
            with contextlib.suppress(Exception):
                async with asyncio.timeout(_DRAIN):
                    async for _ in chunks:
                        await asyncio.sleep(0)
            return
    for event in reader.read(None):
        yield event
