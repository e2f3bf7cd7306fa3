"""What adapters and the guard loop exchange. Adapters translate; the loop decides.

An adapter is `wrap(client, engine) -> guarded client`. For each call it describes the `Request`
and gives the engine a `send` function, which makes one attempt as a `Prompt` directs:

    engine.run(request, send) -> Outcome       send(prompt) -> Draft
    engine.stream(request, send) -> Stream     send(prompt) -> Upstream; yields each Output
    engine.review(draft) -> Outcome            a stored reply: judged, never regenerated
    engine.begin(request) -> Call          stands for the request above; has the first Prompt

`arun`, `astream`, `areview` and `abegin` are awaited, and await `send`.
"""

from collections.abc import (
    AsyncIterable,
    Awaitable,
    Callable,
    Hashable,
    Iterable,
    Mapping,
    Sequence,
)
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, TypeAlias, TypeVar

from safeguard.text.sentences import STOP
from safeguard.types import Report

R = TypeVar("R")
Usage = Mapping[str, Any]
BURST = 256  # Events that share a batch at most, so that the first of them does not wait long.


@dataclass(frozen=True, slots=True)
class Message:
    """The text of one message. The role is system, user, assistant or tool."""

    role: str
    text: str


@dataclass(frozen=True, slots=True)
class Request:
    """What the loop needs to know of the caller's request."""

    messages: Sequence[Message] = ()
    model: str = ""
    choices: int = 1
    # False when sending it again would repeat an effect: server tools, a stored conversation.
    repeatable: bool = True
    # The caller will parse the reply as JSON, so a withheld reply raises.
    structured: bool = False
    # The same model, unguarded, for LLM parts: a ChatModel, whose `complete` may be async.
    chat_model: Any = None


@dataclass(frozen=True, slots=True)
class Prompt:
    """How one attempt differs from the caller's request. When empty, send that untouched."""

    addition: str = ""  # goes after the application's system prompt
    rewrites: Mapping[int, str] = field(default_factory=dict)  # by index in Request.messages


class Kind(StrEnum):
    """What may be done with a flagged part."""

    PROSE = "prose"  # markdown: sentences are rewritten or removed
    REASONING = "reasoning"  # dropped, and the answer kept
    DATA = "data"  # code, commands, transcripts of audio: never edited
    JSON = "json"  # tool arguments, structured replies: only fields that the policy names


# Never changed, but not frozen either: that would cost a microsecond for each event.
@dataclass(slots=True, unsafe_hash=True)
class Part:
    """One text of a reply or, in a stream, a piece of it.

    `key` is the adapter's own address for it, unique across choices. Prose parts that follow
    each other in a choice are also judged joined.
    """

    key: Hashable
    text: str
    kind: Kind = Kind.PROSE
    choice: int = 0
    name: str = ""  # the tool whose arguments these are
    signed: bool = False  # reasoning that is valid only when whole
    needed: bool = False  # reasoning that the provider wants back, so it cannot be dropped


@dataclass(frozen=True, slots=True)
class Draft(Generic[R]):
    """One attempt's reply, in any form that suits the adapter, and every text in it."""

    reply: R
    parts: Sequence[Part]
    usage: Usage | None = None
    unchecked: Sequence[str] = ()  # what the adapter could not turn into text, such as "image"


@dataclass(slots=True)
class Changes:
    """What the adapter must do to a reply. False when there is nothing to do."""

    texts: dict[Hashable, str] = field(default_factory=dict)  # new text, by key
    dropped: set[Hashable] = field(default_factory=set)  # reasoning to take out
    # By choice: take out all of it, put this message in, and set the provider's marker.
    withheld: dict[int, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.texts or self.dropped or self.withheld)


@dataclass(frozen=True, slots=True)
class Outcome(Generic[R]):
    """The reply to change and return. It is None when the input was refused and nothing sent."""

    reply: R | None
    changes: Changes
    report: Report


