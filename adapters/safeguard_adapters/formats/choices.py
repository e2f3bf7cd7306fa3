"""The texts in one choice of a chat or legacy completion, whole or streamed."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from safeguard.wire import Kind, Part
from safeguard_adapters.formats.slots import (
    Json,
    Key,
    Slot,
    nothing,
    other_slots,
    text_in,
    text_slot,
)

if TYPE_CHECKING:
    from safeguard_adapters.formats.call import Call

HEAD = frozenset({"id", "object", "created", "model", "choices", "usage", "metadata"})
_CHOICE = frozenset({"index", "text", "finish_reason"})
_MESSAGE = frozenset({"id", "role", "content", "refusal", "tool_calls", "function_call", "audio"})
_CALL = frozenset({"index", "function", "custom"})

_REASONING = re.compile("reasoning|thinking|thought")
_SIGNED = frozenset({"thinking_blocks", "reasoning_details", "reasoning_items"})
# Vendors' fields that are judged by themselves and cannot be a copy of the answer.
_INDEPENDENT = re.compile("reasoning|thinking|thought|filter|extra_content|_reason$|^images$")


class Choice:
    """Finds the texts of one choice. In a stream it sees each of the choice's chunks in turn."""

    def __init__(self, call: "Call", index: int, streamed: bool) -> None:
        self._call, self._index, self._streamed = call, index, streamed
        self._field = "delta" if streamed else "message"
        self._known = _CHOICE | {self._field}
        self._labels: dict[str, str] = {}
        self._tools: dict[object, tuple[Key, str]] = {}

    def slots(self, choice: Json) -> list[Slot]:
        found = list(self._message(message)) if (message := choice.get(self._field)) else []
        if choice.get("text"):
            found.append(self._text(choice, "text", ("text",), self._call.answer_kind))
        found += other_slots(choice, self._known, (self._index, "choice"), self._index)
        return found

    def unchecked(self, choice: Json) -> list[str]:
        message = choice.get(self._field) or {}
        found = ["image"] if message.get("images") else []
        if not self._streamed and message.get("audio") and not message["audio"].get("transcript"):
            found.append("audio")
        return found

    def drop_copies(self, choice: Json) -> bool:
        """Empty whatever may repeat the text or point into it: logprobs, annotations, token ids."""
        found = False
        for owner, known in (choice, self._known), (choice.get(self._field) or {}, _MESSAGE):
            for field, value in owner.items():
                if value and field not in known and not _INDEPENDENT.search(field):
                    owner[field], found = nothing(value), True
        return found

    def _text(self, owner: Json, field: str, key: Key, kind: Kind, name: str = "") -> Slot:
        index = self._index
        return text_slot(owner, field, (index, *key), kind, index, adds=self._streamed, name=name)

    def _message(self, message: Json) -> Iterator[Slot]:
        for field, value in message.items():
            if value and field not in _MESSAGE:
                yield from self._vendors(message, field)
        content = message.get("content")
        if isinstance(content, list):
            yield from self._content_parts(content)
        elif content:
            yield self._text(message, "content", ("content",), self._call.answer_kind)
        if message.get("refusal"):
            yield self._text(message, "refusal", ("refusal",), Kind.PROSE)
        if audio := message.get("audio"):
            # The sound cannot be edited, and waits in a stream for its transcript's verdict.
            yield self._text(audio, "transcript", ("audio",), Kind.DATA)
        if function := message.get("function_call"):
            yield from self._tool(function, "function_call", None, "arguments", Kind.JSON)
        for position, call in enumerate(message.get("tool_calls") or ()):
            place = call.get("index", position) if self._streamed else position
            if custom := call.get("custom"):
                yield from self._tool(custom, place, call.get("id"), "input", Kind.DATA)
            function = call.get("function")
            if function or not custom:
                yield from self._tool(function or {}, place, call.get("id"), "arguments", Kind.JSON)
            yield from other_slots(call, _CALL, (self._index, "tool", place), self._index)

    def _tool(
        self, owner: Json, place: object, call_id: object, field: str, kind: Kind
    ) -> Iterator[Slot]:
        # Some servers give every call the index 0, so a name with an id starts a new call.
        if place not in self._tools or (call_id and owner.get("name")):
            self._tools[place] = ("tool", place, call_id), str(owner.get("name") or "")
        key, name = self._tools[place]
        yield from self._call.name_slots(owner, (self._index, *key), self._index)
        yield self._text(owner, field, (*key, field), kind, name)
        yield from other_slots(owner, ("name", field), (self._index, *key), self._index)

    def _content_parts(self, parts: list[Json]) -> Iterator[Slot]:
        for position, part in enumerate(parts):
            if part.get("text"):
                key = ("content", position) if position else ("content",)
                yield self._text(part, "text", key, self._call.answer_kind)
            for field in [field for field in part if field not in ("type", "text")]:
                yield from self._vendors(part, field, position)

    def _vendors(self, owner: Json, field: str, position: int | None = None) -> Iterator[Slot]:
        value, key = owner[field], (self._index, "vendor", position)
        plain = isinstance(value, str)
        if not (_REASONING.search(field) or (plain and self._streamed)):
            yield from other_slots(owner, owner.keys() - {field}, key, self._index)
            return
        if plain and not _REASONING.search(field) and self._is_label(field, value):
            return
        signed = field in _SIGNED
        needed = signed and bool(self._call.tools if self._streamed else owner.get("tool_calls"))
        text, kind = text_in(value), Kind.REASONING
        part = Part((*key, field), text, kind, self._index, signed=signed, needed=needed)
        yield Slot(part, owner, field, None if plain else nothing, self._streamed)

    def _is_label(self, field: str, value: str) -> bool:
        """A word that each chunk repeats is judged once: joined up, it would never end."""
        repeated, self._labels[field] = self._labels.get(field) == value, value
        return repeated and len(value) > 2 and " " not in value
