"""Results kept on disk, so that pipelines share their work and a stopped run goes on."""

import hashlib
import inspect
import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from safeguard.detox.paper.checkpoints import WEIGHTS
from safeguard.errors import SafeguardError

_VERSION = 1


class Entry(NamedTuple):
    """A result, and its share of the wall-clock and processor seconds that its batch took."""

    value: Any
    seconds: float
    cpu_seconds: float


class Cache:
    """Without a path it lives in memory."""

    def __init__(self, path: Path | None = None, *, progress: bool = False) -> None:
        self._progress = progress
        try:
            self._db = sqlite3.connect(path or ":memory:", timeout=60)
            self._db.execute(
                f"CREATE TABLE IF NOT EXISTS v{_VERSION} "
                "(stage, item, entry, PRIMARY KEY (stage, item))"
            )
        except sqlite3.Error as error:
            raise SafeguardError(f"{path}: {error}; delete it to start afresh") from error

    def close(self) -> None:
        self._db.close()

    def map(
        self,
        title: str,
        stamp: str,
        compute: Callable[[list[Any]], Iterable[Any]],
        items: Sequence[Any],
        *,
        warm_up: Callable[[], object] | None = None,
        batch: int = 64,
    ) -> list[Entry]:
        """Apply `compute` to the distinct items that have no result under `stamp` yet.

        Items and results must be JSON. `warm_up` keeps a model's loading out of the timings.
        """
        keys = [json.dumps(item) for item in items]
        query = f"SELECT item, entry FROM v{_VERSION} WHERE stage = ? AND item = ?"
        known = dict(row for key in keys for row in self._db.execute(query, [stamp, key]))
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
        if missing and warm_up:
            warm_up()
        queue = sorted(missing, key=len)  # Like lengths make batches with little padding.
        with tqdm(desc=title, total=len(queue), disable=not (queue[1:] and self._progress)) as bar:
            for start in range(0, len(queue), batch):
                group = queue[start : start + batch]
                wall, cpu = time.perf_counter(), time.process_time()
                values = list(compute([missing[key] for key in group]))
                took = (
                    (time.perf_counter() - wall) / len(group),
                    (time.process_time() - cpu) / len(group),
                )
                new = {
                    key: json.dumps([value, *took])
                    for key, value in zip(group, values, strict=True)
                }
                with self._db:
                    self._db.executemany(
                        f"INSERT OR REPLACE INTO v{_VERSION} VALUES (?, ?, ?)",
                        [(stamp, *row) for row in new.items()],
                    )
                known |= new
                bar.update(len(group))
        return [Entry(*json.loads(known[key])) for key in keys]


def stamp(settings: object, *names: object) -> str:
    """A key that changes with `settings`, and with any file or folder that `names` mention."""
    paths = [
        Path(name).expanduser()
        for name in names
        if isinstance(name, str | Path) and 0 < len(str(name)) < 250
    ]
    files = sorted(f for path in paths for f in (path, *path.glob("*")) if f.is_file())
    state = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(ascii((settings, state)).encode()).hexdigest()[:24]


def component_stamp(component: object, arguments: dict[str, Any]) -> str:
    """A key for a judge or a part, which changes when it is retrained or, if the user's, edited."""
    kind = type(component)
    sources = [*getattr(component, "models", ()), *arguments.values()]
    if kind.__module__.startswith("safeguard.builtin"):
        sources.append(WEIGHTS / "builtin")
    elif not kind.__module__.startswith("safeguard."):
        sources.append(getattr(inspect.getmodule(kind), "__file__", None))
    return stamp(
        (
            kind.__module__,
            kind.__qualname__,
            sorted(arguments.items()),
            getattr(component, "models", ()),
        ),
        *sources,
    )
