"""Prints users' and models' text without letting it drive the terminal."""

import json
import re
import sys
from typing import Any

# Control characters but tab and line breaks, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]|\r(?!\n)")


def printable(text: str) -> str:
    """`text` with its control characters spelled out. Print it plainly, never as rich markup."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def warn(message: str) -> None:
    print(printable(f"warning: {message}"), file=sys.stderr)


def to_json(value: Any) -> str:
    """One line of JSON. It is ASCII, so every terminal and encoding passes it on unchanged."""
    return json.dumps(value, allow_nan=False)
