"""OpenAI's clients, Azure's included. The SDK has no middleware, so a subclass takes `request`."""

import dataclasses
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import openai

from safeguard.errors import UnguardedError
from safeguard.loop.engine import Engine
from safeguard_adapters.formats import Json, Responses
from safeguard_adapters.http.clients import Guarded, guarded_copy
from safeguard_adapters.http.exchange import Exchange, find_route
from safeguard_adapters.http.modes import finish, settled
from safeguard_adapters.http.responses import Response, library_of
from safeguard_adapters.http.routes import refusal
from safeguard_adapters.openai.routes import ROUTES, WEBSOCKETS

_RAW = "X-Stainless-Raw-Response"
_FROM_HELPER = "X-Safeguard-Stream-Helper"  # never sent


def wrap(client: Any, engine: Engine) -> Any:
    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise UnguardedError("wrap takes one of openai's clients, as in wrap(openai.OpenAI())")
    mixin = _AsyncClient if isinstance(client, openai.AsyncOpenAI) else _SyncClient
    return guarded_copy(client, mixin, engine, "openai", ("request", "_maybe_override_cast_to"))


class _HelpedResponses(Responses):
    # The `stream()` helper has a final response only after this event. Its status says the rest.
    stop_event = "response.completed"


class _Exchange(Exchange):
    def __init__(self, request: Callable[..., Any], streamed: bool, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._request, self._streamed = request, streamed
        self.summary: object = None

    async def send(self, body: Json | None, streamed: bool | None = None) -> Response:
        options = self.options.model_copy()
        if body is not None:
            # `extra_body` is already in it, but still has to take out the fields that it omits.
            extra = options.extra_json or {}
            options.extra_json = {k: v for k, v in extra.items() if isinstance(v, openai.Omit)}
            options.json_data = body
        plain = library_of(self.client._client).Response
        streamed = self._streamed if streamed is None else streamed
        try:
            result = await settled(self._request(plain, options, stream=streamed))
        except openai.APIStatusError as error:
            return error.response
        self.summary = getattr(result, "call_summary", None)
        return getattr(result, "http_response", result)

    def marker(self) -> dict[str, str]:
        return {name: value for name, value in (self.options.headers or {}).items() if name == _RAW}


def _resource(name: str) -> "cached_property[Any]":
    """A top-level resource, with its websockets shut. Like the SDK's, it is made on first use."""

    def make(client: "_Client") -> Any:
        resource = getattr(super(_Client, client), name)
        for path in WEBSOCKETS:
            first, _, rest = path.partition(".")
            owner = getattr(resource, rest, None) if rest and first == name else resource
            if first == name and owner is not None:
                _adjust(owner, path, client._engine)
        return resource

    return cached_property(make)


def _adjust(resource: Any, path: str, engine: Engine) -> None:
    def connect(*arguments: object, **options: object) -> None:
        raise refusal(f"the websocket of {path}.connect")

    if engine.policy.mode != "observe":
        resource.connect = connect
    if path == "responses":
        helper = resource.stream

        @wraps(helper)
        def stream(*, extra_headers: Any = None, **options: Any) -> Any:
            return helper(extra_headers={**(extra_headers or {}), _FROM_HELPER: "1"}, **options)

        resource.stream = stream


class _Client(Guarded):
    beta, live = _resource("beta"), _resource("live")
    realtime, responses = _resource("realtime"), _resource("responses")

    async def _guarded_request(
        self, cast_to: Any, options: Any, stream: bool = False, stream_cls: Any = None
    ) -> Any:
        client: Any = self
        request = super().request  # type: ignore[misc]
        route = find_route(ROUTES, self._engine, client, options)
        if route is None:
            return await settled(request(cast_to, options, stream=stream, stream_cls=stream_cls))
        options = options.model_copy()
        cast_to = client._maybe_override_cast_to(cast_to, options)
        if _FROM_HELPER in (options.headers or ()):
            options.headers = {k: v for k, v in options.headers.items() if k != _FROM_HELPER}
            route = dataclasses.replace(route, format=_HelpedResponses)
        is_async = isinstance(self, _AsyncClient)
        exchange = _Exchange(request, stream, self._engine, client, options, is_async)
        result = await exchange.run(route, cast_to=cast_to, stream=stream, stream_cls=stream_cls)
        if exchange.summary and hasattr(result, "http_response"):
            result.call_summary = exchange.summary
        return result


class _SyncClient(_Client):
    def request(self, *arguments: Any, **options: Any) -> Any:
        return finish(self._guarded_request(*arguments, **options))


class _AsyncClient(_Client):
    async def request(self, *arguments: Any, **options: Any) -> Any:
        return await self._guarded_request(*arguments, **options)
