"""Turns a sentence into the word pieces that the built-in models read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain

from safeguard.text.disguise import Plain, is_bare, is_suspect, respelt, uncover, unmask
from safeguard.text.lexicon import all_rude_words, vocabulary

PAD, OTHER_SCRIPT, _UNKNOWN, START, END = 0, 1, 100, 101, 102
WINDOW = 62
_OVERLAP = 14
_LONGEST_PIECE = 18
_ABBREVIATIONS = {"kys": "kill yourself"}  # Its own pieces say nothing.
# Emphasis marks and backticks are no words, so markdown reads like the same text without it.
_WORD = re.compile(r"[A-Za-z0-9]+(?:'[A-Za-z]+)?|[^\W_A-Za-z0-9]+|[^\s*_~`]")


class _Pieces(dict[str, tuple[int, ...]]):
    """Looks whole words up directly, and cuts the others into pieces."""

    def __init__(self) -> None:
        super().__init__((word, (index,)) for word, index in vocabulary().items())
        for short, words in _ABBREVIATIONS.items():
            self[short] = tuple(vocabulary()[word] for word in words.split())
        # Only stems that hardly occur inside innocent words, unlike those in "Scunthorpe".
        self._stems = re.compile(
            r"(fuck(?:ing|er|ed)?|bitch|idiot(?!yp|op)|asshole|bullshit|stupid|faggot|(?<!s)nigger|')"
        )

    def __missing__(self, word: str) -> tuple[int, ...]:
        if not word.isascii() and word.isalpha():
            return (OTHER_SCRIPT,)
        parts = [word] if word in all_rude_words() else self._stems.split(word)
        return tuple(chain.from_iterable(map(_longest_pieces, parts)))


def _longest_pieces(word: str) -> Iterator[int]:
    known, start = vocabulary(), 0
    while start < len(word):
        piece = "##" * (start > 0) + word[start : start + _LONGEST_PIECE]
        while piece not in known and len(piece) > 1 + 2 * (start > 0):
            piece = piece[:-1]
        yield known.get(piece, _UNKNOWN)
        start += len(piece) - 2 * (start > 0)


_pieces = cache(_Pieces)


def piece_ids(sentence: str) -> list[int]:
    """Return the ids that `read` gives, without the cost of offsets."""
    text = sentence if is_bare(sentence) else uncover(sentence).text
    return list(chain.from_iterable(map(_unspaced_ids, text.split())))


@lru_cache(maxsize=30_000)
def _unspaced_ids(stretch: str) -> tuple[int, ...]:
    if stretch.isascii() and stretch.isalpha() and (known := _pieces().get(stretch.lower())):
        return known
    text = respelt(Plain(stretch)).text if is_suspect(stretch) else stretch
    return tuple(chain.from_iterable(map(_pieces().__getitem__, _WORD.findall(text.lower()))))


@dataclass(frozen=True, slots=True)
class Reading:
    """A sentence's words, in lower case and undisguised, and their pieces."""

    words: list[str]
    ids: list[int]
    first_piece: list[int]
    _plain: Plain
    _ranges: list[tuple[int, int]]

    def source(self, start: int, end: int) -> tuple[int, int]:
        """Return the characters of the original sentence that `words[start:end]` cover."""
        return self._plain.source(self._ranges[start][0], self._ranges[end - 1][1])


def read(sentence: str) -> Reading:
    """Split a sentence into words and pieces."""
    plain = unmask(sentence)
    matches = list(_WORD.finditer(plain.text))
    words = [match[0].lower() for match in matches]
    ids: list[int] = []
    first_piece = []
    for word in words:
        first_piece.append(len(ids))
        ids += _pieces()[word]
    return Reading(words, ids, first_piece, plain, [match.span() for match in matches])


def windows(length: int) -> Iterator[slice]:
    """Cover `length` pieces with overlapping windows that the encoder can take."""
    for start in range(0, max(length - _OVERLAP, 1), WINDOW - _OVERLAP):
        start = max(min(start, length - WINDOW), 0)
        yield slice(start, min(start + WINDOW, length))
