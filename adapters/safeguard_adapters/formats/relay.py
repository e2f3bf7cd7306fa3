"""What the translators of all wire formats share: passing a stream through the guard."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from safeguard.wire import Drop, Emit, Event, Output, Stop, Tokens, Usage, add_usage
from safeguard_adapters.formats.slots import Json, Slot


@dataclass(slots=True)
class Received:
    """One of the provider's events, and what it was decoded from."""

    data: Json
    slots: Sequence[Slot]
    source: Any
    # Set when the relay needs the text of the tokens that follow, which it does not get to read.
    kept: list[str] | None = None


Step: TypeAlias = Output[Received]


def sources(step: Step) -> list[Any]:
    """The provider's own events that a step stands for."""
    if isinstance(step, Tokens):
        return step.sources
    return [step.raw.source] if isinstance(step, Emit) else []


class Relay(ABC):
    """One attempt's stream. Reading runs ahead of writing by whatever the guard holds back."""

    def __init__(self) -> None:
        self.dropped: set[Hashable] = set()
        self.altered: set[Hashable] = set()  # parts whose delivered text is not the provider's
        # Until anything is written, the attempt may be abandoned. A closing event then claims
        # that `more` has come, so that the usage, which follows at once, is read in time.
        self.on_trial = True
        # Of the event that is being released in pieces: the text so far, and any not yet sent.
        self._early: dict[Hashable, str] = {}
        self._unsent: dict[Hashable, str] = {}

    @staticmethod
    def event(data: Json, slots: Sequence[Slot], source: Any, **more: Any) -> Event[Received]:
        deltas = [slot.part for slot in slots if slot.adds]
        repeats = [slot.part for slot in slots if not slot.adds]
        return Event(Received(data, slots, source), deltas, repeats, **more)

    def write(self, step: Step, spent: Usage) -> list[Any]:
        self.on_trial = False
        if isinstance(step, Tokens):
            if self._passes(step):
                return step.sources
            singles = (Emit(raw, {}) for raw in map(step.expand, step.texts, step.sources))
            return [event for single in singles for event in self.write(single, spent)]
        if type(step) is Emit and not (step.texts or self.dropped or spent):
            return self._deliver(step.raw, False)
        if isinstance(step, Drop):
            self.dropped.add(step.key)
            return []
        if isinstance(step, Stop):
            return self._stop(step, spent)
        if step.partial:
            return self._write_early(step)
        received = step.raw
        touched = bool(step.texts or self.dropped) and self._edit(step)
        if spent and (usage := self._usage(received.data)):
            # Only the counts that this event states: Anthropic spreads them over two.
            stated = {name: spent[name] for name in spent if usage.get(name) is not None}
            usage.update(add_usage(usage, stated))
            touched = True
        return self._deliver(received, touched)

    def _write_early(self, step: Emit[Received]) -> list[Any]:
        events = []
        for slot in step.raw.slots:
            key = slot.part.key
            if text := step.texts.get(key):
                self._early[key] = self._early.get(key, "") + text
                if pieces := self._piece(step.raw.data, slot, text):
                    events += pieces
                else:
                    self._unsent[key] = self._unsent.get(key, "") + text
        return events

    def _edit(self, step: Emit[Received]) -> bool:
        touched = False
        for slot in step.raw.slots:
            key = slot.part.key
            if key in step.texts:
                text = step.texts[key]
                altered = self._early.pop(key, "") + text != slot.part.text
                text = self._unsent.pop(key, "") + text
            else:
                text, altered = slot.part.text, bool(slot.erase) and key in self.dropped
            if altered:
                self.altered.add(key)
            if altered or not (slot.erase or text == slot.part.text):
                slot.write(text)
                touched = True
        return touched

    @abstractmethod
    def read(self, data: Json, source: Any) -> list[Event[Received]]: ...

    @abstractmethod
    def _usage(self, data: Json) -> Json | None: ...

    @abstractmethod
    def _piece(self, data: Json, slot: Slot, text: str) -> list[Any]:
        """Events that carry only this much of an event's text. Empty if it cannot be split."""

    @abstractmethod
    def _passes(self, tokens: Tokens[Received]) -> bool:
        """Whether `_deliver` would leave each as it is. If so, they count as delivered."""

    @abstractmethod
    def _deliver(self, received: Received, touched: bool) -> list[Any]:
        """The event, less any copies of altered text. Its source, if it is still untouched."""

    @abstractmethod
    def _stop(self, stop: Stop, spent: Usage) -> list[Any]:
        """The provider's own events for ending a choice early."""
