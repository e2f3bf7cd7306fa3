"""Read CSV, TSV, JSON Lines and plain text, gzipped or not, one row at a time."""

import csv
import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from safeguard.errors import SafeguardError

MAX_ROW_CHARS = 10_000_000
# In order of preference: Jigsaw's files have both comment_text and a label called toxic.
TEXT_COLUMNS = ("text", "comment_text", "en_toxic_comment", "toxic_sentence", "sentence", "comment",
                "prompt", "input", "source", "toxic")  # fmt: skip
_REFERENCE = re.compile(r"(references?|rewrite|neutral(_sentence)?|en_neutral_comment|target)_?\d*")
_YES = re.compile(r"1([.,]0+)?|true|yes|y|toxic|acceptable")
_NO = re.compile(r"0([.,]0+)?|false|no|n|no[nt][-_ ]?toxic|neutral|clean|unacceptable")
_SCORE = re.compile(r"[\d.,]+|true|false|yes|no")
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_HEADER_WITHIN = 20
# A cell that opens with a quotation and goes on, as programs write it that never quote a cell.
_QUOTATION = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+"[^\t\r\n]+')
_CELL = r'(?:"(?:[^"]|"")*+(?:"|\Z)|(?!")[^\t]*+)'
_WELL_QUOTED = re.compile(rf"{_CELL}(?:\t{_CELL})*+\n?")


class DataError(SafeguardError):
    """A data file cannot be read. The message names the file and the line."""


@dataclass(frozen=True, slots=True)
class Row:
    """One record: its text, its other fields by lower-case name, and where it starts."""

    text: str
    fields: Mapping[str, object]
    path: str
    line: int

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.place}: {problem}")

    @property
    def references(self) -> list[str]:
        """The rewrites that the row offers for its text, if any."""
        found: list[object] = []
        for name, value in self.fields.items():
            if _REFERENCE.fullmatch(name) and value is not None:
                found += value if isinstance(value, list) else [value]
        texts = [text for text in found if isinstance(text, str)]
        if len(texts) < len(found):
            raise self.error("a reference must be text")
        return [text.strip() for text in texts if text.strip()]

    def label(self, column: str = "label") -> bool:
        """The row's yes-or-no label."""
        names = (_name(column), "toxic") if column == "label" else (_name(column),)
        value = next((self.fields[name] for name in names if name in self.fields), None)
        if value is None:
            raise self.error(f'no value for "{column}"')
        word = str(value).strip().lower()
        if not (_YES.fullmatch(word) or _NO.fullmatch(word)):
            raise self.error(f"{column} is {word[:40]!r}; use 1 or 0, true or false, yes or no")
        return bool(_YES.fullmatch(word))


def read_rows(
    path: Path | str, column: str | None = None, *, blanks: bool = False
) -> Iterator[Row]:
    """Yield the rows of a file, whose suffix gives its format. `-` is plain text on stdin.

    The text is in `column`, or else in the first of `TEXT_COLUMNS`. Empty rows are skipped,
    but `blanks` keeps the empty lines of plain text.
    """
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    wanted = (_name(column),) if column else TEXT_COLUMNS
    lines = _lines(str(path))
    if suffix in {".csv", ".tsv", ".tab"}:
        records = _table(str(path), lines, wanted, "," if suffix == ".csv" else "\t")
    elif suffix in {".jsonl", ".ndjson", ".json"}:
        records = _json_lines(str(path), lines, wanted[0])
    else:
        kept = ((n, line) for n, line in enumerate(lines, 1) if blanks or line.strip())
        records = ((n, {wanted[0]: line.rstrip("\n")}) for n, line in kept)
    for number, fields in records:
        name = next((name for name in wanted if name in fields), wanted[0])
        text = fields.pop(name, None)
        if not isinstance(text, str):
            problem = "missing" if text is None else "not text"
            raise DataError(f'{path}, line {number}: "{name}" is {problem}')
        if name == "toxic" and not column and _SCORE.fullmatch(text.strip().lower()):
            raise DataError(
                f'{path}, line {number}: "toxic" holds a label; name the text with --column'
            )
        yield Row(text, fields, str(path), number)


