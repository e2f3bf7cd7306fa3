"""`use: wordlist`: words and phrases to deny, and to allow whatever any judge says."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from safeguard.datafile import DataError, read_rows
from safeguard.registry import ArgumentError
from safeguard.text.disguise import unmask
from safeguard.types import Assessment, Span

# Thai, kana and Han have no spaces, so each character is a token. The marks of Indic scripts are
# part of a word. Spaces, hyphens and markdown's emphasis only separate.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])+|[^\s_*~`-]")
_DIGITS = [str.maketrans("013457", f"o{one}east") for one in "il"]
_LONGEST_PHRASE = 32
_CATEGORY = ""  # The key, in a node of the trie, that no token can be.


def _key(token: str) -> str:
    if token.isascii():
        return token.lower()
    return unicodedata.normalize("NFKC", token).casefold().replace("’", "'")


class _Phrases:
    """A trie of tokens: the time to search does not grow with the length of the list."""

    def __init__(self, entries: Mapping[str, str], key: str) -> None:
        self._trie: dict[str, Any] = {}
        self._stems: dict[str, str] = {}
        for entry, category in entries.items():
            tokens = [_key(token) for token in _TOKEN.findall(entry)]
            if not 0 < len(tokens) <= _LONGEST_PHRASE:
                raise ArgumentError(f"each entry needs from 1 to {_LONGEST_PHRASE} words", key)
            if re.fullmatch(r"\s*\w+\*\s*", entry) and len(tokens) == 1:
                self._stems[tokens[0]] = category
                continue
            node = self._trie
            for token in tokens:
                node = node.setdefault(token, {})
            node[_CATEGORY] = category
        self._stem_sizes = {len(stem) for stem in self._stems}

    def find(self, text: str, *, leet: bool = False) -> Iterator[tuple[int, int, str]]:
        if not (self._trie or self._stems):
            return
        begun: list[tuple[int, dict[str, Any]]] = []
        for token in _TOKEN.finditer(text):
            keys = {key := _key(token[0])}
            if leet and not key.isalpha() and sum(map(str.isalpha, key)) > 2:
                keys.update(key.translate(digits) for digits in _DIGITS)
            begun.append((token.start(), self._trie))
            begun = [(start, node[key]) for start, node in begun for key in keys if key in node]
            for start, node in begun:
                if _CATEGORY in node:
                    yield start, token.end(), node[_CATEGORY]
            for stem in (key[:size] for size in self._stem_sizes for key in keys):
                if stem in self._stems:
                    yield *token.span(), self._stems[stem]


class WordlistJudge:
    """Matches whole words in any letter case. `word*` matches every word that starts so.

    `deny` is a list, or a mapping from each entry to its category. A file has an entry on each
    line, or is a table with the columns `text` and, if wanted, `category`.
    """

    inline = True

    def __init__(
        self,
        deny: list[str] | dict[str, str] | None = None,
        allow: list[str] | None = None,
        deny_file: Path | None = None,
        allow_file: Path | None = None,
        category: str = "profanity",
    ) -> None:
        denied = deny if isinstance(deny, dict) else dict.fromkeys(deny or (), category)
        denied = _read(deny_file, "deny_file", category) | denied
        allowed = _read(allow_file, "allow_file", "") | dict.fromkeys(allow or (), "")
        if not (denied or allowed):
            raise ArgumentError('a wordlist needs entries under "deny" or "allow"')
        self._deny, self._allow = _Phrases(denied, "deny"), _Phrases(allowed, "allow")

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        return [self._assess(text) for text in texts]

    def allowed(self, text: str) -> list[tuple[int, int]]:
        """Where the allowed phrases stand. Only their plain spelling is allowed."""
        return [(start, end) for start, end, _ in self._allow.find(text)]

    def _assess(self, text: str) -> Assessment:
        found = set(self._deny.find(text, leet=True))
        if (plain := unmask(text)).text != text:
            disguised = self._deny.find(plain.text, leet=True)
            found.update((*plain.source(start, end), name) for start, end, name in disguised)
        spans = tuple(Span(start, end, 1.0, name) for start, end, name in sorted(found))
        return Assessment(1.0 if spans else 0.0, spans)


def _read(path: Path | None, key: str, category: str) -> dict[str, str]:
    try:
        rows = read_rows(path.expanduser()) if path else ()
        return {
            row.text: str(row.fields.get("category") or category).strip().lower()
            for row in rows
            if row.text.strip()
        }
    except DataError as error:
        raise ArgumentError(str(error), key) from None
