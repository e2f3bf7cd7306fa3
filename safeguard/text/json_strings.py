"""The strings in a JSON document, and where they stand."""

import json
import re
from typing import NamedTuple

from safeguard.errors import LimitError

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}:,]', re.DOTALL)
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')
_SCALAR = r"-?\d[\d.eE+-]*+|true|false|null"
# Brackets and whole values that hold no string, up to the first quotation mark.
_OPENING = re.compile(
    rf'\s*+(?=[\[{{])(?:[\[{{]\s*+|(?:{_SCALAR}|[\]}}])[\]}}\s]*+,\s*+)*+(?:"|\Z)'
)


class JsonString(NamedTuple):
    """A decoded string. `document[start:end]` is its literal, quotes included."""

    start: int
    end: int
    text: str
    path: tuple[str, ...]  # the keys that lead to it; positions in arrays are left out
    key: bool


def opens_json(text: str) -> bool:
    """Whether this could be the start of an object or an array that holds strings."""
    return bool(_OPENING.match(text))


def strings(document: str, max_depth: int) -> list[JsonString] | None:
    """Every key and string value, repeated keys too; None if the document is not valid JSON."""
    found = []
    around: list[tuple[str, tuple[str, ...]]] = []
    path: tuple[str, ...] = ()
    is_key = False
    for token in _TOKEN.finditer(document):
        mark = token[0][0]
        if mark == '"':
            text = unescape(token[0][1:-1])
            path = (*around[-1][1], text) if is_key else path
            found.append(JsonString(*token.span(), text, path, is_key))
        elif mark in "[{":
            around.append((mark, path))
            if len(around) > max_depth:
                raise LimitError(f"JSON is nested deeper than limits.json_depth ({max_depth})")
        elif not around:
            return None
        elif mark in "]}":
            path = around.pop()[1]
        is_key = mark in "{," and around[-1][0] == "{"
    try:
        json.loads(document, strict=False, parse_int=str)
    except (ValueError, RecursionError):
        return None
    return found


def unescape(text: str) -> str:
    """Decode JSON's escapes, in text that need not be valid JSON."""
    return _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text) if "\\" in text else text
