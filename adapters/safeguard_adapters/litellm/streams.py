"""What stands in for LiteLLM's stream objects."""

import asyncio
from typing import Any, Self

from safeguard.loop.engine import Engine
from safeguard.wrapping import attach
from safeguard_adapters.calls import AsyncItems, Items
from safeguard_adapters.litellm.errors import cleaning

# Its other attributes, such as `chunks` and `response_uptil_now`, hold the unjudged text.
_WITHOUT_TEXT = frozenset(
    {"model", "custom_llm_provider", "stream_options"}
    | {"hidden_params", "_hidden_params", "_response_headers"}
)
_END = object()
_closing: set[asyncio.Task[None]] = set()


class GuardedStream:
    """Like LiteLLM's own, it has both the sync and the async methods."""

    def __init__(self, items: Items | AsyncItems, source: Any, engine: Engine) -> None:
        self._items, self._source, self._engine = items, source, engine
        attach(self, items.report)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Frameworks tell a stream from a whole reply with `isinstance`."""
        return GuardedStream if self._source is None else type(self._source)

    def __getattr__(self, name: str) -> Any:
        if name not in _WITHOUT_TEXT:
            raise AttributeError(f'a guarded stream has no "{name}", which may hold unjudged text')
        return getattr(self._source, name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not isinstance(self._items, Items):
            raise TypeError("this stream is async: read it with `async for`")
        try:
            return next(self._items)
        except StopIteration:
            raise
        except Exception as error:
            self._engine.drive(cleaning(self._engine, error))
            raise

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if isinstance(self._items, Items):
            if (item := await asyncio.to_thread(next, self, _END)) is _END:
                raise StopAsyncIteration
            return item
        try:
            return await anext(self._items)
        except StopAsyncIteration:
            raise
        except Exception as error:
            await self._engine.adrive(cleaning(self._engine, error))
            raise

    def close(self) -> None:
        if isinstance(self._items, Items):
            self._items.close()
        else:
            _closing.add(task := asyncio.get_running_loop().create_task(self._items.aclose()))
            task.add_done_callback(_closing.discard)

    async def aclose(self) -> None:
        if isinstance(self._items, Items):
            self._items.close()
        else:
            await self._items.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
