"""One call through the guard, from the SDK's request to the HTTP response that it will parse."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

from safeguard import wrapping
from safeguard.errors import UnguardedError
from safeguard.loop.engine import Engine
from safeguard.types import Report
from safeguard.wire import Draft, Prompt, Request
from safeguard_adapters.formats import Call, Json, Reply
from safeguard_adapters.http.events import EventStream
from safeguard_adapters.http.responses import Response, decode, stand_in, with_json, with_stream
from safeguard_adapters.http.review import Reviewer
from safeguard_adapters.http.routes import Route, Routes, Treatment, path_of, refusal
from safeguard_adapters.modes import aconverted, blocking, converted, settled, twin

# By this request header, the SDKs know to return a raw response in place of a parsed one.
RAW = "X-Stainless-Raw-Response"


class Exchange(ABC):
    """The two SDKs come from one generator, so a subclass says little but how to send."""

    routes: ClassVar[Routes]
    status_error: ClassVar[Any]
    options: Any

    def __init__(
        self, engine: Engine, client: Any, request: Callable[..., Any], is_async: bool
    ) -> None:
        self.client, self.request, self.is_async = client, request, is_async
        self._engine, self._observing = engine, engine.policy.mode == "observe"
        self._first: Response | None = None
        self.summary: object = None  # OpenAI's account of its own retries

    @abstractmethod
    async def send(self, cast_to: Any, options: Any, streamed: bool) -> Response:
        """Send a request with the SDK's own retries, and parse nothing."""

    async def prepared(self, options: Any) -> Any:
        """A copy of the options, with a body of plain dicts and lists."""
        return options.model_copy()

    def body_of(self, response: Response) -> Any:
        """The bytes of a streamed response's server-sent events."""
        return response.aiter_bytes() if self.is_async else response.iter_bytes()

    def route(self, cast_to: Any, options: Any) -> Route | None:
        """The route of a request that needs guarding, or None for one that goes on as it is."""
        path = path_of(options.url, self.client.base_url)
        route = self.routes.find(options.method, path)
        if route is None or route.treatment is Treatment.REFUSED:
            what = f"{options.method.upper()} {path}"
        elif route.treatment is Treatment.GENERATED and _is_encoded(options):
            what = "a request whose body is already encoded"
        else:
            return None if route.treatment is Treatment.PASSED else route
        if self._observing:
            return None
        raise refusal(what)

    async def run(
        self, route: Route, cast_to: Any, options: Any, stream: bool = False, stream_cls: Any = None
    ) -> Any:
        """What the caller gets: the SDK's own reading of the checked response."""
        self.options = options = await self.prepared(options)
        self._cast_to = self.client._maybe_override_cast_to(cast_to, options)
        self._streamed = stream
        if route.format and route.treatment is Treatment.GENERATED:
            response, report = await self._generate(route.format)
        else:
            response, report = await self._retrieve(route)
        options.post_parser = partial(_reported, options.post_parser, report)
        retries = response.request.headers.get("x-stainless-retry-count", "")
        result = self.client._process_response(
            cast_to=self._cast_to,
            options=options,
            response=wrapping.attach(response, report),
            stream=stream,
            stream_cls=stream_cls,
            retries_taken=int(retries) if retries.isdecimal() else 0,
        )
        result = await settled(result)
        if self.summary and hasattr(result, "http_response"):
            result.call_summary = self.summary
        return result

    async def _generate(self, kind: type[Call]) -> tuple[Response, Report]:
        body = {**(self.options.json_data or {}), **(self.options.extra_json or {})}
        complete = self._callback(partial(self._complete, kind, body))
        call = kind(body, SimpleNamespace(complete=complete))
        if self._streamed or body.get("stream"):
            return await self._stream(call, call.request)
        attempt = self._callback(partial(self._attempt, call))
        outcome = await twin(self._engine, "run", self.is_async)(call.request, attempt)
        response = outcome.reply.source if outcome.reply else self.stand_in(streamed=False)
        data = call.finish(outcome)
        return response if data is None else with_json(response, data), outcome.report

    async def _attempt(self, call: Call, prompt: Prompt) -> Draft[Reply]:
        response = await self._receive(_changed(call, prompt))
        try:
            return call.draft(decode(await self._read(response)), response)
        except UnguardedError:
            if not self._observing:
                raise
            return Draft(Reply({}, (), response), (), unchecked=["format"])

    async def _stream(self, call: Call, request: Request) -> tuple[Response, Report]:
        events = EventStream(call, self._observing)

        async def attempt(prompt: Prompt) -> Any:
            response = await self._receive(_changed(call, prompt))
            self._first = self._first or response
            return events.upstream(response, self.body_of(response))

        stream = await twin(self._engine, "stream", self.is_async)(request, self._callback(attempt))
        response = self._first or self.stand_in(streamed=True)
        return self._relayed(response, stream, partial(events.write, stream), stream), stream.report

    async def _retrieve(self, route: Route) -> tuple[Response, Report]:
        if route.format and (self._streamed or self.options.params.get("stream")):
            call = route.format({})
            return await self._stream(call, dataclasses.replace(call.request, repeatable=False))
        response, reviewer = await self._receive(None), Reviewer(self._engine, self.is_async)
        if route.treatment is Treatment.BATCH:
            chunks = Exchange.body_of(self, response)
            checked = self._relayed(response, chunks, self._callback(reviewer.batch), response)
            untouched = response.is_closed and await self._read(checked) == response.content
            return response if untouched else checked, reviewer.report
        content = await self._read(response)
        if not route.replies:
            return response, await reviewer.file(content)
        data = await reviewer.page(content, route.replies)
        return response if data is None else with_json(response, data), reviewer.report

    async def _complete(self, kind: type[Call], body: Json, *arguments: Any, **options: Any) -> Any:
        return await kind(body).complete(self._post, *arguments, **options)

    async def _post(self, body: Json) -> Json:
        response = await self.send(self._cast_to, self._options_for(body), False)
        return decode(await self._read(response))

    def _options_for(self, body: Json | None) -> Any:
        options = self.options.model_copy()
        if body is not None:
            # `extra_body` is already merged in. An empty one still takes out the omitted fields.
            options.json_data, options.extra_json = body, {}
        return options

    async def _receive(self, body: Json | None) -> Response:
        try:
            return await self.send(self._cast_to, self._options_for(body), self._streamed)
        except self.status_error as error:
            reviewer = Reviewer(self._engine, self.is_async)
            if not (error.body and (response := await reviewer.error(error.response))):
                raise
        # Out here, the new error has no link to the one that quotes the flagged text.
        raise self.client._make_status_error_from_response(response)

    async def _read(self, response: Response) -> bytes:
        try:
            content: bytes = await response.aread() if self.is_async else response.read()
        except BaseException:
            await settled(response.aclose() if self.is_async else response.close())
            raise
        return content

    def _relayed(self, like: Response, items: Any, convert: Any, source: Any) -> Response:
        if self.is_async:
            return with_stream(like, aconverted(items, convert), source.aclose)
        return with_stream(like, converted(items, convert), source.close)

    def stand_in(self, streamed: bool) -> Response:
        headers = {name: value for name, value in self.headers.items() if name == RAW}
        return stand_in(self.client._client, str(self.client.base_url), headers, streamed)

    @property
    def headers(self) -> Mapping[str, Any]:
        return self.options.headers or {}

    def _callback(self, function: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
        return function if self.is_async else blocking(function)


def _is_encoded(options: Any) -> bool:
    return isinstance(options.json_data, bytes) or getattr(options, "content", None) is not None


def _changed(call: Call, prompt: Prompt) -> Json | None:
    """None for the caller's own request. A stored reply's has no body to change."""
    body = call.steered(prompt) if call.body else call.body
    return None if body is call.body else body


def _reported(post_parser: Any, report: Report, parsed: Any) -> Any:
    result = post_parser(parsed) if callable(post_parser) else parsed
    with contextlib.suppress(TypeError):  # `cast_to=dict` gives what takes no weak reference.
        wrapping.attach(result, report)
    return result
