"""Between the bytes of an event stream and the engine's events and steps."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from safeguard.errors import UnguardedError
from safeguard.wire import AsyncUpstream, Emit, Event, Stop, Upstream
from safeguard_adapters.formats import Call, Chat
from safeguard_adapters.formats.relay import Received, Step
from safeguard_adapters.http import sse
from safeguard_adapters.http.responses import Response, decode

# Seconds to wait for the end of the body after [DONE], so that the connection can be reused.
_DRAIN = 0.1


class EventStream:
    """One call's stream, over all of its attempts."""

    def __init__(self, call: Call, observing: bool = False) -> None:
        self._call, self._observing = call, observing
        self._frames = sse.Frames()
        # The SDK hangs up when it reads [DONE], so that is kept until the engine has finished.
        self._done = b""

    def upstream(self, response: Response, chunks: Any) -> Any:
        self._call.open()
        self._frames, self._done = sse.Frames(), b""
        if hasattr(chunks, "__anext__"):
            return AsyncUpstream(self._aevents(chunks), response.aclose)
        return Upstream(self._events(chunks), response.close)

    def _events(self, chunks: Iterator[bytes]) -> Iterator[Event[Received]]:
        for chunk in chunks:
            yield from self._read(chunk)
            if self._done:
                return
        yield from self._read(None)

    async def _aevents(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[Event[Received]]:
        async for chunk in chunks:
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

    def _read(self, chunk: bytes | None) -> list[Event[Received]]:
        events: list[Event[Received]] = []
        for frame in self._frames.feed(chunk):
            if frame.data.startswith(b"[DONE]"):
                self._done = frame.raw
                break
            events += self._events_in(frame)
        if len(events) > 1:
            for event in events[:-1]:
                event.more = True
        return events

    def _events_in(self, frame: sse.Frame) -> list[Event[Received]]:
        try:
            data = decode(frame.data) if frame.data else None
        except UnguardedError:
            if frame.cut:  # The body ended inside an event, which SDKs ignore too.
                return []
            # The SDK will raise with this text in its error, so it is judged like one.
            data = {"type": "error", "error": {"message": frame.data.decode(errors="replace")}}
        if not self._observing:
            return self._call.read(data, frame.raw)
        # The frame goes on whole, whatever the translator makes of it.
        try:
            events = self._call.read(data, frame.raw)
        except UnguardedError:
            events = [Event(Received({}, (), frame.raw), unchecked=["format"])]
        for index, event in enumerate(events):
            event.raw.source = b"" if index else frame.raw
        return events

    def write(self, stream: Any, step: Step | None) -> list[bytes]:
        """The bytes for a step and all that are ready behind it, or for the end of them."""
        if step is None:
            return [self._done] if self._done else []
        steps = [step, *stream.take()]
        if self._observing:
            return [step.raw.source for step in steps if isinstance(step, Emit)]
        if isinstance(last := steps[-1], Stop) and last.last and isinstance(self._call, Chat):
            self._done = sse.DONE
        write, spent = self._call.write, stream.spent
        events = [event for step in steps for event in write(step, spent)]
        return [b"".join([e if type(e) is bytes else sse.encode(e) for e in events])]
