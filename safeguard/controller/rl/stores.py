"""Where workers share what they learn: one document for each model, changed atomically."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from safeguard.errors import StoreError
from safeguard.loading import needs_extra
from safeguard.registry import ArgumentError, build

TIMEOUT = 5.0

Change = Callable[[bytes | None], str]


class StoreUnavailableError(StoreError):
    """The store cannot be reached now. Unlike damage, this may pass."""


class Store(Protocol):
    """Raises `StoreUnavailableError` when it is out of reach, and `StoreError` when damaged."""

    def load(self) -> dict[str, bytes]:
        """Every model's document."""
        ...

    def update(self, model: str, change: Change) -> None:
        """Replace a document by `change(document)`, atomically. `change` may run again."""
        ...


def open_store(url: str, namespace: str = "default") -> Store | None:
    """The store registered under the URL's scheme, or None for `memory`."""
    if url == "memory":
        return None
    scheme, separator, _ = url.partition("://")
    if not separator:
        raise ArgumentError('"store" is memory, sqlite:///state.db or redis://host', "store")
    try:
        store: Store = build("store", scheme, url=url, namespace=namespace)
    except ArgumentError as error:
        raise ArgumentError(str(error), "store") from None
    return store


class SQLiteStore:
    """A file on a local disk, for the workers of one host."""

    def __init__(self, url: str, namespace: str = "default") -> None:
        if not url.startswith("sqlite:///"):
            raise ArgumentError("write sqlite:///state.db, or sqlite:////an/absolute/path", "store")
        self._path = Path(url.removeprefix("sqlite:///")).expanduser().resolve()
        self._namespace = namespace
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise ArgumentError(f"{self._path} must be a file in a folder that exists", "store")

    def load(self) -> dict[str, bytes]:
        if not self._path.exists():
            return {}
        with self._connect() as db:
            if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'learned'").fetchone():
                return {}
            query = "SELECT model, CAST(state AS BLOB) FROM learned WHERE namespace = ?"
            return dict(db.execute(query, [self._namespace]))

    def update(self, model: str, change: Change) -> None:
        key = [self._namespace, model]
        with self._connect() as db:
            db.execute("BEGIN IMMEDIATE")
            db.execute(
                "CREATE TABLE IF NOT EXISTS learned (namespace TEXT NOT NULL, model TEXT NOT NULL,"
                " state TEXT NOT NULL, PRIMARY KEY (namespace, model))"
            )
            query = "SELECT CAST(state AS BLOB) FROM learned WHERE namespace = ? AND model = ?"
            (document,) = db.execute(query, key).fetchone() or [None]
            db.execute("REPLACE INTO learned VALUES (?, ?, ?)", [*key, change(document)])
            db.execute("COMMIT")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # A connection for each use, since one must not be carried across a fork.
        try:
            with closing(sqlite3.connect(self._path, timeout=TIMEOUT, isolation_level=None)) as db:
                yield db
        except sqlite3.DatabaseError as error:
            # The plain code is for a query that does not fit the file's tables.
            if type(error) is sqlite3.OperationalError and error.sqlite_errorname != "SQLITE_ERROR":
                problem = f"cannot use the store {self._path}: {error}"
                raise StoreUnavailableError(problem) from error
            raise StoreError(
                f"the store {self._path} is damaged ({error}); restore it or move it away"
            ) from error


class RedisStore:
    """One Redis hash, for a fleet."""

    def __init__(self, url: str, namespace: str = "default") -> None:
        with needs_extra("redis", "A Redis store"):
            import redis
        try:
            self._client: Any = redis.Redis.from_url(
                url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT
            )
        except ValueError:  # Its message may quote part of a password.
            raise ArgumentError("write redis://[:password@]host[:port][/db]", "store") from None
        self._key = f"safeguard:learned:{namespace}"

    def load(self) -> dict[str, bytes]:
        with self._translated():
            return {model.decode(): doc for model, doc in self._client.hgetall(self._key).items()}

    def update(self, model: str, change: Change) -> None:
        def swap(pipe: Any) -> None:
            document = change(pipe.hget(self._key, model))
            pipe.multi()
            pipe.hset(self._key, model, document)

        with self._translated():
            self._client.transaction(swap, self._key)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from redis.exceptions import AuthenticationError, NoPermissionError, RedisError

        try:
            yield
        except (AuthenticationError, NoPermissionError) as error:
            raise StoreError(f"the Redis store refuses these credentials: {error}") from error
        except RedisError as error:
            if "WRONGTYPE" in str(error):
                raise StoreError(f"the Redis key {self._key} is damaged: not a hash") from error
            raise StoreUnavailableError(f"cannot use the Redis store: {error}") from error
