"""Streams of Anthropic's message events."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any

from safeguard.wire import Event, Kind, Part, Stop, Tokens, Usage, add_usage
from safeguard_adapters.formats.relay import Received, Relay
from safeguard_adapters.formats.slots import (
    Json,
    Slot,
    blanked,
    other_slots,
    text_slot,
    usage_of,
    without_text,
)

if TYPE_CHECKING:
    from safeguard_adapters.formats.messages import Messages


class MessagesRelay(Relay):
    """Blocks that end up empty are left out, so later ones are numbered anew."""

    def __init__(self, call: "Messages", cautious: bool) -> None:
        super().__init__()
        self._call, self._cautious = call, cautious
        self._thoughts: list[str] = []  # cleared as dispensable, which a tool call would change
        self._names: dict[int, str] = {}
        self._keys: defaultdict[int, set[Hashable]] = defaultdict(set)
        self._counts: Json = {"output_tokens": 0}
        # Of what has been delivered:
        self._started = False
        self._numbers: dict[int, int] = {}  # each block's index, by the provider's
        self._open: dict[int, str] = {}  # the type of each unfinished block
        self._waiting: dict[int, list[Received]] = {}  # text blocks with no text yet

    def read(self, data: Json, source: Any) -> list[Event[Received]]:
        event = self.event(data, list(self._slots(data)), source, choice=0, usage=self._usage(data))
        if not self._cautious:
            if signed := [part.text for part in event.deltas if part.signed]:
                self._thoughts += signed
                event.raw.kept = self._thoughts
            if self._thoughts and (data.get("content_block") or {}).get("type") == "tool_use":
                text, self._thoughts = "".join(self._thoughts), []
                thought = Part("thoughts", text, Kind.REASONING, signed=True, needed=True)
                event.repeats = [*event.repeats, thought]
        self._counts |= {name: n for name, n in (event.usage or {}).items() if n is not None}
        if "index" in data:
            self._keys[data["index"]].update(part.key for part in event.deltas)
            if data.get("type") == "content_block_stop":
                event.ends, event.more = tuple(self._keys.pop(data["index"])), self.on_trial
        return [event]

    def _slots(self, data: Json) -> Iterator[Slot]:
        kind = data.get("type")
        if kind == "content_block_delta":
            yield from self._delta_slots(data["delta"], data["index"])
            yield from other_slots(data, ("delta",))
        elif kind == "content_block_start":
            yield from self._start_slots(data["content_block"], data["index"])
            yield from other_slots(data, ("content_block",))
        elif kind == "message_start":
            yield from self._call.slots(data["message"])
            yield from other_slots(data, ("message",))
        elif kind == "message_delta":
            yield from other_slots(data["delta"], ("stop_sequence", "container"))
            yield from other_slots(data, ("delta",))
        else:
            yield from other_slots(data, (), erase=blanked)

    def _start_slots(self, block: Json, index: int) -> Iterator[Slot]:
        self._names[index] = name = str(block.get("name") or "")
        for slot in self._call.block_slots(block, index, self._cautious):
            if slot.field == "input" and not block.get("input"):
                slot = Slot(Part(slot.part.key, "", Kind.JSON, name=name), {}, "input", adds=True)
            elif slot.field == block.get("type"):
                slot.adds = True
            yield slot

    def _delta_slots(self, delta: Json, index: int) -> Iterator[Slot]:
        call = self._call
        for field, value in delta.items():
            if field == "text":
                yield text_slot(delta, field, (index, field), call.answer_kind, adds=True)
            elif field == "thinking":
                flags = {"signed": True, "needed": self._cautious}
                yield text_slot(delta, field, (index, field), Kind.REASONING, adds=True, **flags)
            elif field == "partial_json":
                name = self._names.get(index, "")
                yield text_slot(delta, field, (index, "input"), Kind.JSON, adds=True, name=name)
            elif field == "content" and isinstance(value, str):
                yield text_slot(delta, field, (index, field), Kind.DATA, adds=True)
            elif field != "type":
                yield from other_slots(delta, delta.keys() - {field}, (index,))

    def _usage(self, data: Json) -> Json | None:
        return usage_of(data["message"] if data.get("type") == "message_start" else data)

    def _piece(self, data: Json, slot: Slot, text: str) -> list[Any]:
        if data.get("type") != "content_block_delta":
            return []
        piece = without_text(data) | {"delta": {"type": slot.owner.get("type"), slot.field: text}}
        return self._deliver(Received(piece, (), piece), True)

    def _passes(self, tokens: Tokens[Received]) -> bool:
        numbers = self._numbers
        return not (self._waiting or self.dropped) and list(numbers) == list(numbers.values())

    def _deliver(self, received: Received, touched: bool) -> list[Any]:
        data = received.data
        kind, index = data.get("type"), data.get("index")
        if touched:
            received.source = data
        if index is None:
            self._started |= kind == "message_start"
            return [received.source]
        delta, block = data.get("delta") or {}, data.get("content_block") or {}
        lost_citation = delta.get("type") == "citations_delta" and not delta.get("citation")
        if lost_citation or (index, "thinking") in self.dropped:
            return []
        if block.get("type") == "text":
            self._waiting[index] = []
        if (waiting := self._waiting.get(index)) is None:
            return [self._numbered(received)]
        waiting.append(received)
        if kind == "content_block_stop" and (index, "text") in self.altered:
            del self._waiting[index]
            return []
        if kind == "content_block_stop" or (delta.get("text") or block.get("text") or "").strip():
            return [self._numbered(event) for event in self._waiting.pop(index)]
        return []

    def _numbered(self, received: Received) -> Any:
        data = received.data
        number = self._numbers.setdefault(data["index"], len(self._numbers))
        if data.get("type") == "content_block_start":
            self._open[number] = data["content_block"].get("type")
        elif data.get("type") == "content_block_stop":
            self._open.pop(number, None)
        return received.source if number == data["index"] else data | {"index": number}

    def _stop(self, stop: Stop, spent: Usage) -> list[Any]:
        events: list[Json] = []
        if not self._started:
            events.append({"type": "message_start", "message": self._call.blank()})
        if stop.text:
            index = next((n for n, kind in self._open.items() if kind == "text"), None)
            if index is None:
                events += [{"type": "content_block_stop", "index": n} for n in self._open]
                index, block = len(self._numbers), {"type": "text", "text": ""}
                self._open = {index: "text"}
                events.append(
                    {"type": "content_block_start", "index": index, "content_block": block}
                )
            delta = {"type": "text_delta", "text": stop.text}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        ending = {"stop_reason": "refusal", "stop_sequence": None}
        return [
            *events,
            *({"type": "content_block_stop", "index": n} for n in self._open),
            {"type": "message_delta", "delta": ending, "usage": add_usage(self._counts, spent)},
            {"type": "message_stop"},
        ]
