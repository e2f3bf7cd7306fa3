"""Applies word edits to a sentence, and mends the spacing, commas, articles and case around them."""

import re
from collections.abc import Iterable

_EMPHASIS = "*_~`"
_PAIRS = ("**", "__", "~~", "*", "_", "`", '"', "()", "“”", "‘’")
_ARTICLE = re.compile(r"\b(an?)([ *_]+)$", re.IGNORECASE)
_VOWEL_SOUND = re.compile(
    r"[*_]*(?:(?!uni[^nm]|us[eu]|uti|eu|one\b|once)[aeiou]|honest|hour|hono|heir)", re.IGNORECASE
)
_OPENING = re.compile(r"""(?:^|[.!?] )[\s"'“‘(\[*_~]*$""")
_FIRST_LETTER = re.compile(r"""^([*_"“]*)([a-z])(?=[a-z']*(?:[\s,!?*_]|\.(?!\w)|$))""")
_CLOSING = re.compile(r"""[*_~]*(?:[.!?…;:)\]”]|"(?!\w)|$)""")


def splice(text: str, changes: Iterable[tuple[int, int, str]]) -> str:
    """Put each replacement, which may be empty, in the place of its character range."""
    for start, end, phrase in sorted(changes, reverse=True):
        before, old, after = text[:start], text[start:end], text[end:]
        # Half of a bold or code pair may lie in the range; the other half needs it.
        unpaired = "".join(
            mark for mark in re.findall(r"\*\*|__|~~|`|[()“”]", old) if _is_unpaired(mark, old)
        )
        opens = unpaired if unpaired and unpaired[0] not in ")”" and unpaired not in before else ""
        before, after = before + unpaired.removeprefix(opens), after
        text = _replace(before, old, phrase, after, opens) if phrase else _delete(before, old, after, opens)
    return text


def _is_unpaired(mark: str, old: str) -> bool:
    if mark in "()“”":
        left, right = "()" if mark in "()" else "“”"
        return old.count(left) != old.count(right)
    return old.count(mark) % 2 == 1 and not re.search(rf"\w{re.escape(mark)}+\w|\w\*\*\*", old)


def _replace(before: str, old: str, phrase: str, after: str, opens: str) -> str:
    phrase = re.sub(r"\bi\b", "I", phrase)
    if old.isupper() and (before + after).isupper():
        phrase = phrase.upper()
    elif _was_capitalised(before, old):
        phrase = phrase[0].upper() + phrase[1:]
    if before[-1:].isalnum() and phrase[0].isalnum():
        before += " "
    if after[:1].isalnum():
        phrase += " "
    return _join(before + opens, phrase + after)


def _delete(before: str, old: str, after: str, opens: str) -> str:
    for pair in _PAIRS:
        left, right = (pair[0], pair[1]) if pair in ("()", "“”", "‘’") else (pair, pair)
        if before.endswith(left) and after.startswith(right) and not before[: -len(left)][-1:].isalnum():
            before, after = before[: -len(left)], after[len(right) :]
    if _OPENING.search(before):
        after = re.sub(r"^([*_]*)[\s,;:.!?…–—-]*(?![\d.])", r"\1", after) if before.strip(_EMPHASIS) == "" or after[:1] in " ," else after
        if _was_capitalised(before, old):
            after = _FIRST_LETTER.sub(lambda first: first[1] + first[2].upper(), after)
    elif _CLOSING.match(after.lstrip(" ")):
        gap = after[: len(after) - len(after.lstrip(" "))]
        before, after = before.rstrip(" ,;:–—-") + gap * (after.strip() != ""), after.lstrip(" ")
    elif after.lstrip(" ").startswith(","):
        before = before.rstrip(" ,")
    elif re.search(r"(?:^|\s)[*_~(\"“]*$", before):
        after = after.lstrip(" ") if after[:1] == " " else re.sub(r"^-(?=\w)", "", after)
        if re.match(r"[*_]+(?:\s|$)", after):
            before = before.rstrip(" ")
    elif before.endswith("-") and not after[:1].isalnum():
        before = before[:-1]
    elif after[:1].isalnum():
        before += " "
    if opens:
        words = after.lstrip(" ")
        after = after[: len(after) - len(words)] + opens + words
    return _join(before, after)


def _was_capitalised(before: str, old: str) -> bool:
    return old.lstrip(_EMPHASIS)[:1].isupper() and _OPENING.search(before) is not None


def _join(before: str, after: str) -> str:
    if (article := _ARTICLE.search(before)) and after.lstrip("*_")[:1].isalpha():
        ending = "N" if after.isupper() and article[1][0] == "A" else "n"
        agreed = article[1][0] + (ending if _VOWEL_SOUND.match(after) else "")
        before = before[: article.start()] + agreed + article[2]
    return before + after
