"""A short cut for the events that make up nearly all of a stream: one more token of one text."""

from typing import Any

from safeguard.wire import Event, Part
from safeguard_adapters.formats.relay import Received
from safeguard_adapters.formats.slots import Json, Slot

# The provider's padding and counter, which differ from one event to the next.
_VARYING = ("obfuscation", "sequence_number")


class Pattern:
    """An event that only added to a text. One that equals it but for that text means the same."""

    def __init__(self, event: Event[Received], slot: Slot, path: list[Any]) -> None:
        self._choice, self._part, self._field, self._path = (
            event.choice,
            slot.part,
            slot.field,
            path,
        )
        # Copied down to the text, since delivering an event may edit it.
        self._data = owner = dict(event.raw.data)
        for step in path:
            owner[step] = owner[step].copy()
            owner = owner[step]
        self._owner = owner
        self._varying = [field for field in _VARYING if field in self._data]

    @classmethod
    def of(cls, event: Event[Received]) -> "Pattern | None":
        slots = event.raw.slots
        if len(slots) != 1 or event.ends or event.usage or event.unchecked or event.more:
            return None
        [slot] = slots
        # A relay keeps signed reasoning, so it has to see all of it.
        if not (slot.adds and slot.part.text) or slot.erase or slot.part.signed:
            return None
        path = _path(event.raw.data, slot.owner)
        return None if path is None else cls(event, slot, path)

    def read(self, data: Json, source: Any) -> Event[Received] | None:
        owner: Any = data
        try:
            for step in self._path:
                owner = owner[step]
            text = self._owner[self._field] = owner[self._field]
        except (LookupError, TypeError):
            return None
        for field in self._varying:
            self._data[field] = data.get(field)
        if type(text) is not str or not text or data != self._data:
            return None
        like = self._part
        part = Part(like.key, text, like.kind, like.choice, like.name)
        slots = (Slot(part, owner, self._field, None, True),)
        return Event(Received(data, slots, source), (part,), (), (), self._choice)


def _path(value: Any, owner: Json) -> list[Any] | None:
    if value is owner:
        return []
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict | list) and (rest := _path(inner, owner)) is not None:
            return [step, *rest]
    return None
