"""Run a pipeline stage by stage through the cache, so that pipelines share masks and candidates."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from safeguard.detox.paper.checkpoints import ADAPTERS
from safeguard.detox.pipeline import build_pipeline
from safeguard.detox.protocol import Masked
from safeguard.errors import SafeguardError
from safeguard.evaluation.cache import Cache, Entry, component_stamp
from safeguard.loading import WarmUp
from safeguard.policy import Policy
from safeguard.policy.components import pipeline_parts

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
        use = policy.detox.use
        self._pipeline = build_pipeline(
            use, policy.detox.checkpoints, policy.source, ("detox", "use")
        )
        self.parts: dict[str, Any] = {}
        self.names: dict[str, str] = {}
        self.stamps: dict[str, str] = {}
        for role, spec in pipeline_parts(use):
            if spec:
                part = self.parts[role] = getattr(self._pipeline, role)
                named = isinstance(spec.use, str)
                self.names[role] = spec.use if named else type(part).__name__
                # An instance's settings are unknown, so it shares results only with itself.
                self.stamps[role] = component_stamp(
                    part, dict(spec) | ({} if named else {"id": id(part)})
                )
        if "infiller" not in self.parts:
            raise SafeguardError(f'the pipeline "{policy.detox.use}" rewrites nothing to score')

    @property
    def models(self) -> list[str]:
        found = (name for part in self.parts.values() for name in getattr(part, "models", ()))
        return [
            f"shipped {Path(name).relative_to(ADAPTERS).as_posix()} adapter"
            if Path(name).is_relative_to(ADAPTERS)
            else name
            for name in dict.fromkeys(found)
        ]

    def masks(self, sentences: Sequence[str]) -> list[Entry]:
        """Each sentence's masked ranges."""
        if not (masker := self.parts.get("masker")):
            return [Entry([], 0, 0)] * len(sentences)
        return self.run("masker", lambda texts: [m.ranges for m in masker.mask(texts)], sentences)

    def candidates(self, sentences: Sequence[str]) -> list[Entry]:
        """Each sentence's candidates, with the time spent on masking and infilling it."""
        return self._after(self.masks(sentences), "infiller", self._infill, sentences)

    def rewrite(self, sentences: Sequence[str]) -> list[Entry]:
        """Each sentence's ranked candidates, with the time that all stages spent on it."""
        if "reranker" not in self.parts:
            return self.candidates(sentences)
        if getattr(self.parts["infiller"], "plain", False):
            return self._after(self.candidates(sentences), "reranker", self._rank, sentences)

        # Other infillers may hand the reranker more than text, as `fast` does, and the cache
        # would lose it.
        def both(items: list[Any]) -> Any:
            sources = [text for text, _ in items]
            return self._rank(list(zip(sources, self._infill(items), strict=True)))

        WarmUp(self.parts["infiller"])()
        return self._after(
            self.masks(sentences), "reranker", both, sentences, self.stamps["infiller"]
        )

    def _infill(self, items: list[Any]) -> list[list[str]]:
        holed = [Masked(text, tuple(map(tuple, ranges))) for text, ranges in items]
        return self._pipeline.infill(holed)

    def _rank(self, items: list[Any]) -> list[list[str]]:
        return self._pipeline.rank(*zip(*items, strict=True))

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
        variant: str = "",
    ) -> list[Entry]:
        items = [(text, entry.value) for text, entry in zip(sentences, before, strict=True)]
        return [
            Entry(new.value, old.seconds + new.seconds, old.cpu_seconds + new.cpu_seconds)
            for old, new in zip(before, self.run(role, compute, items, variant), strict=True)
        ]
