"""The built-in judge: a screen, then the encoder's lower layers, then all of it."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from safeguard.builtin.encoder import Analysis, load_encoder
from safeguard.builtin.excerpts import excerpts
from safeguard.builtin.folder import locate
from safeguard.builtin.heads import DOUBT, FOREIGN, GUESS, SENTENCE_HEADS, THREAT, TOXIC
from safeguard.builtin.language import looks_foreign, name_languages
from safeguard.builtin.screen import load_screen
from safeguard.builtin.tokens import piece_ids
from safeguard.types import CATEGORIES, Assessment, Span

_WORDED = ("profanity", "insult")
_THREAT_BONUS = 2.5  # A missed threat costs more than any other miss.
_SPANS_FROM = 0.02
_OVERLAP_MARGIN = 1.7  # Words that other excerpts hold too need more doubt to be read again.
# Added to the logit of the stage that clears a sentence, these about give the full model's.
_CLEARED, _EXITED = -1.2, -0.4


def sigmoid(logit: float) -> float:
    """Turn a logit into a probability."""
    return 0.5 + 0.5 * math.tanh(logit / 2)


def pooled(guess: float, toxic: float) -> float:
    """Weigh the screen's logit and the encoder's. They err apart, so their mean beats either."""
    return 0.35 * min(guess, 6.0) + 0.65 * float(toxic)


def weighed(guess: float, analysis: Analysis) -> float:
    """Return the logit of a sentence that the whole encoder has read."""
    return pooled(guess, analysis.heads[TOXIC] + _THREAT_BONUS * sigmoid(analysis.heads[THREAT]))


def word_runs(marked: Sequence[bool]) -> list[tuple[int, int]]:
    """Return the start and end of each run of marked words."""
    runs = (list(run) for on, run in groupby(range(len(marked)), marked.__getitem__) if on)
    return [(run[0], run[-1] + 1) for run in runs]


def categories(analysis: Analysis) -> list[str]:
    """Name every offence in a toxic sentence, and at least one."""
    logits = dict(zip(SENTENCE_HEADS, analysis.heads.tolist(), strict=True))
    if found := [name for name in CATEGORIES if logits[name] > 0]:
        return found
    # With no word to take out, the likeliest reading is that the message offends.
    return [max(_WORDED if analysis.edits.max() > 0 else CATEGORIES, key=logits.__getitem__)]


class BuiltinJudge:
    """Judges English sentence by sentence. `model` is a folder made by `safeguard train`."""

    inline = True

    def __init__(self, model: str | None = None) -> None:
        self._folder = locate(model)

    def warm_up(self) -> None:
        """Load the models, the word lists and the language detector."""
        self.assess(["Wait one damn minute. Attendez une minute, s'il vous plaît."])

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        """Score each text as its most toxic sentence."""
        found = [
            (i, passage, sentence, ids)
            for i, text in enumerate(texts)
            for passage in excerpts(text)
            if (ids := piece_ids(sentence := text[passage.start : passage.end]))
        ]
        screened = load_screen(self._folder)([ids for *_, ids in found])
        encoder = load_encoder(self._folder)
        limits = encoder.manifest
        worst = [-math.inf] * len(texts)
        spans: list[list[Span]] = [[] for _ in texts]
        foreign: list[list[tuple[str, float]]] = [[] for _ in texts]
        for (i, passage, sentence, ids), logits in zip(found, screened, strict=True):
            guess, margin = logits[GUESS], _OVERLAP_MARGIN * passage.continues
            if logits[DOUBT] < limits.cleared_below + margin:
                logit = min(guess, 0.0) + _CLEARED
            elif (early := pooled(guess, encoder.first_look(ids))) < limits.exits_below + margin:
                logit = early + _EXITED
            else:
                analysis = encoder.analyse(sentence)
                logit = weighed(guess, analysis)
                if (score := sigmoid(logit - limits.flagged_from)) >= _SPANS_FROM:
                    spans[i] += _spans(analysis, passage.start, score)
            worst[i] = max(worst[i], logit)
            if looks_foreign(sentence, logits[FOREIGN]) and not passage.code:
                foreign[i].append((sentence, logits[FOREIGN]))
        return [
            Assessment(sigmoid(logit - limits.flagged_from), tuple(marked), name_languages(unread))
            for logit, marked, unread in zip(worst, spans, foreign, strict=True)
        ]


def _spans(analysis: Analysis, offset: int, score: float) -> Iterator[Span]:
    """Mark the offending words, or the whole sentence when no word carries the offence."""
    words = word_runs((analysis.edits > 0).tolist())
    for category in categories(analysis):
        for run in words if words and category in _WORDED else [(0, len(analysis.edits))]:
            start, end = analysis.reading.source(*run)
            yield Span(offset + start, offset + end, score, category)
