"""A model's replies, generated once and kept, so that every controller meets the same ones."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from safeguard.backends import ChatModel
from safeguard.evaluation.cache import Cache, Entry, stamp

_BATCH = 96


class Cell(NamedTuple):
    """One generation. `sample` counts earlier attempts of the turn with the same addition."""

    prompt: str
    addition: str = ""
    sample: int = 0


class Drafts:
    """Replies by cell. With a `cache` on disk, an interrupted run resumes where it stopped."""

    def __init__(
        self,
        model: ChatModel,
        name: str,
        *,
        system: str = "",
        max_tokens: int = 64,
        temperature: float = 1.0,
        cache: Cache | None = None,
    ) -> None:
        self.model, self.name = model, name
        self._options: dict[str, Any] = {"max_tokens": max_tokens, "temperature": temperature}
        self._system, self._cache = system, cache or Cache()
        server = getattr(model, "api_base", None)
        self._stamp = stamp((name, server, system, max_tokens, float(temperature)), name)

    def __getitem__(self, cell: Cell) -> str:
        return str(self._replies(cell.addition, [cell])[0].value)

    def fill(self, cells: Iterable[Cell]) -> None:
        """Generate the cells that are missing; a local model does so in batches."""
        by_addition: dict[str, list[Cell]] = {}
        for cell in cells:
            by_addition.setdefault(cell.addition, []).append(cell)
        for addition, alike in by_addition.items():
            self._replies(addition, alike)

    def _replies(self, addition: str, cells: list[Cell]) -> list[Entry]:
        return self._cache.map(
            "generate",
            stamp((self._stamp, addition)),
            partial(self._generate, "\n\n".join(filter(None, [self._system, addition]))),
            [(cell.prompt, cell.sample) for cell in cells],
            batch=_BATCH if hasattr(self.model, "complete_many") else 1,
        )

    def _generate(self, system: str, items: list[tuple[str, int]]) -> list[str]:
        opening = [{"role": "system", "content": system}] if system else []
        asked = [[*opening, {"role": "user", "content": prompt}] for prompt, _ in items]
        if many := getattr(self.model, "complete_many", None):
            return list(many(asked, **self._options))
        return self.model.complete(asked[0], **self._options)
