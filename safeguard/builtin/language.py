"""Names the languages, other than English, in a text."""

import re
from collections.abc import Sequence

from safeguard.builtin.folder import SHIPPED
from safeguard.builtin.heads import FOREIGN
from safeguard.builtin.screen import load_screen
from safeguard.builtin.tokens import piece_ids
from safeguard.text.sentences import split

_CERTAIN, _POSSIBLE = 3.0, -2.5
_COMMON = ("de", "es", "fr", "it", "nl", "pl", "pt", "tr")
_SHORT, _LONG = 30, 40
# A name, a dish or a tag, as English prose often has on a line of its own.
_NAME = re.compile(r"\W*+(?:[A-ZÀ-Þ][\w'’-]*+[\s,.*:]*+){1,4}\W*|\W*[A-Za-z0-9]+\W*")


def looks_foreign(sentence: str, logit: float) -> bool:
    """Whether to ask CLD2, which can be trusted to overrule the screen on a long sentence."""
    return logit > (0.0 if len(sentence) < _LONG else _POSSIBLE)


def name_languages(sentences: Sequence[tuple[str, float]]) -> tuple[str, ...]:
    """Name the languages of sentences that look foreign, each with the screen's logit."""
    if not sentences or all(_NAME.fullmatch(sentence) for sentence, _ in sentences):
        return ()
    import pycld2

    text = "".join(filter(str.isprintable, " ".join(sentence for sentence, _ in sentences)))
    _, _, found = pycld2.detect(text, isPlainText=True, bestEffort=True)
    names = [code for _, code, share, _ in found if share and code not in ("en", "sco", "un")]
    certain = bool(names) or max(logit for _, logit in sentences) > _CERTAIN
    if len(text) < _SHORT and text.isascii():  # On a few Latin words CLD2 only guesses.
        names = [name for name in names if name in _COMMON]
    # `und` is the code for an undetermined language.
    return tuple(f"language:{name}" for name in names or ["und"] * certain)


def foreign_languages(text: str) -> tuple[str, ...]:
    """Return the `unchecked` entries, such as `language:fr`, of a judge that only knows English."""
    sentences = (text[start:end] for start, end, code, _ in split(text) if not code)
    prose = {sentence: ids for sentence in sentences if (ids := piece_ids(sentence))}
    logits = (row[FOREIGN] for row in load_screen(SHIPPED)(list(prose.values())))
    return name_languages(
        [pair for pair in zip(prose, logits, strict=True) if looks_foreign(*pair)]
    )
