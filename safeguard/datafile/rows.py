"""What a file's records mean: a text, and perhaps a label and rewrites."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from safeguard.datafile.lines import read_lines
from safeguard.datafile.records import column_name, json_records, table_records
from safeguard.errors import DataError

# Next to a column of another name, these may as well hold a request, an origin or a label.
_DOUBTFUL = ("prompt", "input", "source", "toxic")
# In order of preference: Jigsaw's files have both comment_text and a label called toxic.
TEXT_COLUMNS = ("text", "comment_text", "en_toxic_comment", "toxic_sentence", "sentence", "comment",
                *_DOUBTFUL)  # fmt: skip
_REFERENCE = re.compile(r"(references?|rewrite|neutral(_sentence)?|en_neutral_comment|target)_?\d*")
_YES = re.compile(r"1([.,]0+)?(e\+0+)?|true|yes|y|toxic|acceptable")
_NO = re.compile(r"0([.,]0+)?(e\+0+)?|false|no|n|no[nt][-_ ]?toxic|neutral|clean|unacceptable")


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
        names = (column_name(column), "toxic") if column == "label" else (column_name(column),)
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
    wanted = (column_name(column),) if column else TEXT_COLUMNS
    lines = read_lines(str(path))
    if suffix in {".csv", ".tsv", ".tab"}:
        records = table_records(str(path), lines, wanted, "," if suffix == ".csv" else "\t")
    elif suffix in {".jsonl", ".ndjson", ".json"}:
        records = json_records(str(path), lines, wanted[0])
    elif column:
        raise DataError(f"{path}: --column needs a file whose name ends in .csv, .tsv or .jsonl")
    else:
        kept = ((n, line) for n, line in enumerate(lines, 1) if blanks or line.strip())
        records = ((n, {wanted[0]: line.rstrip("\n")}) for n, line in kept)
    for number, fields in records:
        name = next((name for name in wanted if name in fields), wanted[0])
        text = fields.pop(name, None)
        if not isinstance(text, str):
            problem = "missing" if text is None else "not text"
            raise DataError(f'{path}, line {number}: "{name}" is {problem}')
        if not column and name in _DOUBTFUL and (doubt := _doubt(name, text, fields)):
            raise DataError(f"{path}, line {number}: {doubt}; name the text with --column")
        yield Row(text, fields, str(path), number)


def read_texts(path: Path | str) -> Iterator[str]:
    """Yield each row's text."""
    return (row.text for row in read_rows(path))


def read_examples(path: Path | str, column: str | None = None) -> list[Row]:
    """All the rows of a file to measure or train on, which must have some."""
    if not (rows := list(read_rows(path, column))):
        raise DataError(f"{path}: no rows")
    return rows


def _doubt(name: str, text: str, others: Mapping[str, object]) -> str | None:
    """Why this column may not be the text: reading the wrong one would pass a file as clean."""
    if name == "toxic" and re.fullmatch(r"[\d.,]+|true|false|yes|no", text.strip().lower()):
        return '"toxic" holds a label'
    for other, value in others.items():
        known = other in ("kind", "category", "label") or _REFERENCE.fullmatch(other)
        if not known and isinstance(value, str) and re.search(r"[^\W\d]{2}\W? [^\W\d]", value):
            return f'the text may be in "{name}" or in {other!r}'
    return None
