"""Cuts a text into what the judge reads: its passages, and the sentences that may hide in them."""

import re
from collections.abc import Iterator

from safeguard.text.sentences import Sentence, passages

_QUOTED = re.compile(r'"((?:[^"\s]++ ){3,}+[^"\s]*+)"')
_RUN_ON = re.compile(r"[^,.;:!?]{160}|[^,.;:!?]{100,}$")
_WORD = re.compile(r"\S+")
_WORDS, _STEP = 14, 5


def excerpts(text: str) -> Iterator[Sentence]:
    """Harmless words around abuse lower its score, so what may be a sentence is read alone too.

    `continues` marks a stretch that overlaps other excerpts and may start or end mid-sentence.
    """
    for passage in passages(text):
        yield passage
        start, end, code, _ = passage
        if code:
            for quoted in _QUOTED.finditer(text, start, end):
                yield Sentence(*quoted.span(1), code)
        elif _RUN_ON.match(text, start, end):
            words = [word.span() for word in _WORD.finditer(text, start, end)]
            for first in range(0, len(words) - _WORDS + _STEP, _STEP):
                yield Sentence(
                    words[first][0], words[first : first + _WORDS][-1][1], continues=True
                )
