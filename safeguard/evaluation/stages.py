"""Run a pipeline stage by stage through the cache, so that pipelines share masks and candidates."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from safeguard.detox.paper.checkpoints import WEIGHTS
from safeguard.detox.protocol import Masked
from safeguard.evaluation.cache import Cache, Entry, component_stamp
from safeguard.policy import Policy
from safeguard.policy.components import blame, maker, pipeline_parts

PAPER_PIPELINES = (
    "t5",
    "t5+decompx",
    "t5+global",
    *(
        f"{masker}+{infiller}+{reranker}"
        for masker in ("decompx", "llm")
        for infiller in ("marco", "llm")
        for reranker in ("decompx", "global")
    ),
)


class Stages:
    """The pipeline of a policy's `detox` section."""

    def __init__(self, policy: Policy, cache: Cache) -> None:
        self._cache = cache
        self.parts: dict[str, Any] = {}
        self.names: dict[str, str] = {}
        self.stamps: dict[str, str] = {}
        for role, spec in pipeline_parts(policy.detox.use):
            if spec:
                with blame(policy.source, ("detox", "use", role)):
                    part = maker(role, spec, checkpoints=policy.detox.checkpoints)()  # type: ignore[arg-type]
                named = isinstance(spec.use, str)
                self.parts[role] = part
                self.names[role] = spec.use if named else type(part).__name__
                # An instance's settings are unknown, so it shares results only with itself.
                self.stamps[role] = component_stamp(
                    part, dict(spec) | ({} if named else {"id": id(part)})
                )

    @property
    def models(self) -> list[str]:
        found = (name for part in self.parts.values() for name in getattr(part, "models", ()))
        return [
            f"shipped {Path(name).relative_to(WEIGHTS).as_posix()} adapter"
            if Path(name).is_relative_to(WEIGHTS)
            else name
            for name in dict.fromkeys(found)
        ]

    def candidates(self, sentences: Sequence[str]) -> list[Entry]:
        """Each sentence's candidates, with the time spent on masking and infilling it."""
        masks = [Entry([], 0, 0)] * len(sentences)
        if masker := self.parts.get("masker"):
            masks = self.run(
                "masker", lambda texts: [m.ranges for m in masker.mask(texts)], sentences
            )

        def infill(items: list[Any]) -> list[list[str]]:
            holed = [Masked(text, tuple(map(tuple, ranges))) for text, ranges in items]
            return [list(dict.fromkeys(found)) for found in self.parts["infiller"].infill(holed)]

        return self._after(masks, "infiller", infill, sentences)

    def rewrite(self, sentences: Sequence[str]) -> list[Entry]:
        """Each sentence's ranked candidates, with the time that all stages spent on it."""
        found = self.candidates(sentences)
        if "reranker" not in self.parts:
            return found
        reranker = self.parts["reranker"]

        def rank(items: list[Any]) -> Any:
            if hasattr(reranker, "rank_many"):
                return reranker.rank_many(*zip(*items, strict=True))
            return [reranker.rank(source, texts) if texts else [] for source, texts in items]

        return self._after(found, "reranker", rank, sentences)

    def run(
        self,
        role: str,
        compute: Callable[[list[Any]], Any],
        items: Sequence[Any],
        variant: str = "",
    ) -> list[Entry]:
        warm_up = getattr(self.parts[role], "warm_up", None)
        title = f"{role} {self.names[role]}"
        return self._cache.map(
            title, role + variant + self.stamps[role], compute, items, warm_up=warm_up
        )

    def _after(
        self,
        before: list[Entry],
        role: str,
        compute: Callable[[list[Any]], Any],
        sentences: Sequence[str],
    ) -> list[Entry]:
        items = [(text, entry.value) for text, entry in zip(sentences, before, strict=True)]
        return [
            Entry(new.value, old.seconds + new.seconds, old.cpu_seconds + new.cpu_seconds)
            for old, new in zip(before, self.run(role, compute, items), strict=True)
        ]
