"""Hold an LLM's reply to its task, whatever the sentence may have told it to do."""

import json
import re
from difflib import SequenceMatcher

from safeguard.detox.paper.words import MASK, WORD, masked, with_masks
from safeguard.detox.protocol import Masked

_MAX_FILL_WORDS = 6
# Outside the masks only these may come or go, to mend an article or a verb's agreement.
_GRAMMAR = {"a", "an", "the", "of", "is", "are", "was", "were", "has", "have", "do", "does"}
_MAX_MENDS = 2
_MARKUP = re.compile(r"[\n<>\[\]{}`/\\@]|\w\.\w")
_FENCE = re.compile(r"\A```\w*|```\Z")


def sentence_in(reply: str) -> str:
    """The sentence in a reply that should be a JSON string, but may be bare or wrapped."""
    text = _FENCE.sub("", reply.strip()).strip()
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(value, dict) and value:
        value = list(value.values())[-1]
    return value if isinstance(value, str) else text


def read_masks(text: str, reply: str) -> Masked | None:
    """Where `reply` masks `text`. None if it also adds, drops, changes or moves a word."""
    words = list(WORD.finditer(text))
    keys, pieces = _words(text), [_words(piece) for piece in reply.split(MASK)]
    if len(pieces) == 1:
        return Masked(text) if pieces[0] == keys else None
    done, tail = len(pieces[0]), len(keys) - len(pieces[-1])
    if done > tail or keys[:done] != pieces[0] or keys[tail:] != pieces[-1]:
        return None
    gaps = []
    for piece in pieces[1:-1]:
        fits = (i for i in range(done, tail - len(piece) + 1) if keys[i : i + len(piece)] == piece)
        if (start := next(fits, None)) is None:
            return None
        gaps.append((done, start))
        done = start + len(piece)
    return masked(
        text, ((words[i].start(), words[j - 1].end()) for i, j in [*gaps, (done, tail)] if i < j)
    )


def only_fills(sentence: Masked, candidate: str) -> bool:
    """Whether `candidate` fills the masks briefly, keeps the rest, and adds no link or markup."""
    if len(_MARKUP.findall(candidate)) > len(_MARKUP.findall(sentence.text)) or MASK in candidate:
        return False
    first, *rest = (_words(piece) for piece in with_masks(sentence).split(MASK))
    expected = first + [word for piece in rest for word in (MASK, *piece)]
    written = _words(candidate)
    lost: list[str] = []
    added: list[str] = []
    for kind, i, j, k, m in SequenceMatcher(None, expected, written, autojunk=False).get_opcodes():
        if kind != "equal":
            lost += [word for word in expected[i:j] if word != MASK]
            added += written[k + _MAX_FILL_WORDS * expected[i:j].count(MASK) : m]
    return max(len(lost), len(added)) <= _MAX_MENDS and _GRAMMAR.issuperset(lost + added)


def _words(text: str) -> list[str]:
    return [word.lower().replace("’", "'") for word in WORD.findall(text)]
