"""A UTF-8 file's lines, gzipped or not."""

import gzip
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from safeguard.errors import DataError

MAX_ROW_CHARS = 10_000_000


def read_lines(path: str, newline: str | None = None) -> Iterator[str]:
    """`-` is standard input."""
    opener: Callable[..., Any] = gzip.open if path.lower().endswith(".gz") else open
    source, number = sys.stdin.fileno() if path == "-" else path, 1
    try:
        with opener(source, "rt", encoding="utf-8-sig", newline=newline) as file:
            while line := file.readline(MAX_ROW_CHARS + 1):
                if len(line) > MAX_ROW_CHARS:
                    raise DataError(f"{path}, line {number}: over {MAX_ROW_CHARS:,} characters")
                yield line
                number += 1
    except UnicodeDecodeError as error:
        number += error.object.count(b"\n", 0, error.start)  # Decoding runs a block ahead.
        raise DataError(f"{path}, line {number}: not UTF-8 text; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_whole(path: Path | str) -> str:
    """A file as one text, its line ends untouched."""
    lines, size = [], 0
    for line in read_lines(str(path), newline=""):
        if (size := size + len(line)) > MAX_ROW_CHARS:
            raise DataError(f"{path}: over {MAX_ROW_CHARS:,} characters")
        lines.append(line)
    return "".join(lines)
