"""Between the bytes of an event stream and the engine's events and steps."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from safeguard.errors import UnguardedError
from safeguard.wire import AsyncUpstream, Event, Stop, Upstream
from safeguard_adapters.formats import Call, Chat
from safeguard_adapters.formats.relay import Received, Step
from safeguard_adapters.http import sse
from safeguard_adapters.http.responses import Response, decode

# Seconds to wait for the end of the body after [DONE], so that the connection can be reused.
_DRAIN = 0.1


class EventStream:
    """One call's stream, over all of its attempts."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._frames = sse.Frames()
        # The SDK hangs up when it reads [DONE], so that is kept until the engine has finished.
        self._done = b""

    def upstream(self, response: Response, is_async: bool) -> Any:
        self._call.open()
        self._frames, self._done = sse.Frames(), b""
        if is_async:
            return AsyncUpstream(self._aevents(response), response.aclose)
        return Upstream(self._events(response), response.close)

    def _events(self, response: Response) -> Iterator[Event[Received]]:
        for chunk in response.iter_bytes():
            yield from self._read(chunk)
            if self._done:
                return
        yield from self._read(None)

    async def _aevents(self, response: Response) -> AsyncIterator[Event[Received]]:
        async for chunk in (chunks := response.aiter_bytes()):
            for event in self._read(chunk):
                yield event
            if self._done:
                with contextlib.suppress(Exception):
                    async with asyncio.timeout(_DRAIN):
                        async for _ in chunks:
                            await asyncio.sleep(0)
                return
        for event in self._read(None):
            yield event

    def _read(self, chunk: bytes | None) -> Iterator[Event[Received]]:
        for frame in self._frames.feed(chunk):
            if frame.data.startswith(b"[DONE]"):
                self._done = sse.DONE
                return
            try:
                data = decode(frame.data) if frame.data else None
            except UnguardedError:
                if chunk is None:  # The body ended inside an event, which SDKs ignore too.
                    return
                raise
            yield from self._call.read(data, frame.raw)

    def write(self, stream: Any, step: Step | None) -> list[bytes]:
        """The bytes for one of the engine's steps, or for the end of them."""
        if step is None:
            return [self._done] if self._done else []
        if isinstance(step, Stop) and step.last and isinstance(self._call, Chat):
            self._done = sse.DONE
        events = self._call.write(step, stream.spent)
        return [event if isinstance(event, bytes) else sse.encode(event) for event in events]