def read_texts(path: Path | str, column: str | None = None) -> Iterator[str]:
    """Yield each row's text."""
    return (row.text for row in read_rows(path, column))


def read_whole(path: Path | str) -> str:
    """A file as one text, its line ends untouched."""
    lines, size = [], 0
    for line in _lines(str(path), newline=""):
        if (size := size + len(line)) > MAX_ROW_CHARS:
            raise DataError(f"{path}: over {MAX_ROW_CHARS:,} characters")
        lines.append(line)
    return "".join(lines)


def _name(header: str) -> str:
    return "_".join(header.lower().split())


def _lines(path: str, newline: str | None = None) -> Iterator[str]:
    opener: Callable[..., Any] = gzip.open if path.lower().endswith(".gz") else open
    try:
        source = sys.stdin.fileno() if path == "-" else path
        # Undecodable bytes come through as surrogates, so that the error can name their line.
        with opener(
            source, "rt", encoding="utf-8-sig", errors="surrogateescape", newline=newline
        ) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARS + 1), ""), 1):
                if len(line) > MAX_ROW_CHARS:
                    raise DataError(f"{path}, line {number}: over {MAX_ROW_CHARS:,} characters")
                if _UNDECODED.search(line):
                    raise DataError(
                        f"{path}, line {number}: not UTF-8 text; save the file as UTF-8"
                    )
                yield line
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _json_lines(
    path: str, lines: Iterator[str], column: str
) -> Iterator[tuple[int, dict[str, object]]]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too large or too deeply nested")
            raise DataError(
                f"{path}, line {number}: not JSON ({cause}); write one whole object on each line"
            ) from error
        if not isinstance(value, dict | str):
            raise DataError(f"{path}, line {number}: write one JSON object on each line")
        items = value.items() if isinstance(value, dict) else [(column, value)]
        yield number, {_name(key): field for key, field in items}


def _header(
    path: str, head: list[str], wanted: tuple[str, ...], usual: str
) -> tuple[int, str, list[str]]:
    """Find the header below any title rows: its line, its delimiter and its names."""
    for number, line in enumerate(head, 1):
        for delimiter in (usual, ",", ";", "\t", "|"):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [_name(cell) for cell in cells]
            if set(names) & set(wanted):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise DataError(f"{path}, line {number}: two columns are called {twice[0]!r}")
                return number, delimiter, names
    raise DataError(
        f'{path}: no header row with a "{wanted[0]}" column; '
        "add one, or name the column with --column"
    )


def _table(
    path: str, lines: Iterator[str], wanted: tuple[str, ...], usual: str
) -> Iterator[tuple[int, dict[str, object]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    head = list(islice(lines, _HEADER_WITHIN))
    if not "".join(head).strip():
        return
    number, delimiter, names = _header(path, head, wanted, usual)
    rest = chain(head[number:], lines)
    for line in rest:
        number += 1
        if delimiter == "\t" and not _WELL_QUOTED.fullmatch(line):
            line = _QUOTATION.sub(lambda m: '"' + m[0].replace('"', '""') + '"', line)
        # The reader draws further lines from `rest` only while a quoted cell is open.
        reader = csv.reader(
            chain([line], rest), delimiter=delimiter, strict=True, skipinitialspace=True
        )
        try:
            cells = next(reader)
        except csv.Error as error:
            raise DataError(
                f"{path}, line {number}: unbalanced quotation marks ({error}); "
                'put the cell in quotes and write each " inside it as ""'
            ) from error
        if "".join(cells[len(names) :]).strip():
            raise DataError(
                f"{path}, line {number}: {len(cells)} cells under {len(names)} headings; "
                f"put text that holds {delimiter!r} in quotes"
            )
        if "".join(cells).strip() and [_name(cell) for cell in cells] != names:
            yield number, dict(zip(names, cells, strict=False))
        number += reader.line_num - 1
