"""Streams of chat and legacy completion chunks."""

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from safeguard.wire import Event, Stop, Tokens, Usage, add_usage
from safeguard_adapters.formats.choices import HEAD, Choice
from safeguard_adapters.formats.relay import Received, Relay
from safeguard_adapters.formats.slots import Json, Slot, other_slots, usage_of

if TYPE_CHECKING:
    from safeguard_adapters.formats.chat import Chat

_IDENTITY = ("id", "object", "created", "model", "system_fingerprint", "service_tier")


class ChatRelay(Relay):
    def __init__(self, call: "Chat") -> None:
        super().__init__()
        self._call = call
        self._wants_usage = bool((call.body.get("stream_options") or {}).get("include_usage"))
        self._latest: Json = {}  # the last chunk with a choice
        self._counts: Json | None = None
        self._choices: dict[int, Choice] = {}
        self._open: defaultdict[int, dict[Hashable, None]] = defaultdict(dict)
        self._introduced: set[int] = set()  # choices whose role has been delivered
        self._changed: set[int] = set()

    def read(self, data: Json, source: Any) -> list[Event[Received]]:
        choices = data.get("choices") or ()
        if len(choices) > 1:
            # Each choice waits for its own verdict, so each needs its own chunk.
            chunks = [self._chunk(data, choice) for choice in choices[:-1]]
            chunks.append(data | {"choices": choices[-1:]})
            return [event for chunk in chunks for event in self.read(chunk, chunk)]
        usage = usage_of(data)
        self._counts = usage or self._counts
        if not choices:
            return [self.event(data, list(other_slots(data, HEAD)), source, usage=usage)]
        self._latest, choice = data, choices[0]
        index = int(choice.get("index") or 0)
        if (reader := self._choices.get(index)) is None:
            reader = self._choices[index] = Choice(self._call, index, streamed=True)
        slots = [*reader.slots(choice), *other_slots(data, HEAD, (index,), index)]
        event = self.event(data, slots, source, choice=index, usage=usage)
        event.unchecked = reader.unchecked(choice)
        self._open[index].update((part.key, None) for part in event.deltas)
        if choice.get("finish_reason"):
            event.ends = tuple(self._open.pop(index))
            event.more = self.on_trial and self._wants_usage and not usage
        return [event]

    def _usage(self, data: Json) -> Json | None:
        return usage_of(data)

    @staticmethod
    def _chunk(like: Json, *choices: Json) -> Json:
        return {name: like[name] for name in _IDENTITY if name in like} | {"choices": list(choices)}

    def _piece(self, data: Json, slot: Slot, text: str) -> list[Any]:
        choice, index = data["choices"][0], slot.part.choice
        if slot.erase or not (slot.owner is choice or slot.owner is choice.get("delta")):
            return []
        piece: Json = {slot.field: text}
        if slot.owner is not choice:
            # The SDK's accumulator joins strings, so the role must come first and only once.
            role = {"role": slot.owner.pop("role")} if slot.owner.get("role") else {}
            piece = {"delta": role | piece}
        self._introduced.add(index)
        return [self._chunk(data, {"index": index, **piece, "finish_reason": None})]

    def _passes(self, tokens: Tokens[Received]) -> bool:
        return not self._changed

    def _deliver(self, received: Received, touched: bool) -> list[Any]:
        data = received.data
        for choice in data.get("choices") or ():
            index = int(choice.get("index") or 0)
            self._introduced.add(index)
            if touched and any(slot.part.key in self.altered for slot in received.slots):
                self._changed.add(index)
            if index in self._changed:
                touched |= self._choices[index].drop_copies(choice)
        return [data if touched else received.source]

    def _stop(self, stop: Stop, spent: Usage) -> list[Any]:
        call = self._call
        like = self._latest or call.blank() | {"object": call.chunk_object}
        said = call.choice(stop.choice, stop.text, None, "delta")
        end = call.choice(stop.choice, "", "content_filter", "delta")
        if "delta" in end:
            end["delta"] = {}
            if stop.choice in self._introduced:
                del said["delta"]["role"]
        chunks = [self._chunk(like, said), self._chunk(like, end)]
        if stop.last and self._wants_usage:
            # Callers read this chunk without looking, so it comes even if the counts never did.
            usage = add_usage(self._counts or call.blank()["usage"], spent)
            chunks.append(self._chunk(like) | {"usage": usage})
        return chunks
