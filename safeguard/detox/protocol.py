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
    """Proposes whole rewritten sentences; none when it finds a sentence beyond repair."""

    def infill(self, sentences: Sequence[Masked]) -> list[list[str]]: ...


class Reranker(Protocol):
    """Orders a sentence's candidates, best first, and may leave out the unusable."""

    def rank(self, source: str, candidates: Sequence[str]) -> list[str]: ...


class Rewriter(Protocol):
    """A whole pipeline: each sentence's rewrites, best first, for the guard to judge again."""

    def rewrite(self, sentences: Sequence[str]) -> list[list[str]]: ...
