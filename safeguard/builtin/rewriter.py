"""The `fast` pipeline: mask, infill and rerank, all on the built-in encoder."""

import re
from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import NamedTuple, Self

import numpy as np

from safeguard.builtin.encoder import Analysis, Encoder, Floats, load_encoder
from safeguard.builtin.folder import locate
from safeguard.builtin.heads import BARE, FLUENT, TOXIC
from safeguard.builtin.judge import word_runs
from safeguard.builtin.splice import splice
from safeguard.builtin.tokens import piece_ids
from safeguard.detox.protocol import Masked
from safeguard.text.edits import NEGATION
from safeguard.text.lexicon import all_rude_words

_JOINT = re.compile(
    r"(?:[,;:]\s+|\s[-–]+\s+|\s?—\s?)(?:(?:and|but|so|because)\s)?|\s(?:but|because)\s"
)
_STUTTER = re.compile(r"(?<![\w'])([\w']+) \1(?![\w'])", re.IGNORECASE)
_REACH = 3  # How many words an edit may spread beyond its mask, on each side.
_CANDIDATES = 7
_BARE_FROM = 0.5  # Removal is the last resort, so a doubtful sentence is rewritten.
_PLAUSIBLE = 6.0  # A candidate is dropped when the best one is e^this times likelier.
_DOUBTFUL = -2.5  # The logit from which a word is worth one candidate that changes it too.
_CLAUSE_ODDS, _FEWEST_WORDS = -3.0, 3  # Of the candidate that loses a whole clause.
# The reranker's weights, chosen on held-out training sentences.
_SHARED_WEIGHT, _ADDED_WEIGHT, _ODDS_WEIGHT, _RUDE_WEIGHT, _BROKEN_WEIGHT = 2, 0.2, 0.35, 1, 3
_FEW_FAULTS = 0.5
_MARGIN = 1.5  # A rewrite should lie well under the threshold, not just under it.


class Candidate(str):
    """A rewrite, with the log-odds of its edits for a reranker that wants them."""

    odds: float

    def __new__(cls, text: str, odds: float = 0.0) -> Self:
        candidate = super().__new__(cls, text)
        candidate.odds = odds
        return candidate


class _Edit(NamedTuple):
    odds: float
    start: int
    end: int
    phrase: str


class _Part:
    inline = True

    def __init__(self, model: str | None = None) -> None:
        self._folder = locate(model)

    def warm_up(self) -> None:
        """Load the encoder and the word lists."""
        self._encoder.analyse("Ready.")

    @property
    def _encoder(self) -> Encoder:
        return load_encoder(self._folder)


class FastMasker(_Part):
    """Masks the words that the encoder would change; at least the likeliest one."""

    def mask(self, sentences: Sequence[str]) -> list[Masked]:
        """Find each sentence's offending words."""
        masked = []
        for sentence in sentences:
            analysis = self._encoder.analyse(sentence)
            limit = min(0.0, float(analysis.edits.max(initial=-np.inf)))
            runs = word_runs((analysis.edits >= limit).tolist())
            masked.append(Masked(sentence, tuple(analysis.reading.source(*run) for run in runs)))
        return masked


