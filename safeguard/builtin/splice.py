"""Applies word edits to a sentence, and mends the spaces, commas, articles and case around them."""

import re
from collections.abc import Iterable

_PAIRS = [(mark, mark) for mark in ("**", "__", "~~", "*", "_", "`", '"')]
_PAIRS += [("(", ")"), ("“", "”"), ("‘", "’")]
_ARTICLE = re.compile(r"(?<![\w'’-])(an?|An|(?<![a-z] )AN?)([ *_]+)$")
_VOWEL_SOUND = re.compile(
    r"[*_]*(?:(?!uni[^nm]|us[eu]|uti|eu|one\b|once)[aeiou]|honest|hour|hono|heir)", re.IGNORECASE
)
_DETERMINER = r"(?i:\b(?:an?|the|my|your|our|their|such|these|those|is|are|was|were|so|too))"
_BEFORE_ADJECTIVES = re.compile(rf"{_DETERMINER} [*_]*$")
_AMONG_ADJECTIVES = re.compile(r"(?i:\b(?:an?|such)) [\w-]+, $")
_OPENING = re.compile(r"""(?:(?:^|[.!?] )[\s"'“‘(\[*_~]*|[ :]["“])$""")
_LOOSE_START = re.compile(r"^([*_]*)(?:[\s,;:!?…–—]|[.-](?!\w))*")
_FIRST_LETTER = re.compile(r"""^([*_"“]*)([a-z])(?=[a-z'’]*(?:[\s,!?*_-]|\.(?!\w)|$))""")
_CLOSING = re.compile(r"""[*_~]*(?:[.!?…;:)\]”](?!\w)|"(?!\w)|$)""")


def splice(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """Put each replacement, which may be empty, in the place of its character range."""
    for start, end, phrase in sorted(changes, reverse=True):
        before, old, after = text[:start], text[start:end], text[end:]
        # Half of a bold or code pair may lie in the range; the other half needs it.
        marks = re.findall(r"\*\*|__|~~|`|[()“”]", old)
        unpaired = "".join(mark for mark in marks if _is_unpaired(mark, old))
        opens = "" if unpaired.startswith((")", "”")) or unpaired in before else unpaired
        before += unpaired.removeprefix(opens)
        if phrase:
            after = _fitted(phrase, before, old, after) + after
        else:
            before, after = _closed_up(before, old, after)
        words = after.lstrip(" ")
        text = _join(before, after.removesuffix(words) + opens + words)
    return text


def _is_unpaired(mark: str, old: str) -> bool:
    if mark in "()“”":
        left, right = "()" if mark in "()" else "“”"
        return old.count(left) != old.count(right)
    return old.count(mark) % 2 == 1 and not re.search(rf"\w{re.escape(mark)}+\w|\w\*\*\*", old)


def _fitted(phrase: str, before: str, old: str, after: str) -> str:
    """Give a phrase the case and the spaces that its place needs."""
    phrase = re.sub(r"\bi\b", "I", phrase)
    if _CLOSING.match(after.lstrip(" ")) or after.lstrip(" ").startswith(","):
        phrase = phrase.rstrip(",") or phrase
    if old.isupper() and (before + after).isupper():
        phrase = phrase.upper()
    elif _was_capitalised(before, old):
        phrase = phrase[0].upper() + phrase[1:]
    return (
        " " * (before[-1:].isalnum() and phrase[0].isalnum()) + phrase + " " * after[:1].isalnum()
    )


def _closed_up(before: str, old: str, after: str) -> tuple[str, str]:
    """Return the two sides of a deletion, less the marks and spaces that went with it."""
    for left, right in _PAIRS:
        outside = before.removesuffix(left)
        if outside != before and after.startswith(right) and not outside[-1:].isalnum():
            before, after = outside, after.removeprefix(right)
    if re.search(r"[a-z]-$", before) and re.match(r"-[a-z]", after):  # An oath inside a word.
        return before[:-1], after[1:]
    rest = after.lstrip(" ")
    if _OPENING.search(before):
        after = _LOOSE_START.sub(r"\1", after)
        if _was_capitalised(before, old):
            after = _FIRST_LETTER.sub(lambda first: first[1] + first[2].upper(), after)
        return before, after
    if _CLOSING.match(rest):
        return before.rstrip(" ,;:–—-"), after if rest else ""
    if rest.startswith(","):
        if _BEFORE_ADJECTIVES.search(before):
            return before, rest[1:].lstrip(" ")
        return before.rstrip(" ,"), after
    if _AMONG_ADJECTIVES.search(before):
        return before.removesuffix(", "), after
    if re.search(r"(?:^|\s)[*_~(\"“]*$", before):
        after = rest if rest != after else re.sub(r"^-(?=\w)", "", after)
        return before.rstrip(" ") if re.match(r"[*_]+(?:\s|$)", after) else before, after
    if after[:1].isalnum():
        return before + " ", after
    return before.removesuffix("-"), after


def _was_capitalised(before: str, old: str) -> bool:
    return old.lstrip("*_~`")[:1].isupper() and _OPENING.search(before) is not None


def _join(before: str, after: str) -> str:
    if (article := _ARTICLE.search(before)) and after.lstrip("*_")[:1].isalpha():
        ending = "N" if after.isupper() and article[1][0] == "A" else "n"
        agreed = article[1][0] + (ending if _VOWEL_SOUND.match(after) else "")
        before = before[: article.start()] + agreed + article[2]
    return before + after
