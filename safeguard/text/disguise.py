"""Undoes disguised spellings, and maps offsets in the result back to the original text."""

import html
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from math import log

from safeguard.text.lexicon import all_rude_words, vocabulary

_LONGEST_WORD = 24
_CHARACTERS = {
    "🖕": " fuck you ",
    "’": "'",
    "‘": "'",
    "“": '"',
    "”": '"',
    "\u3164": "",
    "\u2800": " ",
}
_LETTER_NAME = re.compile(r"(?:LATIN|INDICATOR SYMBOL) .*(?:LETTER|CAPITAL) (?:DOTLESS )?([A-Z])\b")
_LOOK_ALIKES = str.maketrans("авекмнорстухіјѕԁһԛԝӏαβεηικνορτυχ", "abekmhopctyxijsdhqwlabenikvoptux")
_LEET = [str.maketrans("0345789@$+€1!|", f"oeastbgaste{ones}") for ones in ("iii", "lil")]

_ENCODED = re.compile(
    r"[^\x00-\x7f]|[\x00-\x0d]|&#?\w{2,8};|</?(?:[bius]|em|strong|span|code|mark)>|<!--\s*-->"
    r"|\\(?:[nrt]|u[\da-fA-F]{4}|x[\da-fA-F]{2})"
)
# Stars at the end may close emphasis, as in "**plan a**"; three after a short stem do not.
_TOKEN = re.compile(r"\b[^\W_]{1,2}\*{3,6}(?![\w*])|[\w@$!|](?:[!|*#%+~`^€./\\-]{0,6}[\w@$])*")
_SPREAD = r"(?<![\w'])[\w@$]({})(?:[\w@$!]\1)+[\w@$](?![\w'])"
_SPACED, _JOINED = (re.compile(_SPREAD.format(gap)) for gap in (" ?[ .*_/-] ?", "[.*_/-]{1,2}"))
# Part of every spaced word. It opens with a fixed character, so a search for it is fast.
_SPACED_APART = re.compile(r" (?:[.*_/-] ?)?[\w@$!][ .*_/-]{1,3}[\w@$!](?![^\W_]|')")
_SEPARATORS = re.compile(r"[*_~`^.\-/\\]")
_WILDCARDS = re.compile(r"[*#%@$!_-]")
_REPEATS = re.compile(r"(.)\1{2,}")
_SERIAL = re.compile(r"[A-Z]{1,2}\d+|\d+[A-Za-z]{1,2}|.*\d{4}.*")
# Most words hold none of these, and skip the search for another reading.
_SUSPECT = re.compile(
    r"[a-z](?:[\d@$#%+]|[!|*_~`^./\\-]+[a-z\d]|\*\*\*)|[\d@$!|][a-z]|([a-z])\1\1|[^\x00-\x7f]"
)

# One replacement: where it starts and ends after a pass, and before it.
_Change = tuple[int, int, int, int]


@dataclass(frozen=True, slots=True)
class Plain:
    """A text with its disguises undone."""

    text: str
    passes: tuple[list[_Change], ...] = ()

    def source(self, start: int, end: int) -> tuple[int, int]:
        """Return the range of the original text that `text[start:end]` came from."""
        for changes in reversed(self.passes):
            if index := bisect_right(changes, start, key=lambda change: change[0]):
                _, new_end, old_start, old_end = changes[index - 1]
                start = old_start if start < new_end else start - new_end + old_end
            if index := bisect_left(changes, end, key=lambda change: change[0]):
                _, new_end, _, old_end = changes[index - 1]
                end = old_end + max(end - new_end, 0)
        return start, end

    def replace(self, pattern: re.Pattern[str], undo: Callable[[str], str]) -> "Plain":
        """Put `undo(match)` in the place of every match."""
        changes: list[_Change] = []

        def substitute(match: re.Match[str]) -> str:
            new = undo(match[0])
            if new != match[0]:
                start = match.start() + (changes[-1][1] - changes[-1][3] if changes else 0)
                changes.append((start, start + len(new), *match.span()))
            return new

        text = pattern.sub(substitute, self.text)
        return Plain(text, (*self.passes, changes)) if changes else self


def unmask(text: str) -> Plain:
    """Undo invisible and look-alike letters, leetspeak, stars, spacing and markup inside words."""
    return respelt(uncover(text))


def is_bare(text: str) -> bool:
    """Whether `uncover` would leave the text as it is. Most text passes this quicker test."""
    return not _is_encoded(text) and not _SPACED_APART.search(text)


def is_suspect(text: str) -> bool:
    """Whether `respelt` might change the text."""
    return _SUSPECT.search(text.lower()) is not None


