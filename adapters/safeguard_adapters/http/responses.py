"""HTTP responses with a checked body. The SDKs use httpx or httpx2, so neither is imported."""

import contextlib
import importlib
import json
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any, TypeAlias

from pydantic_core import from_json

from safeguard_adapters.formats import Json
from safeguard_adapters.formats.call import unreadable

Response: TypeAlias = Any
_ABOUT_THE_OLD_BODY = ("content-encoding", "content-length", "content-md5", "transfer-encoding")


def decode(content: bytes) -> Json:
    # The first is three times as fast. The second takes all that the SDKs do, as half a surrogate.
    for parse in from_json, json.loads:
        try:
            data = parse(content)
        except (ValueError, RecursionError):
            continue
        if isinstance(data, dict):
            return data
    # Raised out here, as the decoder's own error would carry the unjudged text.
    raise unreadable("it is not a JSON object")


def library_of(value: object) -> ModuleType:
    """The package that an HTTP client or response comes from."""
    kind: type = type(value)
    return _library(kind)


@cache
def _library(kind: type) -> ModuleType:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return importlib.import_module(next(name for name in packages if name in ("httpx", "httpx2")))


def _like(response: Response, **body: Any) -> Response:
    headers = response.headers.copy()
    for name in _ABOUT_THE_OLD_BODY:
        headers.pop(name, None)
    return library_of(response).Response(
        response.status_code,
        headers=headers,
        request=response.request,
        extensions=response.extensions,
        **body,
    )


def with_json(response: Response, data: object) -> Response:
    rebuilt = _like(response, content=json.dumps(data).encode())
    with contextlib.suppress(RuntimeError):  # A stand-in was never timed.
        rebuilt.elapsed = response.elapsed
    return rebuilt


class _Body:
    """Closing goes straight to the source: a generator that never started runs no `finally`."""

    def __init__(self, chunks: Any, close: Callable[[], Any], timed: Response) -> None:
        self._chunks, self._close, self._timed = chunks, close, timed

    @property
    def elapsed(self) -> Any:
        return self._timed.elapsed

    @property
    def stream_observer(self) -> Any:
        """Where Anthropic's streams report their events, for the call's OpenTelemetry span."""
        return getattr(self._timed.stream, "stream_observer", None)

    def __iter__(self) -> Any:
        return iter(self._chunks)

    def __aiter__(self) -> Any:
        return aiter(self._chunks)

    def close(self) -> None:
        self._close()

    async def aclose(self) -> None:
        await self._close()


@cache
def _body_class(base: type) -> type:
    return type("GuardedBody", (_Body, base), {})


def with_stream(response: Response, chunks: Any, close: Callable[[], Any]) -> Response:
    """A response whose body is `chunks`, an iterator or an async one."""
    library = library_of(response)
    base = library.AsyncByteStream if hasattr(chunks, "__anext__") else library.SyncByteStream
    return _like(response, stream=_body_class(base)(chunks, close, response))


def stand_in(http_client: object, url: str, headers: dict[str, str], streamed: bool) -> Response:
    """An empty answer to a request that was never sent."""
    library = library_of(http_client)
    kind = "text/event-stream" if streamed else "application/json"
    request = library.Request("POST", url, headers=headers)
    return library.Response(200, headers={"content-type": kind}, request=request)
