"""Prints users' and models' text without letting it drive the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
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


def result_json(line: int, fields: dict[str, Any]) -> str:
    """The result for one text, with the line where it starts unless it is the only text."""
    return to_json({"line": line, **fields} if line else fields)


def print_table(
    title: str, headings: Sequence[str], rows: Iterable[Iterable[tuple[str, str]]]
) -> None:
    """A cell is a text, and a note that may stand under it."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        cells = (
            Text.assemble(printable(text), (note and f"\n{note}", "dim")) for text, note in row
        )
        table.add_row(*cells)
    print(printable(title))
    Console(width=400).print(table)  # As wide as it needs: squeezing would cut figures short.
