"""From the bytes of one attempt's event stream to the engine's events."""

import re

from safeguard.errors import UnguardedError
from safeguard.wire import BURST, Event, Input, Tokens
from safeguard_adapters.formats import Call, Json
from safeguard_adapters.formats.pattern import Pattern
from safeguard_adapters.formats.relay import Received
from safeguard_adapters.http import sse
from safeguard_adapters.http.responses import decode
from safeguard_adapters.http.stencil import Stencil

_BLANK_LINE = re.compile(rb"\n\r?\n")


class Reader:
    """Gives each event to the translator, but for those that fit the last one's stencil."""

    def __init__(self, call: Call, observing: bool = False) -> None:
        self._call, self._observing = call, observing
        self._frames = sse.Frames()
        self._earlier: Stencil | None = None
        self._stencil: Stencil | None = None  # which the next event may fit
        self.done = b""  # the [DONE] event, after which nothing is read

    def read(self, chunk: bytes | None) -> list[Input[Received]]:
        """The events that this chunk completes. None stands for the end."""
        if chunk is None:
            return self._translate(None)
        stencil, at, size = self._stencil, 0, len(chunk)
        if stencil and (at := stencil.read(chunk, 0)) == size:  # The usual read: one token.
            return [stencil.tokens] if stencil.tokens.room <= 0 else []
        events: list[Input[Received]] = []
        while at < size and not self.done:
            if (stencil := self._stencil) and (end := stencil.read(chunk, at)) > at:
                if len(stencil.tokens.texts) >= BURST:
                    events.append(stencil.tokens)
                    stencil.tokens = Tokens(stencil.tokens.expand)
            else:
                events += self._pending()
                end = blank.end() if (blank := _BLANK_LINE.search(chunk, at)) else size
                events += self._translate(chunk[at:end])
            at = end
        events += self._pending()
        for event in events[:-1]:
            event.more = True
        return events

    def _pending(self) -> list[Tokens[Received]]:
        return [self._stencil.tokens] if self._stencil and self._stencil.tokens.texts else []

    def _translate(self, chunk: bytes | None) -> list[Input[Received]]:
        found: list[Input[Received]] = []
        events: list[Event[Received]] = []
        for frame in self._frames.feed(chunk):
            if frame.data.startswith(b"[DONE]"):
                self.done = frame.raw
                break
            found += (events := self._events_in(frame))
        self._stencil = None
        if self._frames.idle and (pattern := Pattern.of(events, _decoded)):
            earlier, self._earlier = self._earlier, Stencil(pattern, events[0].raw.source)
            if earlier and self._earlier.confirmed_by(earlier):
                self._stencil = self._earlier
        return found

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


def _decoded(source: bytes) -> Json:
    [frame] = sse.Frames().feed(source)
    return decode(frame.data)
