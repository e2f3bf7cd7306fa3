"""What lets sync and async clients share one implementation.

The logic is written as coroutines. For a sync client nothing in them ever suspends, so one
`send(None)` runs them to their end, with no event loop and also inside someone else's.
"""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that does not suspend."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    coroutine.close()
    raise RuntimeError("a sync client's call waited for an event loop")


async def settled(value: Any) -> Any:
    """The result of a call to something that may be sync or async."""
    return await value if inspect.isawaitable(value) else value


def twin(owner: object, method: str, is_async: bool) -> Callable[..., Coroutine[Any, Any, Any]]:
    """An awaitable form of this method or, for an async client, its twin with an `a` in front."""
    found = getattr(owner, f"a{method}" if is_async else method)

    async def call(*arguments: Any) -> Any:
        return found(*arguments)

    return found if is_async else call


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    return lambda *arguments, **options: finish(function(*arguments, **options))


def converted(items: Iterable[Any], convert: Callable[[Any], Iterable[T]]) -> Iterator[T]:
    """All that `convert` makes of each item, and then of None, which stands for the end."""
    for item in items:
        yield from convert(item)
    yield from convert(None)


async def aconverted(
    items: AsyncIterable[Any], convert: Callable[[Any], Any]
) -> AsyncIterator[Any]:
    """The same, where `convert` gives a list or is async."""
    async for item in items:
        results = convert(item)
        for result in results if type(results) is list else await results:
            yield result
    for result in await settled(convert(None)):
        yield result
