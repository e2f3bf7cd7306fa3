"""Loading heavy things late, and once."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from safeguard.errors import MissingExtraError

P = ParamSpec("P")
T = TypeVar("T")


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that gives the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{feature} needs the package "{error.name}". '
            f'In your clone of safeguard, run: pip install ".[{extra}]"'
        ) from error


def after_fork(reset: Callable[[], object]) -> None:
    """Call `reset` in each forked child, which inherits locks but not the threads holding them."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


_loaded: dict[Hashable, Any] = {}
_locks: dict[Hashable, threading.Lock] = {}
after_fork(_locks.clear)


def load_once(load: Callable[P, T]) -> Callable[P, T]:
    """Cache a loader by its arguments. Threads that ask at the same time share one load.

    A forked child keeps what its parent loaded, so load nothing that owns threads or sockets.
    """

    @wraps(load)
    def cached(*args: P.args, **kwargs: P.kwargs) -> T:
        key = (load, args, frozenset(kwargs.items()))
        if key not in _loaded:
            with _locks.setdefault(key, threading.Lock()):
                if key not in _loaded:
                    _loaded[key] = load(*args, **kwargs)
        found: T = _loaded[key]
        return found

    return cached


class WarmUp:
    """Calls the components' `warm_up` methods, where they have them, until that has succeeded."""

    def __init__(self, *components: object) -> None:
        self._pending = [part.warm_up for part in components if hasattr(part, "warm_up")]

    def __call__(self) -> None:
        for warm_up in self._pending:
            warm_up()
        self._pending = []