class FastInfiller(_Part):
    """Deletes or replaces each masked stretch, trying several extents and phrases for it."""

    def infill(self, sentences: Sequence[Masked]) -> list[list[str]]:
        """Propose each sentence's likeliest rewrites."""
        return [self._candidates(sentence) for sentence in sentences]

    def _candidates(self, sentence: Masked) -> list[str]:
        analysis = self._encoder.analyse(sentence.text)
        source = analysis.reading.source
        places = [source(i, i + 1) for i in range(len(analysis.edits))]
        masked = np.array([any(a < y and x < b for x, y in sentence.ranges) for a, b in places])
        if not masked.any():
            return []
        if analysis.heads[BARE] > _BARE_FROM:
            return _other_clauses(sentence)
        # Another masker's choice stands, even where the encoder would have kept the word.
        logits = np.where(masked, np.maximum(analysis.edits, 0.0), analysis.edits)
        searches = [(logits, masked, 0.0, _CANDIDATES)]
        if (wider := logits > _DOUBTFUL).sum() > masked.sum():
            searches.append((np.where(wider, np.maximum(logits, 0.1), logits), wider, -1.0, 1))
        listed = masked & [word in all_rude_words() for word in analysis.reading.words]
        if 0 < listed.sum() < masked.sum():  # An idiom that the encoder does not know.
            searches.append((np.where(listed, logits, np.minimum(logits, -0.3)), listed, -2.0, 3))
        candidates: dict[str, str] = {}
        for odds, mask, handicap, count in searches:
            for plan in (plans := self._plans(analysis, odds, mask))[:count]:
                changes = [(*source(edit.start, edit.end), edit.phrase) for edit in plan]
                text = splice(sentence.text, changes)
                if _is_new_sentence(text, sentence.text):
                    candidate = Candidate(text, handicap + _odds(plan) - _odds(plans[0]))
                    candidates.setdefault(text, candidate)
        return [
            *candidates.values(),
            *(new for new in _other_clauses(sentence) if new not in candidates),
        ]

    def _plans(
        self, analysis: Analysis, logits: np.ndarray, masked: np.ndarray
    ) -> list[list[_Edit]]:
        """Beam search for sets of edits, one for each masked run, that do not touch."""
        plans: list[list[_Edit]] = [[]]
        for run in word_runs(masked.tolist()):
            edits = nlargest(2 * _CANDIDATES, self._edits(analysis, logits, *run))
            grown = [
                [*plan, e] for plan in plans for e in edits if not plan or plan[-1].end <= e.start
            ]
            covered = [plan for plan in plans if plan and plan[-1].end >= run[1]]
            plans = nlargest(_CANDIDATES, grown + covered, key=_odds)
        return [plan for plan in plans if _odds(plan) > _odds(plans[0]) - _PLAUSIBLE]

    def _edits(
        self, analysis: Analysis, logits: np.ndarray, start: int, end: int
    ) -> Iterator[_Edit]:
        """Yield ways to change a run: its likeliest extents, each with its likeliest phrases."""
        totals = [0.0, *np.cumsum(logits).tolist()]
        extents = nlargest(
            4,
            (
                (a, b)
                for a in range(max(start - _REACH, 0), min(start + _REACH + 1, end))
                for b in range(
                    max(end - _REACH, a + 1, start + 1), min(end + _REACH, len(logits)) + 1
                )
            ),
            key=lambda extent: totals[extent[1]] - totals[extent[0]],
        )
        phrases = self._encoder.manifest.phrases
        for (a, b), odds in zip(extents, self._encoder.phrase_odds(analysis, extents), strict=True):
            old = analysis.reading.words[a:b]
            for index in np.argpartition(-odds, 4)[:4].tolist():
                new = phrases[index].split()
                if new != old and (_negates(new) or not _negates(old)):
                    yield _Edit(totals[b] - totals[a] + float(odds[index]), a, b, phrases[index])


def _is_new_sentence(candidate: str, source: str) -> bool:
    stutters = set(_STUTTER.findall(candidate)) - set(_STUTTER.findall(source))
    return candidate != source and not stutters and re.search(r"\w", candidate) is not None


def _other_clauses(sentence: Masked) -> list[str]:
    """Offer the sentence without its first or last clauses, if only they offend."""
    text, (first, _), (_, last) = sentence.text, min(sentence.ranges), max(sentence.ranges)
    joints = list(_JOINT.finditer(text))
    cuts = [(0, joint.end()) for joint in joints if joint.start() >= last][:1]
    end = len(text.rstrip(" .!?"))
    cuts += [(joint.start(), end) for joint in joints if joint.end() <= first][-1:]
    rests = (Candidate(splice(text, [(*cut, "")]), _CLAUSE_ODDS) for cut in cuts)
    return [rest for rest in rests if len(re.findall(r"\w+", rest)) >= _FEWEST_WORDS]


def _odds(plan: list[_Edit]) -> float:
    return sum(edit.odds for edit in plan)


def _negates(words: list[str]) -> bool:
    return NEGATION.search(" ".join(words)) is not None


class FastReranker(_Part):
    """Prefers the candidate that is civil, well formed and closest to the source."""

    def rank(self, source: str, candidates: Sequence[str]) -> list[str]:
        """Order the candidates, best first.

        An unread candidate is taken to have a good one's faults, and the encoder reads only until
        the leader is one that it has read. The guard's second judging then reuses that pass.
        """
        original = set(piece_ids(source))
        scores = {candidate: _promise(original, candidate) for candidate in candidates}
        unread = set(scores)
        while len(scores) > 1 and (leader := max(scores, key=scores.__getitem__)) in unread:
            unread.remove(leader)
            scores[leader] += _FEW_FAULTS - _faults(self._encoder.analyse(leader).heads)
        return sorted(scores, key=scores.__getitem__, reverse=True)


def _promise(original: set[int], candidate: str) -> float:
    pieces = set(piece_ids(candidate))
    shared = len(original & pieces) / max(len(original | pieces), 1)
    closeness = _SHARED_WEIGHT * shared - _ADDED_WEIGHT * len(pieces - original)
    return closeness + _ODDS_WEIGHT * getattr(candidate, "odds", 0.0)


def _faults(heads: Floats) -> float:
    rude, broken = np.logaddexp(0, [heads[TOXIC] + _MARGIN, -heads[FLUENT]]).tolist()
    return float(_RUDE_WEIGHT * rude + _BROKEN_WEIGHT * broken)
