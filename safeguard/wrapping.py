"""Finding a client's adapter, and remembering things about objects without touching them."""

import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, Generic, TypeVar

from safeguard.errors import UnguardedError
from safeguard.loading import load_once
from safeguard.types import Report

T = TypeVar("T")
V = TypeVar("V")


class _Notes(Generic[V]):
    """Values kept by an object's identity for as long as it lives. SDK objects do not hash."""

    def __init__(self) -> None:
        self._notes: dict[int, tuple[object, V]] = {}

    def put(self, owner: object, value: V) -> None:
        key, notes = id(owner), self._notes
        notes[key] = weakref.ref(owner, lambda _: notes.pop(key, None)), value

    def get(self, owner: object) -> V | None:
        note = self._notes.get(id(owner))
        return note[1] if note else None


_reports: _Notes[Report] = _Notes()
_originals: _Notes[Callable[[], Any]] = _Notes()


def attach(reply: T, report: Report) -> T:
    """Make `report(reply)` work. A plain `str` or `dict` takes no weak reference: subclass it."""
    _reports.put(reply, report)
    return reply


def report(reply: object) -> Report:
    """What the guard did to produce this reply or stream."""
    if found := _reports.get(reply):
        return found
    # The SDKs' raw responses and stream helpers are built around the guarded HTTP response.
    # Anthropic's tool runner copies a message, and the copy shares only its request id.
    for name in ("http_response", "response", "_response", "_request_id"):
        if found := _reports.get(getattr(reply, name, None)):
            return found
    raise UnguardedError(
        f"this {type(reply).__name__} has no report: pass the very reply or stream "
        "that a wrapped client returned"
    )


def mark(guarded: T, original: Callable[[], Any]) -> T:
    """Make `unwrap(guarded)` return `original()`, which must hold no reference to `guarded`."""
    _originals.put(guarded, original)
    return guarded


def unwrap(client: T) -> T:
    """The original, unguarded client. A client that is not wrapped comes back as it is."""
    original = _originals.get(client)
    return original() if original else client


@load_once
def _adapters() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="safeguard.adapters")}


def adapt(client: T, engine: object) -> T:
    """Guard a client with the adapter named for its package. No other adapter is imported."""
    if isinstance(client, type):
        raise UnguardedError(f"wrap takes a client, not its class: wrap({client.__name__}())")
    client = unwrap(client)
    if isinstance(client, ModuleType):
        names = [client.__name__]
    else:
        names = [base.__module__.partition(".")[0] for base in type(client).__mro__]
    for name in [*names, "callable"] if callable(client) else names:
        if name in _adapters():
            guarded: T = _adapters()[name].load()(client, engine)
            return mark(guarded, lambda: client)
    raise UnguardedError(
        f"cannot wrap a {type(client).__module__}.{type(client).__name__}; "
        f"there are adapters for: {', '.join(sorted(_adapters()))}"
    )
