"""From LiteLLM's chunk objects to the engine's events, without dumping each token's to a dict."""

import copy
from typing import Any

from safeguard.wire import Input, Tokens
from safeguard_adapters.formats import Call, Json
from safeguard_adapters.formats.pattern import Pattern
from safeguard_adapters.formats.relay import Received
from safeguard_adapters.litellm.objects import decoded


class Chunks:
    """Gives each chunk to the translator, unless only its text differs from the last one's."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._tokens: Tokens[Received] | None = None
        self._path: list[Any] = []
        self._rest: list[Json] = []

    def read(self, chunk: Any) -> list[Input[Received]]:
        if tokens := self._tokens:
            text, rest = _parted(chunk, self._path)
            if text and rest == self._rest:
                tokens.add(text, chunk)
                return [tokens] if tokens.room <= 0 else []
        events, self._tokens = self._call.read(decoded(chunk), chunk), None
        if (pattern := Pattern.of(events, decoded)) and pattern.kept is None:
            self._path = [*pattern.path, pattern.field]
            text, rest = _parted(chunk, self._path)
            values = (value for fields in rest for value in fields.values())
            if text == pattern.part.text and all(isinstance(v, str | int) or not v for v in values):
                self._tokens, self._rest = Tokens(pattern.expand), copy.deepcopy(rest)
        return [*events]


def _parted(value: Any, path: list[Any]) -> tuple[str, list[Json]]:
    """The text at this path, if any, and the other fields of each object on the way to it."""
    rest = []
    try:
        for step in path:
            if type(step) is int:
                [value] = value
            else:
                rest.append(fields := {**value.__dict__, **(value.__pydantic_extra__ or {})})
                value = fields.pop(step)
    except (AttributeError, LookupError, TypeError, ValueError):
        return "", []
    # The provider's padding and counter differ from one chunk to the next.
    top = rest[0]
    if type(padding := top.get("obfuscation")) is str and " " not in padding:
        del top["obfuscation"]
    if type(top.get("sequence_number")) is int:
        del top["sequence_number"]
    return value if type(value) is str else "", rest
