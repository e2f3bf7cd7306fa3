"""Changing some sentences of a text and nothing else."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from safeguard.text.sentences import MAX_SENTENCE, Splitter

# Replace text[start:end] with the string.
Patch = tuple[int, int, str]

_LINK = r"https?://[^\s)>\]]*[^\s)>\].,;!?*]|www\.[\w./-]*\w|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.]*\w"
_FIXED = re.compile(
    rf"{_LINK}|`[^`]+`|(?<![\w.,])\d+(?:[.,:/]\d+)*|\]\([^)\s]*\)|\*+|__|~~"
    r"|</?\w+>|<!--|-->"
)
_STRUCTURE = re.compile(rf"{_LINK}|[\n|`<]|\]\(")
NEGATION = re.compile(
    r"\b(?:no|not|never|none|nobody|nothing|neither|nor|cannot|without"
    r"|(?:do|does|did|is|ca|wo|ai|are|was|would|could|should)nt)\b|n['’]t\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+\b")
_WORD = re.compile(r"[^\W\d]+")
# Tags are listed because a removal keeps them, and so they must not be able to say anything.
_TAG = "think|thinking|answer|p|b|i|em|strong|li|ul|ol|div|span|td|th|tr|h[1-6]|details|summary"
_TOGGLE = r'\*\*|__|~~|[*_"]'
_PAIRED = re.compile(
    rf"(?P<closes></(?:{_TAG})>|(?<!:)[)\]”»]|(?<=[^\s(\[])(?>{_TOGGLE})(?![*_]*\w))"
    rf"|<(?P<tag>{_TAG})(?:\s[^<>]*+)?>|(?<!:)[(\[“«]|(?<!\w)(?<!\w\*)(?>{_TOGGLE})(?=\S)"
)
_OPENER_OF = str.maketrans(")]”»", "([“«", "/")
# What is left of "You idiot." or "What a moron!" once the offence is gone.
_STUB = re.compile(
    r"(?:</?\w+>|\b(?:you|u|your|re|are|is|a|an|the|what|such)\b|[\W_])*+", re.IGNORECASE
)
_SPACES = re.compile(r"[ \t]*")
_FILLER = re.compile(
    r"\W*(?:(?:sure|well|oh|ok|okay|certainly|of course|hey|listen|look)\W*)?|.*:\W*",
    re.IGNORECASE | re.DOTALL,
)


def patched(text: str, patches: Iterable[Patch]) -> str:
    """Apply ordered, disjoint patches."""
    pieces: list[str] = []
    at = 0
    for start, end, replacement in patches:
        pieces += text[at:start], replacement
        at = end
    return "".join(pieces) + text[at:]


def clip(patches: Sequence[Patch], first: int, at: int, size: int) -> tuple[list[Patch], int]:
    """The patches, from index `first`, as they fall on one piece; and where to look on from."""
    while first < len(patches) and patches[first][1] <= at:
        first += 1
    clipped, index = [], first
    while size and index < len(patches) and patches[index][0] < at + size:
        start, end, new = patches[index]
        clipped.append((max(start - at, 0), min(end - at, size), new if start >= at else ""))
        index += 1
    return clipped, first


def removal(text: str, start: int, end: int) -> Patch:
    """Take out a sentence and the spaces after it. Markup that reaches past it stays paired."""
    kept = "".join(_bare(mark) for mark in _unpaired(text[start:end]))
    return start, skip_spaces(text, end) if takes_spaces(text[start:end]) else end, kept


def takes_spaces(sentence: str) -> bool:
    """Whether the spaces after a removed sentence go too: not if it leaves a closing mark."""
    return not any(mark["closes"] for mark in _unpaired(sentence))


def _unpaired(sentence: str) -> list[re.Match[str]]:
    """The quotes, brackets, tags and emphasis that open or close outside this sentence."""
    unpaired: list[re.Match[str]] = []
    for mark in _PAIRED.finditer(sentence):
        opener = mark[0].translate(_OPENER_OF) if mark["closes"] else None
        if opened := [m for m in unpaired if _bare(m) == opener and not m["closes"]]:
            unpaired.remove(opened[-1])
        elif not (opener and mark.start() <= 2):  # Not the label in "a) First".
            unpaired.append(mark)
    return unpaired


def _bare(mark: re.Match[str]) -> str:
    """A tag's attributes may hold the offence."""
    return f"<{mark['tag']}>" if mark["tag"] else mark[0]


def skip_spaces(text: str, at: int) -> int:
    spaces = _SPACES.match(text, at)
    return spaces.end() if spaces else at


def says_something(text: str) -> bool:
    """Whether more is left than markers, filler and an introduction to nothing."""
    splitter = Splitter()
    return any(
        not _FILLER.fullmatch(text, sentence.start, sentence.end)
        for at in range(0, len(text) + 1, MAX_SENTENCE)
        for sentence in splitter.feed(text[at : at + MAX_SENTENCE], at + MAX_SENTENCE > len(text))
    )


def faithful(source: str, candidate: str, offences: Sequence[tuple[int, int]]) -> str | None:
    """The candidate in the source's letter case, or None if it loses or adds what it must not.

    Numbers, names, links, inline code, markup and negation stay, unless they are the offence.
    """
    candidate = candidate.strip()
    if _STUB.fullmatch(candidate) or not _WORD.search(candidate) or candidate == source:
        return None
    blanked = list(source)
    for start, end in offences:
        while start and source[start - 1] in "*_~" and source[start - 1] == source[end : end + 1]:
            start, end = start - 1, end + 1
        blanked[start:end] = "\0" * (end - start)
    rest = "".join(blanked)

    names = _NAME.findall(rest)
    if 2 * len(names) >= len(_WORD.findall(rest)):  # Title Case, in which all words look alike.
        names = []
    cased = {name.lower(): name for name in names if name.lower() not in source}
    candidate = _WORD.sub(lambda word: cased.get(word[0], word[0]), candidate)
    if source[0].isupper() and candidate[0].islower() and candidate.split()[0].isalpha():
        candidate = candidate[0].upper() + candidate[1:]

    fixed = Counter(m[0] for m in _FIXED.finditer(source) if "\0" not in rest[m.start() : m.end()])
    lost = fixed - Counter(_FIXED.findall(candidate))
    added = Counter(_STRUCTURE.findall(candidate)) - Counter(_STRUCTURE.findall(source))
    if lost or added or any(name not in candidate for name in names):
        return None
    if len(_unpaired(candidate)) > len(_unpaired(source)):
        return None
    if NEGATION.search(rest) and not NEGATION.search(candidate):
        return None
    return candidate
