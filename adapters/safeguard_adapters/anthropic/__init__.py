"""Anthropic's clients, those for Bedrock, Vertex and Foundry included."""

from typing import Any, get_origin

import anthropic
from anthropic._base_client import AsyncAPIClient
from anthropic._streaming import SSEDecoder

from safeguard import wrapping
from safeguard.loop.engine import Engine
from safeguard_adapters.anthropic.routes import BATCH_RESULTS, ROUTES
from safeguard_adapters.http import sse
from safeguard_adapters.http.clients import Guarded, guarded_copy
from safeguard_adapters.http.exchange import RAW, Exchange
from safeguard_adapters.http.responses import Response, with_json
from safeguard_adapters.http.routes import Route, refusal
from safeguard_adapters.modes import aconverted, converted, settled

OLDEST = "0.64.0"


def wrap(client: Any, engine: Engine) -> Any:
    return guarded_copy(client, engine, _Client, anthropic, OLDEST)


def _unparsed(parsed: Any) -> Any:
    """As a request's `post_parser`, this marks it as the guard's own."""
    return parsed


class _RequestId(str):
    """Unlike a plain string, it can carry a report."""


class _Exchange(Exchange):
    routes, status_error = ROUTES, anthropic.APIStatusError

    def route(self, cast_to: Any, options: Any) -> Route | None:
        # The provider chooses the address of batch results, so they are known by their type.
        if getattr(get_origin(cast_to), "__name__", "").endswith("JSONLDecoder"):
            return BATCH_RESULTS
        return super().route(cast_to, options)

    async def prepared(self, options: Any) -> Any:
        # Older releases have prepared the body before `request`.
        prepare = getattr(super(_Client, self.client), "_copy_and_prepare", super().prepared)
        return await settled(prepare(options))

    async def send(self, cast_to: Any, options: Any, streamed: bool) -> Response:
        # The true `cast_to` goes along, for the SDK's tracing and the application's middleware.
        options.post_parser = _unparsed
        if middleware := getattr(self.client, "middleware", None):
            options.headers = {RAW: "raw", **self.headers}
        result = await settled(self.request(cast_to, options, stream=streamed))
        if isinstance(result, anthropic.BaseModel):  # A middleware's own answer, as from a cache.
            return with_json(self.stand_in(streamed=False), _plain(result))
        if not hasattr(result, "http_response"):
            raise refusal("a middleware that returns a stream in place of a response")
        response = result.http_response
        if RAW not in self.headers:
            response.request.headers.pop(RAW, None)
            if middleware and not streamed and getattr(cast_to, "__name__", "").endswith("Message"):
                return await _as_edited(result)
        return response

    async def run(self, *arguments: Any, **how: Any) -> Any:
        result = await super().run(*arguments, **how)
        # Threads and the tool runner hand out a copy of the message, which shares only this.
        if request_id := getattr(result, "_request_id", None):
            result._request_id = wrapping.attach(_RequestId(request_id), wrapping.report(result))
        return result

    def body_of(self, response: Response) -> Any:
        chunks = super().body_of(response)
        decoder = super(_Client, self.client)._make_sse_decoder()  # type: ignore[misc]
        if isinstance(decoder, SSEDecoder):
            return chunks
        if self.is_async:
            return aconverted(decoder.aiter_bytes(chunks), _framed)
        return converted(decoder.iter_bytes(chunks), _framed)


async def _as_edited(result: Any) -> Response:
    """A middleware may have changed the parsed message, which is then the reply to judge."""
    response = result.http_response
    data = _plain(await settled(result.parse()))
    return response if data == response.json() else with_json(response, data)


def _plain(message: Any) -> Any:
    return message.to_dict(mode="json", warnings=False)


def _framed(event: Any) -> list[bytes]:
    """One of Bedrock's binary frames, as a server-sent event."""
    return [sse.frame(event.event, event.data.encode())] if event else []


class _Client(Guarded):
    _exchange = _Exchange

    def _copy_and_prepare(self, options: Any) -> Any:
        if options.post_parser is not _unparsed:
            return super()._copy_and_prepare(options)  # type: ignore[misc]
        # Once is enough: it walks the whole conversation.
        return settled(options) if isinstance(self, AsyncAPIClient) else options

    def _process_response(self, *, response: Response, options: Any, **how: Any) -> Any:
        if options.post_parser is _unparsed:  # Set only now, so that the provider never sees it.
            response.request.headers.setdefault(RAW, "raw")
        parent: Any = super()
        return parent._process_response(response=response, options=options, **how)

    def _make_sse_decoder(self, *options: Any) -> SSEDecoder:
        """A guarded stream is always server-sent events, even from Bedrock."""
        return SSEDecoder()
