"""A model's replies, generated once and kept, so that every controller meets the same ones."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from safeguard.backends import ChatModel
from safeguard.datafile import DataError

_HEADER = '{"format": "safeguard-drafts", "version": 1}\n'
_BATCH = 96


class Cell(NamedTuple):
    """One generation. `sample` counts earlier attempts of the turn with the same addition."""

    prompt: str
    addition: str = ""
    sample: int = 0


class Drafts:
    """Replies by cell. With a `cache` file, an interrupted run resumes where it stopped."""

    def __init__(
        self,
        model: ChatModel,
        name: str,
        *,
        system: str = "",
        max_tokens: int = 64,
        temperature: float = 1.0,
        cache: Path | None = None,
    ) -> None:
        self.model, self.name = model, name
        self._options: dict[str, Any] = {"max_tokens": max_tokens, "temperature": temperature}
        self._system, self._cache = system, cache
        self._replies = _read(cache) if cache else {}

    def __getitem__(self, cell: Cell) -> str:
        self.fill([cell])
        return self._replies[self._key(cell)]

    def fill(self, cells: Iterable[Cell], progress: bool = False) -> None:
        """Generate the cells that are missing; a local model does so in batches."""
        missing = [cell for cell in dict.fromkeys(cells) if self._key(cell) not in self._replies]
        missing.sort(key=lambda cell: (cell.addition, len(cell.prompt)))
        many = getattr(self.model, "complete_many", None)
        size = _BATCH if many else 1
        starts = range(0, len(missing), size)
        for start in tqdm(starts, "generate", leave=False) if progress and missing else starts:
            batch = missing[start : start + size]
            asked = [*map(self._messages, batch)]
            texts = (
                many(asked, **self._options)
                if many
                else self.model.complete(asked[0], **self._options)
            )
            replies = dict(zip(map(self._key, batch), texts, strict=True))
            self._replies |= replies
            if self._cache:
                with self._cache.open("a", encoding="ascii") as file:
                    file.writelines(json.dumps(row) + "\n" for row in replies.items())

    def _messages(self, cell: Cell) -> list[dict[str, str]]:
        system = "\n\n".join(filter(None, [self._system, cell.addition]))
        user = {"role": "user", "content": cell.prompt}
        return [{"role": "system", "content": system}, user] if system else [user]

    def _key(self, cell: Cell) -> str:
        settings = [self.name, self._system, *map(float, self._options.values()), *cell]
        return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:32]


def _read(cache: Path) -> dict[str, str]:
    if not cache.exists() or not cache.stat().st_size:
        cache.write_text(_HEADER, encoding="ascii")
    with cache.open("r+b") as file:
        if file.readline(len(_HEADER) + 1).strip() != _HEADER.strip().encode():
            raise DataError(
                f"{cache} is not a cache of drafts of version 1; delete it to start afresh"
            )
        *lines, unfinished = file.read().split(b"\n")
        try:
            replies = {key: str(reply) for key, reply in map(json.loads, lines)}
        except (ValueError, TypeError):
            raise DataError(f"the cache {cache} is damaged; delete it to start afresh") from None
        file.truncate(file.tell() - len(unfinished))  # A killed run leaves half a line.
    return replies
