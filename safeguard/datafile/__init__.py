"""Read CSV, TSV, JSON Lines and plain text, gzipped or not, one row at a time."""

from safeguard.datafile.lines import read_whole
from safeguard.datafile.rows import Row, read_examples, read_rows, read_texts
from safeguard.errors import DataError

__all__ = ["DataError", "Row", "read_examples", "read_rows", "read_texts", "read_whole"]
