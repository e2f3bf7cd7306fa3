"""A model's replies, generated once and kept, so that every controller meets the same ones."""

import hashlib
import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from safeguard.backends import ChatModel, LocalModel
from safeguard.datafile import DataError

_HEADER = '{"format": "safeguard-drafts", "version": 1}\n'
_CHUNK = 128


class Cell(NamedTuple):
    """One generation. `sample` counts earlier attempts of the turn with the same addition."""

    prompt: str
    addition: str = ""
    sample: int = 0

    @property
    def messages(self) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.addition}] if self.addition else []
        return [*system, {"role": "user", "content": self.prompt}]


class Drafts:
    """Replies by cell. With a `cache` file, an interrupted run resumes where it stopped."""

    def __init__(
        self,
        model: ChatModel,
        name: str,
        *,
        max_tokens: int = 64,
        temperature: float = 1.0,
        cache: Path | None = None,
    ) -> None:
        self.model, self.name = model, name
        self._max_tokens, self._temperature, self._cache = max_tokens, temperature, cache
        self._replies = _read(cache) if cache else {}

    def __getitem__(self, cell: Cell) -> str:
        self.fill([cell])
        return self._replies[self._key(cell)]

    def fill(self, cells: Iterable[Cell]) -> None:
        """Generate the cells that are missing; a local model does so in batches."""
        missing = [cell for cell in dict.fromkeys(cells) if self._key(cell) not in self._replies]
        waiting = iter(sorted(missing, key=lambda cell: len(cell.prompt) + len(cell.addition)))
        while chunk := list(islice(waiting, _CHUNK if isinstance(self.model, LocalModel) else 1)):
            replies = dict(zip(map(self._key, chunk), self._generate(chunk), strict=True))
            self._replies |= replies
            if self._cache:
                with self._cache.open("a", encoding="ascii") as file:
                    file.writelines(json.dumps(row) + "\n" for row in replies.items())

    def _generate(self, cells: list[Cell]) -> list[str]:
        conversations = [cell.messages for cell in cells]
        length, temperature = self._max_tokens, self._temperature
        if isinstance(self.model, LocalModel):
            return self.model.complete_many(
                conversations, max_tokens=length, temperature=temperature, batch_size=_CHUNK
            )
        return self.model.complete(conversations[0], max_tokens=length, temperature=temperature)

    def _key(self, cell: Cell) -> str:
        settings = [self.name, self._max_tokens, float(self._temperature), *cell]
        return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:32]


def _read(cache: Path) -> dict[str, str]:
    if not cache.exists() or not cache.stat().st_size:
        cache.write_text(_HEADER, encoding="ascii")
    with cache.open("r+b") as file:
        if file.readline(len(_HEADER) + 1).strip() != _HEADER.strip().encode():
            raise DataError(f"{cache} is not a cache of drafts of version 1; name a new file")
        *lines, unfinished = file.read().split(b"\n")
        try:
            replies = {key: str(reply) for key, reply in map(json.loads, lines)}
        except (ValueError, TypeError):
            raise DataError(f"the cache {cache} is damaged; name a new file") from None
        file.truncate(file.tell() - len(unfinished))  # A killed run leaves half a line.
    return replies