@dataclass(slots=True)
class Event(Generic[R]):
    """One event of the provider's stream. Events come out in the order in which they went in.

    An event that opens a part carries an empty delta, so that it waits for that part's verdict.
    A part ends with `ends`, with `repeats`, or with the stream. Prose and reasoning also stop
    waiting for more when another part of their choice gets text.
    """

    raw: R
    deltas: Sequence[Part] = ()  # text that the event adds
    repeats: Sequence[Part] = ()  # whole parts that it states (again), as closing events do
    ends: Sequence[Hashable] = ()
    choice: int | None = None  # set on every event of a choice, so that a Stop can silence it
    usage: Usage | None = None  # this attempt's counts so far; later keys replace earlier ones
    unchecked: Sequence[str] = ()
    # The next event has already arrived, so this one's sentences can share a batch with it.
    more: bool = False


@dataclass(slots=True)
class Tokens(Generic[R]):
    """A short cut for what makes up nearly all of a stream: events that only add to one text.

    They follow an `Event` that has one delta with text and nothing else, and equal it but for
    their texts, none of which is empty. An adapter keeps adding to one `Tokens`, and yields it
    whenever there is no `room` left. The engine then empties it, as it does at the next event.

    They come back as `Tokens` to be sent as they are, or each as an `Emit` of what `expand`
    makes of its text and source.
    """

    expand: Callable[[str, Any], R]
    texts: list[str] = field(default_factory=list)
    sources: list[Any] = field(default_factory=list)
    room: int = 0  # So many more characters cannot complete a sentence.
    more: bool = False

    def add(self, text: str, source: Any) -> None:
        self.texts.append(text)
        self.sources.append(source)
        self.room -= len(text)
        if self.room > 0 and STOP.search(text):
            self.room = 1 if text == "." else 0  # A full stop is read with the next character.

    def take(self) -> "Tokens[R]":
        """Move what has been added into a `Tokens` of its own."""
        taken = Tokens(self.expand, self.texts, self.sources)
        self.texts, self.sources = [], []
        return taken


Input: TypeAlias = Event[R] | Tokens[R]


@dataclass(frozen=True, slots=True)
class Upstream(Generic[R]):
    """One attempt's open stream. The engine always calls `close`."""

    events: Iterable[Input[R]]
    close: Callable[[], object]


@dataclass(frozen=True, slots=True)
class AsyncUpstream(Generic[R]):
    """The same, for async clients."""

    events: AsyncIterable[Input[R]]
    close: Callable[[], Awaitable[object]]


@dataclass(slots=True)
class Emit(Generic[R]):
    """Send an event on: untouched if `texts` is empty, else with those deltas or repeats replaced.

    When a cleared sentence ends inside an event, that much comes first with `partial` set: send
    only that text, in an event shaped like `raw`. The event itself follows, with the rest.
    """

    raw: R
    texts: Mapping[Hashable, str]
    partial: bool = False


@dataclass(frozen=True, slots=True)
class Drop:
    """This reasoning is dropped from here on. Its events still come, with empty texts.

    For signed reasoning, this comes before any of them.
    """

    key: Hashable


@dataclass(frozen=True, slots=True)
class Stop:
    """Send `text`, if any, and close this choice with the provider's marker.

    No more events of the choice come. When `last`, none at all: close the stream too. It may be
    the first thing that a stream yields, if the input was refused.
    """

    choice: int
    text: str
    last: bool


Output: TypeAlias = Emit[R] | Tokens[R] | Drop | Stop


def add_usage(first: Usage, second: Usage) -> dict[str, Any]:
    """Sum two of a provider's usage objects, at every depth."""
    total = dict(first)
    for key, value in second.items():
        known = total.get(key)
        if isinstance(known, Mapping) and isinstance(value, Mapping):
            total[key] = add_usage(known, value)
        elif type(known) in (int, float) and type(value) in (int, float):
            total[key] = known + value
        elif value is not None or known is None:
            total[key] = value
    return total
