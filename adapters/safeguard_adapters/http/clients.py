"""Making a guarded copy of an SDK's client, which stays an instance of the original class."""

import copy
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from typing import Any, ClassVar

from safeguard import wrapping
from safeguard.errors import UnguardedError
from safeguard.loop.engine import Engine

# The private names that the guard relies on in both SDKs.
_INTERNALS = ("_client", "_process_response", "_make_status_error_from_response")


class Guarded:
    """The engine is on the class, since an SDK copies a client by calling its class."""

    _engine: ClassVar[Engine]

    def copy(self, **options: Any) -> Any:
        derived = super().copy(**options)  # type: ignore[misc]
        return wrapping.mark(derived, cache(lambda: self._unguarded(**options)))

    with_options = copy

    def _unguarded(self, **options: Any) -> Any:
        original: Any = wrapping.unwrap(self)
        return original.copy(**options)


def guarded_copy(
    client: Any, mixin: type[Guarded], engine: Engine, sdk: str, needs: Iterable[str]
) -> Any:
    """Fails if the SDK lacks a hook, so that no release of it leaves a client silently unguarded."""
    if missing := [name for name in (*_INTERNALS, *needs) if not hasattr(client, name)]:
        raise UnguardedError(
            f"{sdk} {version(sdk)} cannot be guarded, as its client has no {', '.join(missing)}; "
            "see docs/wrapping.md for the versions that work"
        )
    original = type(client)
    # The name goes into the User-Agent header.
    shell = copy.copy(client)
    shell.__class__ = type(original.__name__, (mixin, original), {"_engine": engine})
    try:
        # A real copy, because a shallow one's resources would still call the original.
        return original.copy(shell)
    except TypeError as error:
        raise UnguardedError(
            f"cannot wrap this {original.__name__}: its copy() fails ({error}). A subclass's "
            "__init__ must pass on the SDK's keyword arguments"
        ) from error