def uncover(text: str) -> Plain:
    """Undo the disguises that may move or hide the spaces between words."""
    plain = Plain(text).replace(_ENCODED, _decode) if _is_encoded(text) else Plain(text)
    return plain.replace(_SPACED, _close_up) if _SPACED_APART.search(plain.text) else plain


def respelt(plain: Plain) -> Plain:
    """Undo the disguises that lie between one space and the next."""
    if not is_suspect(plain.text):
        return plain
    return plain.replace(_JOINED, _close_up).replace(_TOKEN, _respell)


def _is_encoded(text: str) -> bool:
    return not (text.isascii() and text.isprintable()) or "&" in text or "<" in text or "\\" in text


@lru_cache(maxsize=4096)
def _decode(encoded: str) -> str:
    if encoded[0] == "<":
        return ""
    if encoded[0] == "\\":  # An escape in a program's string.
        encoded = encoded.encode().decode("unicode_escape")
    return "".join(map(_fold, unicodedata.normalize("NFKD", html.unescape(encoded))))


def _fold(character: str) -> str:
    if character in _CHARACTERS:
        return _CHARACTERS[character]
    if character.isspace():
        return " "
    if unicodedata.category(character) in ("Cc", "Cf", "Mn", "Me"):
        return ""
    letter = not character.isascii() and _LETTER_NAME.search(unicodedata.name(character, ""))
    return letter[1].lower() if letter else character


@cache
def _rude_by_outline() -> dict[tuple[str, int], list[str]]:
    """The rude words, by first letter and length."""
    words: dict[tuple[str, int], list[str]] = {}
    for word in all_rude_words():
        words.setdefault((word[0], len(word)), []).append(word)
    return words


def _readings(word: str) -> Iterator[str]:
    for leet in _LEET:
        decoded = word.translate(leet)
        yield decoded
        if _REPEATS.search(decoded):
            yield from (_REPEATS.sub(r"\1\1", decoded), _REPEATS.sub(r"\1", decoded))


def _respell(token: str) -> str:
    """Return the word that a token stands for, or the token when it stands for none."""
    if not is_suspect(token):
        return token
    if len(token) > 10 * _LONGEST_WORD or _SERIAL.fullmatch(token):
        return token
    return _known_word(token.lower()) or token


def _known_word(word: str) -> str | None:
    latin = word.translate(_LOOK_ALIKES)
    if len(word) < 3 or not any(map(str.isalpha, word)) or not latin.replace("€", "").isascii():
        return None
    readings = list(_readings(_SEPARATORS.sub("", latin)))
    if latin[0].isalpha() and _WILDCARDS.search(latin) and (len(word) > 3 or "**" in word):
        # A single hyphen or underscore far more often joins real words than hides a letter.
        starred = re.sub(r"[*#%@$!]|[-_]{2,}", lambda run: "?" * len(run[0]), latin)
        starred = starred.translate(_LEET[0])
        for rude in _rude_by_outline().get((starred[0], len(starred)), ()):
            if all(shown in ("?", letter) for shown, letter in zip(starred, rude, strict=True)):
                return rude
    for reading in readings:
        if reading in all_rude_words():
            return reading
    if not re.search("[a-z]", word) or re.search(r"[.\-/\\_]", word):
        return None
    known = (reading for reading in readings if len(reading) > 2 and reading in vocabulary())
    return next(known, latin if latin != word else None)


def _close_up(spaced: str) -> str:
    """Join spaced-out letters, and put spaces back between the likeliest words."""
    letters = re.sub(r"[ .*_/-]", "", spaced).lower().translate(_LOOK_ALIKES)
    if not re.search("[a-z]", letters):
        return spaced
    letters = letters.translate(_LEET[0])
    best = [(0.0, 0)]  # For each prefix: the cost of its best reading, and its last word's start.
    for end in range(1, len(letters) + 1):
        starts = range(max(end - _LONGEST_WORD, 0), end)
        best.append(min((best[start][0] + _rarity(letters[start:end]), start) for start in starts))
    words, end = [], len(letters)
    while end:
        words.append(letters[best[end][1] : end])
        end = best[end][1]
    return " ".join(reversed(words)) if max(map(len, words)) > 2 else spaced


def _rarity(word: str) -> float:
    if word in all_rude_words():
        return 6.0
    if len(word) == 1:
        return 1.5 if word in "ai" else 12.0
    rank = vocabulary().get(word)
    return 99.0 if rank is None else log(max(rank - vocabulary()["the"], 0) + 3)
