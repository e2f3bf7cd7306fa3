"""Mask, infill and rerank, put together from any parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from safeguard.detox.protocol import Infiller, Masked, Masker, Reranker
from safeguard.policy.components import blame, pipeline_makers
from safeguard.policy.source import Place, Source


@dataclass(frozen=True)
class Pipeline:
    """Without an infiller it proposes nothing, so flagged sentences are removed."""

    masker: Masker | None = None
    infiller: Infiller | None = None
    reranker: Reranker | None = None

    @property
    def parts(self) -> list[object]:
        return [part for part in (self.masker, self.infiller, self.reranker) if part is not None]

    def rewrite(self, sentences: Sequence[str]) -> list[list[str]]:
        return self.rank(sentences, self.infill(self.mask(sentences))) if sentences else []

    def mask(self, sentences: Sequence[str]) -> list[Masked]:
        return self.masker.mask(sentences) if self.masker else list(map(Masked, sentences))

    def infill(self, sentences: Sequence[Masked]) -> list[list[str]]:
        if self.infiller is None:
            return [[] for _ in sentences]
        return [list(dict.fromkeys(found)) for found in self.infiller.infill(sentences)]

    def rank(self, sentences: Sequence[str], candidates: Sequence[list[str]]) -> list[list[str]]:
        pairs = list(zip(sentences, candidates, strict=True))
        if self.reranker is None:
            return list(candidates)
        if rank_many := getattr(self.reranker, "rank_many", None):
            return list(rank_many(sentences, candidates))
        return [self.reranker.rank(source, found) if found else [] for source, found in pairs]


def build_pipeline(
    use: str | Mapping[str, Any],
    checkpoints: str = "default",
    source: Source | None = None,
    place: Place = (),
) -> Pipeline:
    """The pipeline that a name, or a mapping of parts, stands for."""
    source = source or Source("pipeline")
    parts = {}
    for role, make in pipeline_makers(use, checkpoints, source, place).items():
        with blame(source, (*place, role)):
            parts[role] = make()
    return Pipeline(**parts)
