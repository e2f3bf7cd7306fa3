"""The events that make up nearly all of a stream: one more token of one text."""

from collections.abc import Callable, Sequence
from typing import Any

from safeguard.wire import Event, Part
from safeguard_adapters.formats.relay import Received
from safeguard_adapters.formats.slots import Json, Slot


class Pattern:
    """An event that only added to a text. One that equals it but for that text means the same."""

    def __init__(self, like: Received, decode: Callable[[Any], Json]) -> None:
        [slot] = like.slots
        self.data, self.kept, self.part, self.field = like.data, like.kept, slot.part, slot.field
        self.path = _path(like.data, slot.owner) or []  # the keys that lead to the text's object
        self._decode = decode

    @classmethod
    def of(
        cls, events: Sequence[Event[Received]], decode: Callable[[Any], Json]
    ) -> "Pattern | None":
        """`events` is what a translator made of one source, and `decode` reads such a source."""
        if len(events) != 1 or len((event := events[0]).raw.slots) != 1:
            return None
        [slot] = event.raw.slots
        if not (slot.adds and slot.part.text) or slot.erase:
            return None
        if event.repeats or event.ends or event.usage or event.unchecked or event.more:
            return None
        return cls(event.raw, decode)

    def expand(self, text: str, source: Any) -> Received:
        """What the translator would have made of a token. It may have added keys at the top."""
        data = owner = self.data | self._decode(source)
        for step in self.path:
            owner = owner[step]
        owner[self.field], like = text, self.part
        part = Part(like.key, text, like.kind, like.choice, like.name, like.signed, like.needed)
        return Received(data, (Slot(part, owner, self.field, adds=True),), source)


def _path(value: Any, owner: Json) -> list[Any] | None:
    if value is owner:
        return []
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict | list) and (rest := _path(inner, owner)) is not None:
            return [step, *rest]
    return None
