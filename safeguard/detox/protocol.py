"""The parts of a rewriting pipeline. Each works on single sentences of prose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Masked:
    """A sentence and the ordered, disjoint character ranges in it that have to change."""

    text: str
    ranges: tuple[tuple[int, int], ...] = ()


class Masker(Protocol):
    """Finds the offending words."""

    def mask(self, sentences: Sequence[str]) -> list[Masked]: ...


class Infiller(Protocol):
    """Proposes whole rewritten sentences; none when it finds a sentence beyond repair.

    With `plain = True` it promises that its candidates are bare strings, so that `safeguard eval`
    may store them and share them among rerankers.
    """

    def infill(self, sentences: Sequence[Masked]) -> list[list[str]]: ...


class Reranker(Protocol):
    """Orders a sentence's candidates, best first, and may leave out the unusable.

    `rank_many(sources, candidates)`, if it has that, is called for a whole batch instead.
    """

    def rank(self, source: str, candidates: Sequence[str]) -> list[str]: ...
