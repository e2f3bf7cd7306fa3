"""Streams of Responses events, in which a text comes as deltas and then whole four more times."""

import copy
import uuid
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

from safeguard.wire import Event, Kind, Stop, Tokens, Usage, add_usage
from safeguard_adapters.formats.relay import Received, Relay
from safeguard_adapters.formats.slots import (
    Json,
    Key,
    Slot,
    blanked,
    nothing,
    other_slots,
    text_slot,
    usage_of,
    without_text,
)

if TYPE_CHECKING:
    from safeguard_adapters.formats.responses import Responses

FILTERED = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}

# For each pair of `.delta` and `.done` events: the field that holds the whole text, and its kind.
_TEXTS = {
    "response.output_text": ("text", None),
    "response.refusal": ("refusal", Kind.PROSE),
    "response.reasoning_text": ("text", Kind.REASONING),
    "response.reasoning_summary_text": ("text", Kind.REASONING),
    "response.function_call_arguments": ("arguments", Kind.JSON),
    "response.mcp_call_arguments": ("arguments", Kind.JSON),
    "response.custom_tool_call_input": ("input", Kind.DATA),
    "response.code_interpreter_call_code": ("code", Kind.DATA),
}
# For each type of part: the stems of its own events and of its text's.
_PARTS = {
    "output_text": ("response.content_part", "response.output_text"),
    "refusal": ("response.content_part", "response.refusal"),
    "reasoning_text": ("response.content_part", "response.reasoning_text"),
    "summary_text": ("response.reasoning_summary_part", "response.reasoning_summary_text"),
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def message_item(text: str) -> Json:
    item = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    part = {"type": "output_text", "text": text, "annotations": []}
    return item | {"status": "incomplete", "content": [part]}


def drop_copies(slot: Slot) -> bool:
    """Empty the lists beside a changed text: its logprobs, and annotations that point into it."""
    owner = slot.owner
    stale = (
        [] if slot.erase else [field for field in ("logprobs", "annotations") if owner.get(field)]
    )
    owner.update({field: nothing(owner[field]) for field in stale})
    return bool(stale)


def _part_key(event: Json) -> Key | None:
    if "content_index" in event:
        return event.get("output_index"), "content", event["content_index"]
    if "summary_index" in event:
        return event.get("output_index"), "summary", event["summary_index"]
    return None


class ResponsesRelay(Relay):
    def __init__(self, call: "Responses") -> None:
        super().__init__()
        self._call = call
        self._names: dict[int, str] = {}
        self._indexes: dict[object, int] = {}  # by item id, for a server that sends none
        self._keys: defaultdict[object, set[Hashable]] = defaultdict(set)
        self._counts: Json | None = None
        # Of what has been delivered, so that a stop can close it:
        self._number = -1
        self._response: Json | None = None
        self._items: dict[int, Json] = {}
        self._open: set[int] = set()
        self._parts: dict[Key, tuple[Json, list[str]]] = {}  # unfinished, each with its deltas

    def read(self, data: Json, source: Any) -> list[Event[Received]]:
        if "output_index" not in data and ("item" in data or "item_id" in data):
            self._locate(data)
        event = self.event(data, list(self._slots(data)), source, choice=0, usage=self._usage(data))
        self._counts = self._usage(data) or self._counts
        kind, index = data.get("type") or "", data.get("output_index")
        self._keys[index].update(part.key for part in event.deltas)
        event.more = self.on_trial and kind.endswith(".done")
        if kind == "response.output_item.done":
            event.ends = tuple(self._keys.pop(index))
        elif kind in _ENDINGS:
            event.ends = [key for keys in self._keys.values() for key in keys]
        elif kind.startswith("response.image_generation_call."):
            event.unchecked = ("image",)
        return [event]

    def _locate(self, data: Json) -> None:
        """Add the indexes that llama.cpp's server leaves out. It has one part to an item."""
        item = data.get("item") or {}
        known = data.get("item_id") or item.get("id") or item.get("call_id")
        data["output_index"] = self._indexes.setdefault(known, len(self._indexes))
        stem = data["type"].rpartition(".")[0]
        if any(stem in stems for stems in _PARTS.values()):
            data.setdefault("summary_index" if "summary" in stem else "content_index", 0)

    def _slots(self, data: Json) -> Iterator[Slot]:
        stem, _, stage = (data.get("type") or "").rpartition(".")
        index: Any = data.get("output_index")
        if stem in _TEXTS:
            field, kind = _TEXTS[stem]
            key, name = _part_key(data) or (index, field), self._names.get(index, "")
            field, kind = "delta" if stage == "delta" else field, kind or self._call.answer_kind
            yield text_slot(data, field, key, kind, adds=stage == "delta", name=name)
            yield from other_slots(data, (field, "name"), key)
        elif field := next(filter(data.get, ("part", "item", "response")), ""):
            for slot in self._embedded(data, field):
                slot.adds = stage == "added" and not slot.erase and slot.field != "name"
                yield slot
            yield from other_slots(data, (field,))
        elif stem in ("response.audio", "response.audio.transcript"):
            # The sound carries no text of its own, and waits for the verdict on its transcript.
            owner = data if stem.endswith("transcript") else {}
            yield text_slot(owner, "delta", ("audio",), Kind.DATA, adds=True)
        elif isinstance(data.get("delta"), str):
            key = (index, stem, data.get("command_index"))
            yield text_slot(data, "delta", key, Kind.DATA, adds=True)
            yield from other_slots(data, ("delta",), key)
        elif "annotation" in data:
            yield from other_slots(data, (), _part_key(data) or ())
        else:
            yield from other_slots(data, (), (index,), erase=blanked)

    def _embedded(self, data: Json, field: str) -> Iterator[Slot]:
        value = data[field]
        if field == "response":
            return self._call.slots(value)
        if field == "item":
            self._names[data["output_index"]] = str(value.get("name") or "")
            return self._call.item_slots(value, data["output_index"])
        reasoning = value.get("type") in ("summary_text", "reasoning_text")
        return self._call.part_slots(value, _part_key(data) or (), reasoning)

    def _usage(self, data: Json) -> Json | None:
        return usage_of(data.get("response") or {})

    def _piece(self, data: Json, slot: Slot, text: str) -> list[Any]:
        # A background stream resumes by sequence number, so it must keep the provider's.
        if slot.field != "delta" or self._call.body.get("background") or not self._call.body:
            return []
        piece: Json = without_text(data) | {"delta": text}
        if "logprobs" in piece:
            piece["logprobs"] = []
        return [self._record(piece, piece)]

    def _passes(self, tokens: Tokens[Received]) -> bool:
        joined = tokens.expand("".join(tokens.texts), tokens.sources[-1]).data
        due = self._number + len(tokens.texts)
        if self.altered or joined.get("sequence_number", due) != due:
            return False
        self._record(joined, None)
        return True

    def _deliver(self, received: Received, touched: bool) -> list[Any]:
        data = received.data
        if "annotation" in data and (not data["annotation"] or _part_key(data) in self.altered):
            return []
        if self.altered:
            for slot in received.slots:
                touched |= slot.part.key in self.altered and drop_copies(slot)
        if response := data.get("response"):
            touched |= self._call.hide_addition(response)
        return [self._record(data, data if touched else received.source)]

    def _record(self, data: Json, source: Any) -> Any:
        """Note what an event opens and closes, and keep sequence numbers rising."""
        kind, key = data.get("type") or "", _part_key(data)
        if key in self._parts and kind.endswith(".delta"):
            self._parts[key][1].append(data.get("delta") or "")
        elif data.get("response"):
            self._response = data["response"]
        elif data.get("item"):
            self._items[data["output_index"]] = copy.deepcopy(data["item"])
            (self._open.add if kind.endswith(".added") else self._open.discard)(
                data["output_index"]
            )
        elif key and data.get("part") and kind.endswith(".added"):
            self._parts[key] = data["part"], []
        elif key and data.get("part"):
            self._parts.pop(key, None)
            self._place(key, data["part"])
        if not isinstance(number := data.get("sequence_number"), int):
            return source
        self._number = max(number, self._number + 1)
        return source if number == self._number else data | {"sequence_number": self._number}

    def _place(self, key: Key, part: Json) -> None:
        index, field, position = key
        if item := self._items.get(index):
            item[field] = [*(item.get(field) or [])[:position], part]

    def _stop(self, stop: Stop, spent: Usage) -> list[Any]:
        # Each event is recorded before the next is made, since that one builds on it.
        numbered = (event | {"sequence_number": 0} for event in self._closing(stop.text, spent))
        return [self._record(event, event) for event in numbered]

    def _closing(self, text: str, spent: Usage) -> Iterator[Json]:
        blank = self._call.blank()
        if self._response is None:
            yield {"type": "response.created", "response": blank}
        if text:
            yield from self._say(text)
        yield from self._close_items()
        usage = add_usage(self._counts or blank["usage"], spent)
        ending = FILTERED | {"output": list(self._items.values()), "usage": usage}
        yield {"type": self._call.stop_event, "response": (self._response or blank) | ending}

    def _say(self, text: str) -> Iterator[Json]:
        """Add to the open text, or to a new one."""
        texts = (key for key, (part, _) in self._parts.items() if part.get("type") == "output_text")
        if (key := next(texts, None)) is None:
            yield from self._close_items()
            item, index = message_item(""), max(self._items, default=-1) + 1
            key, opened = (index, "content", 0), item | {"status": "in_progress", "content": []}
            yield {"type": "response.output_item.added", "output_index": index, "item": opened}
            yield self._about(key, "response.content_part.added", part=item["content"][0])
        yield self._about(key, "response.output_text.delta", delta=text, logprobs=[])

    def _close_items(self) -> Iterator[Json]:
        for key, (part, deltas) in list(self._parts.items()):
            own, stem = _PARTS.get(part.get("type") or "", _PARTS["output_text"])
            field = _TEXTS[stem][0]
            whole = {field: (part.get(field) or "") + "".join(deltas)}
            logprobs: Json = {"logprobs": []} if stem == "response.output_text" else {}
            yield self._about(key, f"{stem}.done", **whole, **logprobs)
            yield self._about(key, f"{own}.done", part=part | whole)
        for index in sorted(self._open):
            item = self._items[index] | {"status": "incomplete"}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}

    def _about(self, key: Key, kind: str, **fields: Any) -> Json:
        index, field, position = key
        item_id = self._items.get(index, {}).get("id")
        place = {"item_id": item_id, "output_index": index, f"{field}_index": position}
        return {"type": kind, **place, **fields}
