"""Anthropic's clients, Bedrock's and Vertex's included, guarded by their outermost middleware."""

from typing import Any, get_origin

from anthropic._base_client import AsyncAPIClient, BaseClient

from safeguard.errors import UnguardedError
from safeguard.loop.engine import Engine
from safeguard_adapters.anthropic.routes import BATCH_RESULTS, ROUTES
from safeguard_adapters.formats import Json
from safeguard_adapters.http.clients import Guarded, guarded_copy
from safeguard_adapters.http.exchange import Exchange, find_route
from safeguard_adapters.http.modes import finish, settled
from safeguard_adapters.http.responses import Response
from safeguard_adapters.http.routes import Route, refusal

_RAW = "X-Stainless-Raw-Response"


def wrap(client: Any, engine: Engine) -> Any:
    if not isinstance(client, BaseClient):
        raise UnguardedError("wrap takes one of anthropic's clients, as in wrap(Anthropic())")
    return guarded_copy(client, _Client, engine, "anthropic", ("with_middleware",))


class _Exchange(Exchange):
    def __init__(self, client: "_Client", request: Any, call_next: Any) -> None:
        is_async = isinstance(client, AsyncAPIClient)
        super().__init__(client._engine, client, request.options, is_async)
        self._request, self._call_next = request, call_next

    async def send(self, body: Json | None, streamed: bool | None = None) -> Response:
        request = self._request if body is None else self._request.copy(body=body)
        if streamed is not None:
            request.stream = streamed
        result = await settled(self._call_next(request))
        if not hasattr(result, "http_response"):
            raise refusal("a middleware that returns a parsed object in place of a response")
        return result.http_response

    def marker(self) -> dict[str, str]:
        return {_RAW: self._request.headers.get(_RAW) or "raw"}


class _Client(Guarded):
    """Puts the guard first in every copy, so that `with_options(middleware=[])` cannot drop it."""

    def __init__(self, *, middleware: Any = None, **options: Any) -> None:
        guard = self._handle_async if isinstance(self, AsyncAPIClient) else self._handle
        parent: Any = super()
        parent.__init__(middleware=[guard, *_without_guard(middleware)], **options)

    def _unguarded(self, **options: Any) -> Any:
        if options.get("middleware"):
            options["middleware"] = _without_guard(options["middleware"])
        return super()._unguarded(**options)

    def _handle(self, request: Any, call_next: Any) -> Any:
        return finish(self._handle_async(request, call_next))

    async def _handle_async(self, request: Any, call_next: Any) -> Any:
        if (route := self._route(request)) is None:
            return await settled(call_next(request))
        how = {name: getattr(request, name) for name in ("cast_to", "stream", "stream_cls")}
        return await _Exchange(self, request, call_next).run(route, **how)

    def _route(self, request: Any) -> Route | None:
        # The provider chooses the address of batch results, so they are known by their type.
        if getattr(get_origin(request.cast_to), "__name__", "").endswith("JSONLDecoder"):
            return BATCH_RESULTS
        return find_route(ROUTES, self._engine, self, request.options)


def _without_guard(middleware: Any) -> list[Any]:
    entries = middleware or ()
    return [entry for entry in entries if not isinstance(getattr(entry, "__self__", None), _Client)]
