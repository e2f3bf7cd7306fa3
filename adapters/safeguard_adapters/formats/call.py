"""What the translators of all wire formats share: one call, and its whole replies."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from safeguard.errors import UnguardedError
from safeguard.wire import Draft, Event, Kind, Outcome, Prompt, Request, Usage
from safeguard_adapters.formats.relay import Received, Relay, Step
from safeguard_adapters.formats.slots import Json, Key, Slot, text_slot, usage_of

# What reading a value of the wrong shape raises.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def unreadable(why: str) -> UnguardedError:
    """The error for a reply that cannot be judged. It must not quote the reply."""
    return UnguardedError(
        f"the provider's reply cannot be judged: {why}. "
        "To read it unguarded, use safeguard.unwrap(client)"
    )


@dataclass(frozen=True, slots=True)
class Reply:
    """One attempt's reply, and what it was decoded from."""

    data: Json
    slots: Sequence[Slot]
    source: Any


class Call(ABC):
    """One call of the application's. For a stored reply, the body is empty."""

    def __init__(self, body: Json, chat_model: Any = None) -> None:
        self.body = body
        self.tools: list[Any] = [tool for tool in body.get("tools") or () if hasattr(tool, "get")]
        self.request = self._describe(chat_model)
        self.answer_kind = Kind.JSON if self.request.structured else Kind.PROSE
        self._relay: Relay | None = None

    def steered(self, prompt: Prompt) -> Json:
        """The body to send for one attempt: the caller's very dict when the prompt is empty."""
        return self.body | self._steer(prompt) if prompt.addition or prompt.rewrites else self.body

    def draft(self, data: Json, source: Any = None) -> Draft[Reply]:
        """Find every text in a whole reply."""
        try:
            slots = [slot for slot in self.slots(data) if slot.part.text]
            unchecked = self._unchecked(data)
        except _MISSHAPEN:
            raise unreadable(f"it is not in the {type(self).__name__} format") from None
        parts = [slot.part for slot in slots]
        return Draft(Reply(data, slots, source), parts, usage_of(data), unchecked)

    def finish(self, outcome: Outcome[Reply]) -> Json | None:
        """The reply with the guard's changes made in place, or None if it stays as it came."""
        changes, report = outcome.changes, outcome.report
        reply = outcome.reply or Reply(self.blank(), (), None)
        if outcome.reply and not changes and report.attempts <= 1 and not self._echoes(reply.data):
            return None
        changed = []
        for slot in reply.slots:
            if slot.part.key in changes.dropped or slot.part.choice in changes.withheld:
                slot.drop()
            elif slot.part.key in changes.texts:
                slot.write(changes.texts[slot.part.key])
            else:
                continue
            changed.append(slot)
        self._tidy(reply.data, changed)
        for choice, message in changes.withheld.items():
            self._withhold(reply.data, choice, message)
        if report.attempts > 1 and report.usage:
            reply.data["usage"] = dict(report.usage)
        return reply.data

    def open(self) -> None:
        """Start on a new attempt's stream."""
        self._relay = self._new_relay()

    def read(self, data: Json | None, source: Any = None) -> list[Event[Received]]:
        """What the engine needs to know of an event. `data` is None for one that has no JSON."""
        assert self._relay, "open() comes first"
        if data is None:
            return [Event(Received({}, (), source))]
        try:
            return self._relay.read(data, data if source is None else source)
        except _MISSHAPEN:
            raise unreadable(f"an event is not in the {type(self).__name__} format") from None

    def write(self, step: Step, spent: Usage | None = None) -> list[Any]:
        """The events to deliver: dicts, but for an untouched one its `source`, if it had one."""
        self._relay = self._relay or self._new_relay()
        try:
            return self._relay.write(step, spent or {})
        except _MISSHAPEN:
            raise unreadable(f"an event is not in the {type(self).__name__} format") from None

    def name_slots(self, owner: Json, key: Key, choice: int = 0) -> Iterator[Slot]:
        """A tool's name is the model's own text when the request did not declare it."""
        name = owner.get("name")
        declared = (tool.get("function") or tool.get("custom") or tool for tool in self.tools)
        if name and all(tool.get("name") != name for tool in declared):
            yield text_slot(owner, "name", (*key, "name", name), Kind.DATA, choice)

    async def complete(
        self,
        post: Callable[[Json], Awaitable[Json]],
        messages: Sequence[Mapping[str, str]],
        *,
        n: int = 1,
        **options: Any,
    ) -> list[str]:
        """Put a judge's or a rewriter's own question to this call's model, unguarded.

        Reasoning models reject most options, so only those that the caller used are sent.
        """
        options = {"max_tokens": 256, "temperature": 0} | options
        options |= dict.fromkeys(_TOKEN_LIMITS, options["max_tokens"])
        used = {name: value for name, value in options.items() if self.body.get(name) is not None}
        asking = type(self)({"model": self.request.model, **used, **self._ask(messages)})
        drafts = [asking.draft(await post(asking.body)) for _ in range(n)]
        return ["".join(p.text for p in draft.parts if p.kind is Kind.PROSE) for draft in drafts]

    @abstractmethod
    def slots(self, data: Json) -> Iterator[Slot]:
        """The places of all texts in a whole reply."""

    @abstractmethod
    def blank(self) -> Json:
        """A reply that says nothing, for when the input is refused and no request is sent."""

    @abstractmethod
    def _describe(self, chat_model: Any) -> Request: ...

    @abstractmethod
    def _steer(self, prompt: Prompt) -> Json:
        """The fields of the body that the prompt changes."""

    @abstractmethod
    def _ask(self, messages: Sequence[Mapping[str, str]]) -> Json: ...

    @abstractmethod
    def _tidy(self, data: Json, changed: Sequence[Slot]) -> None:
        """Take out what copies the changed texts or points into them, and what is now empty."""

    @abstractmethod
    def _withhold(self, data: Json, choice: int, message: str) -> None: ...

    @abstractmethod
    def _new_relay(self) -> Relay: ...

    def _unchecked(self, data: Json) -> Sequence[str]:
        return ()

    def _echoes(self, data: Json) -> bool:
        """Whether the reply shows the guard's addition to the prompt."""
        return False
