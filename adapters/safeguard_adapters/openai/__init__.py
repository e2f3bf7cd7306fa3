"""OpenAI's clients, Azure's included."""

import dataclasses
from functools import cached_property, wraps
from typing import Any

import openai

from safeguard.loop.engine import Engine
from safeguard_adapters.formats import Responses
from safeguard_adapters.http.clients import Guarded, guarded_copy
from safeguard_adapters.http.exchange import Exchange
from safeguard_adapters.http.responses import Response, library_of
from safeguard_adapters.http.routes import Route, refusal
from safeguard_adapters.modes import settled
from safeguard_adapters.openai.routes import ROUTES, WEBSOCKETS

OLDEST = "1.100.0"
_FROM_HELPER = "X-Safeguard-Stream-Helper"  # never sent


def wrap(client: Any, engine: Engine) -> Any:
    return guarded_copy(client, engine, _Client, openai, OLDEST)


class _HelpedResponses(Responses):
    # The `stream()` helper has a final response only after this event. Its status says the rest.
    stop_event = "response.completed"


class _Exchange(Exchange):
    routes, status_error = ROUTES, openai.APIStatusError

    def route(self, cast_to: Any, options: Any) -> Route | None:
        route = super().route(cast_to, options)
        if route and _FROM_HELPER in (options.headers or ()):
            return dataclasses.replace(route, format=_HelpedResponses)
        return route

    async def send(self, cast_to: Any, options: Any, streamed: bool) -> Response:
        if _FROM_HELPER in self.headers:
            options.headers = {k: v for k, v in self.headers.items() if k != _FROM_HELPER}
        plain = library_of(self.client._client).Response
        result = await settled(self.request(plain, options, stream=streamed))
        self.summary = getattr(result, "call_summary", None)
        return getattr(result, "http_response", result)


def _resource(name: str) -> "cached_property[Any]":
    """A top-level resource, with its websockets shut. Like the SDK's, it is made on first use."""

    def make(client: "_Client") -> Any:
        resource = getattr(super(_Client, client), name)
        for path in WEBSOCKETS:
            first, _, rest = path.partition(".")
            if first == name and (owner := getattr(resource, rest, None) if rest else resource):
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
    _exchange = _Exchange
    beta, live = _resource("beta"), _resource("live")
    realtime, responses = _resource("realtime"), _resource("responses")
