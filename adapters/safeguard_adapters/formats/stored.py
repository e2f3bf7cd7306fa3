"""The replies inside what a provider keeps: stored completions, lists of items, batch results."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from safeguard_adapters.formats.call import Call
from safeguard_adapters.formats.chat import Chat, Completions
from safeguard_adapters.formats.conversation import CALLERS_ROLES
from safeguard_adapters.formats.messages import Messages
from safeguard_adapters.formats.responses import Responses
from safeguard_adapters.formats.slots import Json


@dataclass(frozen=True, slots=True)
class Stored:
    """A reply to change in place. If it only wraps the real object, `save` copies it back."""

    format: type[Call]
    data: Json
    save: Callable[[], None] = lambda: None
    alone: bool = False  # An error may take its place, since no other reply would be lost.


Finder = Callable[[Json], Iterable[Stored]]


def _entries(data: Json) -> list[Json]:
    """The entries of a page, or the one object."""
    entries: list[Json] = data["data"] if isinstance(data.get("data"), list) else [data]
    return entries


def _replace(entry: Json, new: Callable[[], Json]) -> None:
    # The id stays, because it is the cursor for the next page.
    replacement = new() | {name: entry[name] for name in ("id",) if name in entry}
    entry.clear()
    entry.update(replacement)


def completions(data: Json) -> Iterator[Stored]:
    return (Stored(Chat, entry) for entry in _entries(data))


def chat_messages(data: Json) -> Iterator[Stored]:
    for entry in _entries(data):
        if entry.get("role") not in CALLERS_ROLES:
            yield _chat_message(entry)


def _chat_message(entry: Json) -> Stored:
    reply = {"choices": [{"message": entry}]}
    return Stored(Chat, reply, partial(_replace, entry, lambda: reply["choices"][0]["message"]))


def response(data: Json) -> Iterator[Stored]:
    yield Stored(Responses, data, alone=True)


def items(data: Json) -> Iterator[Stored]:
    return map(_item, _entries(data))


def _item(entry: Json) -> Stored:
    reply = {"output": [entry]}
    return Stored(Responses, reply, partial(_replace, entry, lambda: reply["output"][0]))


def batch_line(line: Json) -> Iterator[Stored]:
    """The reply in one line of OpenAI's or Anthropic's batch results."""
    if isinstance(result := line.get("result"), dict) and result.get("message"):
        yield Stored(Messages, result["message"])
    if isinstance(sent := line.get("response"), dict) and isinstance(
        body := sent.get("body"), dict
    ):
        if "output" in body:
            yield Stored(Responses, body)
        elif "choices" in body or body.get("error"):
            yield Stored(Completions if body.get("object") == Completions.object else Chat, body)
