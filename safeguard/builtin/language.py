"""Names the languages, other than English, in a text."""

import re
from collections.abc import Sequence

from safeguard.builtin.folder import SHIPPED
from safeguard.builtin.heads import FOREIGN
from safeguard.builtin.screen import load_screen
from safeguard.builtin.tokens import piece_ids
from safeguard.text.sentences import split

_CERTAIN = 1.4
_COMMON = ("de", "es", "fr", "it", "nl", "pl", "pt", "tr")
_SHORT = 30
# A name, a dish or a tag, as English prose often has on a line of its own.
_NAME = re.compile(r"\W*+(?:[A-ZÀ-Þ][\w'’-]*+[\s,.*:]*+){1,4}\W*|\W*[A-Za-z0-9]+\W*")


def name_languages(sentences: Sequence[tuple[str, Sequence[float]]]) -> tuple[str, ...]:
    """Name the languages of the sentences that the screen, by these logits, took for foreign."""
    if not sentences or all(_NAME.fullmatch(sentence) for sentence, _ in sentences):
        return ()
    import pycld2

    text = "".join(filter(str.isprintable, " ".join(sentence for sentence, _ in sentences)))
    _, _, found = pycld2.detect(text, isPlainText=True, bestEffort=True)
    names = [code for _, code, share, _ in found if share and code not in ("en", "sco", "un")]
    if len(text) < _SHORT and text.isascii():
        # On a few Latin words CLD2 only guesses. `und` is the code for an undetermined language.
        certain = names or max(logits[FOREIGN] for _, logits in sentences) > _CERTAIN
        names = [name for name in names if name in _COMMON] or ["und"] * bool(certain)
    return tuple(f"language:{name}" for name in names)


def foreign_languages(text: str) -> tuple[str, ...]:
    """Return the `unchecked` entries, such as `language:fr`, of a judge that only knows English."""
    screen = load_screen(SHIPPED)
    prose = [text[start:end] for start, end, code, _ in split(text) if not code]
    screened = zip(prose, screen(list(map(piece_ids, prose))), strict=True)
    return name_languages([(words, logits) for words, logits in screened if logits[FOREIGN] > 0])
