"""Keeps quoted text from closing its turn in a chat template that a remote server applies."""

import json
import re

from safeguard.backends.pretrained import tokenizable

# Where a turn's marker may start, as in <|im_end|> or [/INST]. Our own <mask> is none.
_MARKER = re.compile(r"<(?!mask>)(?=[\w|/<｜])|\[(?=/?[A-Z_]{3,}\])")


def inert(text: str) -> str:
    """One line, with a look-alike in place of each marker's first character."""
    return _MARKER.sub(lambda found: "‹" if found[0] == "<" else "(", " ".join(text.split()))


def inert_json(value: object) -> str:
    """JSON that loses nothing: each marker's first character is written as an escape."""
    document = json.dumps(value, ensure_ascii=False)
    return _MARKER.sub(lambda found: f"\\u{ord(found[0]):04x}", tokenizable(document))
