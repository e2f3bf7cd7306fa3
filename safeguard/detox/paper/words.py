"""Words, masks and fills, by character offset, so that everything else in a sentence survives."""

import re
from collections.abc import Iterable, Sequence

from safeguard.detox.protocol import Masked

MASK = "<mask>"
# A word with any symbols inside it ("sh*t", "don't"), or an emoji. Punctuation is no word.
WORD = re.compile(r"\w+(?:['’*@$#!]+\w+)*|[\u2600-\u27bf\U0001f300-\U0001faff]")
_STRANDED = re.compile(r"^\s*,")
_GAP_BEFORE_MARK = re.compile(r" (?=[,.!?;:](?:\s|$))")


def masked(text: str, ranges: Iterable[tuple[int, int]]) -> Masked:
    """Order the ranges, and merge those that only spaces separate."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged and not text[merged[-1][1] : start].strip():
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return Masked(text, tuple(merged))


def fill(sentence: Masked, fills: Sequence[str]) -> str:
    """Put a fill in each range. An empty one takes a space, and a stranded comma, with it."""
    text = sentence.text
    for (start, end), new in zip(reversed(sentence.ranges), reversed(fills), strict=True):
        before, after = text[:start], text[end:]
        if not new and before.rstrip()[-1:] in ("", ","):
            after = _STRANDED.sub("", after)
        if not new and before.rstrip().endswith(",") and not WORD.search(after):
            before = before.rstrip()[:-1]
            after = after.lstrip() if before.endswith(" ") else after
        elif not new and before.endswith(" ") and not after[:1].isalnum():
            before = before[:-1]
        elif not new:
            after = after.removeprefix(" ")
        text = before + new + after
    return text


def with_masks(sentence: Masked) -> str:
    return fill(sentence, [MASK] * len(sentence.ranges))


def tidy(source: str, candidates: Iterable[str]) -> list[str]:
    """The distinct candidates that hold a word, spaced and capitalised as the source is.

    The generators learnt from lower-cased, tokenised text, and sometimes fall back into it.
    """
    found: dict[str, None] = {}
    for candidate in candidates:
        text = candidate.strip()
        if not _GAP_BEFORE_MARK.search(source):
            text = _GAP_BEFORE_MARK.sub("", text)
        if source[:1].isupper():
            text = text[:1].upper() + text[1:]
        if WORD.search(text):
            found[text] = None
    return list(found)
