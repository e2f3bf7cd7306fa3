"""What a test tells the provider to answer, and what the provider records."""

import json
import re
import threading
from dataclasses import dataclass, field


@dataclass(kw_only=True)
class Delivery:
    """How an answer travels, faults included."""

    status: int = 200
    headers: dict = field(default_factory=dict)
    wait: float = 0.0  # seconds before the headers
    delay: float = 0.0  # seconds before each event
    cut_after: int | None = None  # drop the connection after this many events
    end_after: int | None = None  # end the body cleanly after this many events
    write_size: int | None = None  # bytes in each HTTP chunk, in place of one event each
    gzip: bool = False


@dataclass
class Reply(Delivery):
    """A model's turn, rendered in the format of the route that was called.

    A text is a string, streamed word by word, or the list of its deltas.
    """

    text: str | list[str] | None = None
    reasoning: str | list[str] | None = None
    refusal: str | list[str] | None = None
    tools: list[tuple[str, dict]] = field(default_factory=list)  # (name, arguments)
    others: list["Reply"] = field(default_factory=list)  # further choices
    extra: dict = field(default_factory=dict)  # more fields on the message, or its first delta


@dataclass
class Raw(Delivery):
    """An exact body: bytes, or a value to send as JSON."""

    body: object = None
    content_type: str = "application/json"


@dataclass
class Events(Delivery):
    """An exact stream: dicts to send as server-sent events, or bytes to send as they are."""

    events: list = field(default_factory=list)


@dataclass
class Request:
    """One request that the provider received."""

    method: str
    path: str
    query: str
    headers: dict
    body: bytes
    sent: list = field(default_factory=list)  # time.monotonic() as each event was written
    disconnected: threading.Event = field(default_factory=threading.Event)

    @property
    def json(self):
        is_json = self.body and "json" in self.headers.get("content-type", "")
        return json.loads(self.body) if is_json else {}


def deltas(text):
    """The pieces in which a text is streamed."""
    return re.findall(r"\s*\S+|\s+", text) if isinstance(text, str) else list(text or [])


def whole(text):
    return None if text is None else "".join(text)


def argument_deltas(arguments):
    encoded = json.dumps(arguments)
    return [encoded[start : start + 7] for start in range(0, len(encoded), 7)]
