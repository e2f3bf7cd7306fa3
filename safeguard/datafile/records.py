"""The records of a table or of JSON Lines, each with the line where it starts."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import chain, islice

from safeguard.datafile.lines import MAX_ROW_CHARS
from safeguard.errors import DataError

Records = Iterator[tuple[int, dict[str, object]]]

_HEADER_WITHIN = 20
# A cell that opens with a quotation and goes on, as programs write it that never quote a cell.
_QUOTATION = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+"[^\t\r\n]+')
_CELL = r'(?:"(?:[^"]|"")*+(?:"|\Z)|(?!")[^\t]*+)'
_WELL_QUOTED = re.compile(rf"{_CELL}(?:\t{_CELL})*+\n?")


def column_name(header: str) -> str:
    return "_".join(header.lower().split())


def json_records(path: str, lines: Iterator[str], column: str) -> Records:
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
        yield number, {column_name(key): field for key, field in items}


def _header(
    path: str, head: list[str], wanted: tuple[str, ...], usual: str
) -> tuple[int, str, list[str]]:
    """Find the header below any title rows: its line, its delimiter and its names."""
    for number, line in enumerate(head, 1):
        for delimiter in (usual, ",", ";", "\t", "|"):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [column_name(cell) for cell in cells]
            if set(names) & set(wanted):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise DataError(f"{path}, line {number}: two columns are called {twice[0]!r}")
                return number, delimiter, names
    raise DataError(
        f'{path}: no header row with a "{wanted[0]}" column; '
        "add one, or name the column with --column"
    )


def table_records(path: str, lines: Iterator[str], wanted: tuple[str, ...], usual: str) -> Records:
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
        if "".join(cells).strip() and [column_name(cell) for cell in cells] != names:
            yield number, dict(zip(names, cells, strict=False))
        number += reader.line_num - 1
