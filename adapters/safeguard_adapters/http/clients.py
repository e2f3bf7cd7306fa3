"""Making a guarded copy of an SDK's client, which stays an instance of the original class."""

import re
from functools import cache
from types import ModuleType
from typing import Any, ClassVar

from safeguard import wrapping
from safeguard.errors import UnguardedError
from safeguard.loop.engine import Engine
from safeguard_adapters.http.exchange import Exchange
from safeguard_adapters.modes import finish, settled

# The names that the guard relies on in both SDKs.
_INTERNALS = (
    "request",
    "_client",
    "_maybe_override_cast_to",
    "_process_response",
    "_make_status_error_from_response",
)


class Guarded:
    """Takes over `request`, through which every resource and helper of both SDKs goes.

    That is before signing and outside the SDK's retries and middleware. The engine is on the
    class, since an SDK copies a client by calling its class.
    """

    _engine: ClassVar[Engine]
    _exchange: ClassVar[type[Exchange]]

    def copy(self, **options: Any) -> Any:
        derived = super().copy(**options)  # type: ignore[misc]
        unguarded: Any = wrapping.unwrap(self)
        return wrapping.mark(derived, cache(lambda: unguarded.copy(**options)))

    with_options = copy

    async def _guarded_request(self, cast_to: Any, options: Any, **how: Any) -> Any:
        request = super().request  # type: ignore[misc]
        exchange = self._exchange(self._engine, self, request, isinstance(self, _Async))
        if route := exchange.route(cast_to, options):
            return await exchange.run(route, cast_to, options, **how)
        return await settled(request(cast_to, options, **how))


class _Sync(Guarded):
    def request(self, cast_to: Any, options: Any, **how: Any) -> Any:
        return finish(self._guarded_request(cast_to, options, **how))


class _Async(Guarded):
    async def request(self, cast_to: Any, options: Any, **how: Any) -> Any:
        return await self._guarded_request(cast_to, options, **how)


def guarded_copy(
    client: Any, engine: Engine, mixin: type[Guarded], sdk: ModuleType, oldest: str
) -> Any:
    """Fails if the SDK lacks a hook, so that no release leaves a client silently unguarded."""
    name, base = sdk.__name__, sdk._base_client
    if not isinstance(client, base.BaseClient):
        example = next(known for known in dir(sdk) if known.lower() == name and known != name)
        raise UnguardedError(f"wrap takes one of {name}'s clients, as in wrap({name}.{example}())")
    cannot = f"{name} {sdk.__version__} cannot be guarded"
    if _numbers(sdk.__version__) < _numbers(oldest):
        raise UnguardedError(f"{cannot}; upgrade it to {oldest} or later")
    if missing := [name for name in _INTERNALS if not hasattr(client, name)]:
        raise UnguardedError(f"{cannot}, as its client has no {', '.join(missing)}")
    mode = _Async if isinstance(client, base.AsyncAPIClient) else _Sync
    original: Any = next(kind for kind in type(client).__mro__ if not issubclass(kind, Guarded))
    # The name goes into the User-Agent header, and frameworks tell providers apart by the module.
    fields = {"_engine": engine, "__module__": original.__module__}
    shell: Any = object.__new__(type(original.__name__, (mode, mixin, original), fields))
    vars(shell).update(vars(client))
    try:
        # A real copy, because the shell's resources would still call the original.
        return original.copy(shell)
    except TypeError as error:
        raise UnguardedError(
            f"cannot wrap this {original.__name__}: its copy() fails ({error}). A subclass's "
            "__init__ must pass on the SDK's keyword arguments"
        ) from error


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
