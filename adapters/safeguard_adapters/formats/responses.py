"""OpenAI's Responses."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from safeguard.wire import Kind, Message, Prompt, Request
from safeguard_adapters.formats.call import Call
from safeguard_adapters.formats.conversation import (
    CALLERS_ROLES,
    extended,
    read_messages,
    rewritten,
    text_of,
)
from safeguard_adapters.formats.responses_stream import (
    FILTERED,
    ResponsesRelay,
    drop_copies,
    message_item,
)
from safeguard_adapters.formats.slots import Json, Key, Slot, blanked, other_slots, text_slot

_CLIENT_TOOLS = frozenset(
    {"function", "custom", "namespace", "local_shell", "apply_patch"}
    | {"computer", "computer_use_preview"}
)
# A stored prompt may bring server tools that the request does not show.
_SERVER_STATE = ("conversation", "background", "prompt")
# What a response repeats of its request.
_ECHOED = frozenset(
    {"instructions", "metadata", "prompt", "reasoning", "text", "tool_choice", "tools", "user"}
    | {"prompt_cache_key", "prompt_cache_retention", "safety_identifier", "truncation", "output"}
)
_STREAMED = {"arguments": Kind.JSON, "input": Kind.DATA, "code": Kind.DATA}
_RESULTS = frozenset({"output", "outputs", "result", "results", "error"})
_LABELS = frozenset({"name", "namespace", "server_label", "tools"})


class Responses(Call):
    """A call to `/responses`. The first of the request's messages is `instructions`."""

    # The event that ends a stream which the guard stops.
    stop_event = "response.incomplete"
    _instructed = False

    def _describe(self, chat_model: Any) -> Request:
        body = self.body
        given = body.get("input") or ()
        self._input = [{"role": "user", "content": given}] if isinstance(given, str) else given
        local = all(tool.get("type") in _CLIENT_TOOLS for tool in self.tools)
        return Request(
            [Message("system", text_of(body.get("instructions"))), *read_messages(self._input)],
            str(body.get("model") or ""),
            repeatable=local and not any(map(body.get, _SERVER_STATE)),
            structured=_wants_json(body),
            chat_model=chat_model,
        )

    def _steer(self, prompt: Prompt) -> Json:
        fields: Json = {}
        items = rewritten(self._input, prompt.rewrites, 1)
        if prompt.rewrites:
            fields["input"] = items
        if prompt.addition and self.body.get("prompt") and not self.body.get("instructions"):
            # New instructions could take the place of the stored prompt's.
            fields["input"] = [{"role": "developer", "content": prompt.addition}, *items]
        elif prompt.addition:
            fields["instructions"] = extended(self.body.get("instructions"), prompt.addition)
            self._instructed = True
        return fields

    def _ask(self, messages: Sequence[Mapping[str, str]]) -> Json:
        return {"input": [dict(message) for message in messages], "store": False}

    def slots(self, data: Json) -> Iterator[Slot]:
        if _wants_json(data):  # A stored response comes without its request.
            self.answer_kind = Kind.JSON
        for index, item in enumerate(data.get("output") or ()):
            yield from self.item_slots(item, index)
        yield from other_slots(data, _ECHOED)

    def item_slots(self, item: Json, index: int) -> Iterator[Slot]:
        kind, key = item.get("type"), (index,)
        if kind in ("message", "reasoning"):
            if item.get("role") in CALLERS_ROLES:
                return
            for field in "summary", "content":
                for position, part in enumerate(item.get(field) or ()):
                    yield from self.part_slots(part, (index, field, position), kind == "reasoning")
            yield from other_slots(item, ("summary", "content"), key)
            return
        if kind in ("function_call", "custom_tool_call"):
            yield from self.name_slots(item, key)
        for field, how in _STREAMED.items():
            if field in item:
                yield text_slot(item, field, (index, field), how, name=str(item.get("name") or ""))
        yield from other_slots(item, _STREAMED.keys() | _RESULTS | _LABELS, key, kind=Kind.DATA)
        # A rude page among a search's results should not cost the answer.
        yield from other_slots(item, item.keys() - _RESULTS, key, erase=blanked)

    def part_slots(self, part: Json, key: Key, reasoning: bool) -> Iterator[Slot]:
        if part.get("type") == "refusal":
            field, kind = "refusal", Kind.PROSE
        else:
            field, kind = "text", Kind.REASONING if reasoning else self.answer_kind
        yield text_slot(part, field, key, kind)
        yield from other_slots(part, (field,), key)

    def _unchecked(self, data: Json) -> Sequence[str]:
        kinds = [item.get("type") for item in data.get("output") or ()]
        return ["image"] if "image_generation_call" in kinds else []

    def _echoes(self, data: Json) -> bool:
        return self._instructed and bool(data.get("instructions"))

    def hide_addition(self, data: Json) -> bool:
        """Put the caller's own instructions back in a response, if it shows the guard's."""
        if shown := self._echoes(data):
            data["instructions"] = self.body.get("instructions")
        return shown

    def _tidy(self, data: Json, changed: Sequence[Slot]) -> None:
        self.hide_addition(data)
        for slot in changed:
            drop_copies(slot)
        # The item stays, since the provider wants it back with its id and encrypted content.
        for item in data.get("output") or ():
            if item.get("type") == "reasoning":
                for field in filter(item.get, ("summary", "content")):
                    item[field] = [part for part in item[field] if part.get("text") is not None]

    def _withhold(self, data: Json, choice: int, message: str) -> None:
        data.update(FILTERED, output=[message_item(message)])

    def blank(self) -> Json:
        return {
            "id": f"safeguard-{uuid.uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "model": self.request.model,
            "status": "in_progress",
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 0,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": 0,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 0,
            },
        }

    def _new_relay(self) -> ResponsesRelay:
        return ResponsesRelay(self)


def _wants_json(data: Json) -> bool:
    """Whether a request, or a response's echo of it, asks for JSON."""
    wanted = (data.get("text") or {}).get("format") or {}
    return wanted.get("type") in ("json_object", "json_schema")
