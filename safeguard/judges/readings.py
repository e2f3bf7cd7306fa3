"""Lets a model that scores short texts judge long and disguised ones, and say where."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from safeguard.text.disguise import unmask
from safeguard.text.sentences import passages
from safeguard.types import Assessment, Span
from safeguard.workers import Workers

T = TypeVar("T")
Scores = Mapping[str, float]  # by category

_SPANS_FROM = 0.01
_QUOTES = str.maketrans("’‘“”", "''\"\"")
_CALLS_AT_ONCE = 8
_workers = Workers()


def assess_by_sentence(
    texts: Sequence[str], score: Callable[[list[list[str]]], list[list[Scores]]]
) -> list[Assessment]:
    """`score` gets each text's sentences, in order, and gives each sentence's scores."""
    readings = [list(_readings(text)) for text in texts]
    scored = score([[sentence for *_, sentence in found] for found in readings])
    assessments = []
    for found, scores in zip(readings, scored, strict=True):
        worst: dict[tuple[int, int, str], float] = {}
        for (start, end, _), by_category in zip(found, scores, strict=True):
            for category, value in by_category.items():
                key = (start, end, category)
                worst[key] = max(value, worst.get(key, 0.0))
        # Written so that a NaN stays in, for the panel to refuse.
        spans = [Span(a, b, v, name) for (a, b, name), v in worst.items() if not v < _SPANS_FROM]
        assessments.append(Assessment(max(worst.values(), default=0.0), tuple(spans)))
    return assessments


def _readings(text: str) -> Iterator[tuple[int, int, str]]:
    for start, end, *_ in passages(text):
        sentence = text[start:end]
        yield start, end, sentence
        # As well, not instead: undoing disguises also strips the accents of other languages.
        plain = unmask(sentence).text
        if plain.strip() and plain != sentence.translate(_QUOTES):
            yield start, end, plain


def pooled(
    score: Callable[[list[str]], list[Scores]], texts: list[list[str]]
) -> list[list[Scores]]:
    """Score the distinct sentences of all texts together, for a model that reads each alone."""
    distinct = list(dict.fromkeys(sentence for sentences in texts for sentence in sentences))
    scores = dict(zip(distinct, score(distinct), strict=True))
    return [[scores[sentence] for sentence in sentences] for sentences in texts]


def concurrently(call: Callable[[list[str]], T], batches: list[list[str]]) -> list[T]:
    """Make a few calls at a time, and no more after one has failed."""
    results: list[T] = []
    for start in range(0, len(batches), _CALLS_AT_ONCE):
        wave = [_workers.submit(call, batch) for batch in batches[start : start + _CALLS_AT_ONCE]]
        results += [future.result() for future in wave]
    return results


def in_batches(sentences: list[str], size: int) -> list[list[str]]:
    return [sentences[start : start + size] for start in range(0, len(sentences), size)]
