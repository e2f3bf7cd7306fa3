"""Where the texts of a reply sit, vendors' own fields included."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

from safeguard.wire import Kind, Part

Json = dict[str, Any]
Key = tuple[Any, ...]

# Fields that hold the provider's identifiers, enumerations and ciphertext, never a model's words.
_OPAQUE = re.compile(
    r"(.*_)?(id|ids|type|role|status|model|object|signatures?|fingerprint|format|b64|tier)"
    r"|.*(finish|stop)_reason|encrypted_.*|content_filter.*|prompt_filter.*"
    r"|obfuscation|phase|provider|caller|created_by|usage|logprobs"
)
_BINARY = re.compile(r"(data:[\w/+.-]+;base64,[\w+/=-]*|[\w+/=-]{256,})", re.ASCII)


@lru_cache(maxsize=1024)
def _names_opaque(field: str) -> bool:
    return _OPAQUE.fullmatch(field) is not None


def _is_opaque(field: str, value: object) -> bool:
    """A model may choose such a name too, but an identifier has no spaces."""
    return _names_opaque(field) and not (isinstance(value, str) and " " in value)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not _BINARY.fullmatch(value)


def text_in(value: Any) -> str:
    """Every string in a value, at any depth, one to a line."""
    if isinstance(value, dict):
        value = [inner for field, inner in value.items() if not _is_opaque(field, inner)]
    if isinstance(value, list):
        return "\n".join(filter(None, map(text_in, value)))
    return value if _is_text(value) else ""


def nothing(value: Any) -> Any:
    """What stands in a dropped field. Removing it would break the caller's attribute access."""
    return [] if isinstance(value, list) else None


def blanked(value: Any) -> Any:
    """The same shape without its text, for fields that the schema requires."""
    if isinstance(value, dict):
        return {k: item if _is_opaque(k, item) else blanked(item) for k, item in value.items()}
    if isinstance(value, list):
        return [blanked(item) for item in value]
    return "" if _is_text(value) else value


@dataclass(slots=True)
class Slot:
    """The place of one text, `owner[field]`."""

    part: Part
    owner: Json
    field: str
    # Set when the text was gathered from a structure, which can be emptied but not edited.
    erase: Callable[[Any], Any] | None = None
    # In a stream: the event adds this text to its part. Otherwise it states the part whole.
    adds: bool = False

    @property
    def key(self) -> Key:
        return cast(Key, self.part.key)

    def write(self, text: str) -> None:
        held = self.owner.get(self.field)
        if self.erase:
            self.drop()
        elif isinstance(held, dict | list):
            self.owner[self.field] = json.loads(text or "{}")
        else:
            self.owner[self.field] = text

    def drop(self) -> None:
        self.owner[self.field] = (self.erase or nothing)(self.owner.get(self.field))


def text_slot(
    owner: Json,
    field: str,
    key: Key,
    kind: Kind,
    choice: int = 0,
    *,
    adds: bool = False,
    **more: Any,
) -> Slot:
    """A field that the format defines. Arguments that arrive as an object are read as JSON."""
    hash(key)  # It holds the provider's ids and indexes, which must fail here if misshapen.
    text = owner.get(field)
    if not isinstance(text, str):
        if text is not None and kind is not Kind.JSON:
            raise TypeError(f"{field} is not a string")
        text = "" if text is None else json.dumps(text, ensure_ascii=False)
    return Slot(Part(key, text, kind, choice, **more), owner, field, None, adds)


def other_slots(
    owner: Json,
    known: Collection[str],
    key: Key = (),
    choice: int = 0,
    kind: Kind = Kind.REASONING,
    erase: Callable[[Any], Any] = nothing,
) -> Iterator[Slot]:
    """The fields beside the `known` ones. Like reasoning, a flagged one goes and the answer stays.

    The text is in the key, because a stream may state such a field again with another value.
    """
    for field, value in owner.items():
        if not value or field in known or _is_opaque(field, value):
            continue
        if field == "error" and isinstance(value, dict):  # It must stay an error, with its code.
            yield from other_slots(value, ("code", "param"), (*key, field), choice, erase=blanked)
        elif text := text_in(value):
            hash(key)
            yield Slot(Part((*key, field, text), text, kind, choice), owner, field, erase)


def usage_of(data: Json) -> Json | None:
    usage = data.get("usage")
    return usage if isinstance(usage, dict) else None


def without_text(data: Json) -> Json:
    """Only the fields that hold no text, and so need no verdict."""
    return {field: value for field, value in data.items() if not text_in({field: value})}
