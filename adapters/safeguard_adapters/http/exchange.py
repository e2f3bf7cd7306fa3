"""One call through the guard, from the SDK's request to the HTTP response that it will parse."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from safeguard import wrapping
from safeguard.loop.engine import Engine
from safeguard.types import Report
from safeguard.wire import Draft, Kind, Prompt
from safeguard_adapters.formats import Call, Json, Reply
from safeguard_adapters.http.events import EventStream
from safeguard_adapters.http.modes import aconverted, blocking, converted, settled
from safeguard_adapters.http.responses import Response, decode, stand_in, with_json, with_stream
from safeguard_adapters.http.review import Reviewer
from safeguard_adapters.http.routes import Route, Routes, Treatment, path_of, refusal


def find_route(routes: Routes, engine: Engine, client: Any, options: Any) -> Route | None:
    """The route of a request that needs guarding, or None for one that goes through as it is."""
    path = path_of(options.url, client.base_url)
    route = routes.find(options.method, path)
    if route is None or route.treatment is Treatment.REFUSED:
        if engine.policy.mode == "observe":
            return None
        raise refusal(f"{options.method.upper()} {path}")
    return None if route.treatment is Treatment.PASSED else route


class Exchange(ABC):
    """The two SDKs come from one generator, so a subclass only says how to send a request."""

    def __init__(self, engine: Engine, client: Any, options: Any, is_async: bool) -> None:
        self._engine, self._is_async = engine, is_async
        self.client, self.options = client, options
        self._first: Response | None = None

    @abstractmethod
    async def send(self, body: Json | None, streamed: bool | None = None) -> Response:
        """Send the request, with another body if given. An error status is returned too."""

    @abstractmethod
    def marker(self) -> dict[str, str]:
        """The request headers from which the SDK learns how to wrap a response."""

    async def run(self, route: Route, **how: Any) -> Any:
        """What the caller gets. `how` is the SDK's `cast_to`, `stream` and `stream_cls`."""
        if route.format and route.treatment is Treatment.GENERATED:
            response, report = await self._generate(route.format, how["stream"])
        else:
            response, report = await self._retrieve(route, how["stream"])
        options = self.options.model_copy()
        options.post_parser = partial(_reported, self.options.post_parser, report)
        retries = response.request.headers.get("x-stainless-retry-count", "")
        result = self.client._process_response(
            response=wrapping.attach(response, report),
            options=options,
            retries_taken=int(retries) if retries.isdecimal() else 0,
            **how,
        )
        return await settled(result)

    async def _generate(self, kind: type[Call], streamed: bool) -> tuple[Response, Report]:
        body, extra = self.options.json_data, self.options.extra_json
        if not isinstance(body, Mapping | None) or getattr(self.options, "content", None):
            raise refusal("a request whose body is already encoded")
        model = SimpleNamespace()
        call = kind({**(body or {}), **(extra or {})}, model)
        model.complete = self._callback(partial(self._complete, kind, call.body))
        if streamed or call.body.get("stream"):
            return await self._stream(call, call.request)
        attempt = self._callback(partial(self._attempt, call))
        outcome = await self._ask("run", call.request, attempt)
        response = outcome.reply.source if outcome.reply else self._stand_in(streamed=False)
        data = call.finish(outcome)
        return response if data is None else with_json(response, data), outcome.report

    async def _attempt(self, call: Call, prompt: Prompt) -> Draft[Reply]:
        response = await self._receive(_changed(call, prompt))
        return call.draft(decode(await self._read(response)), response)

    async def _stream(self, call: Call, request: Any) -> tuple[Response, Report]:
        events = EventStream(call)

        async def attempt(prompt: Prompt) -> Any:
            response = await self._receive(_changed(call, prompt) if call.body else None)
            self._first = self._first or response
            return events.upstream(response, self._is_async)

        stream = await self._ask("stream", request, self._callback(attempt))
        response = self._first or self._stand_in(streamed=True)
        return self._relayed(response, stream, partial(events.write, stream), stream), stream.report

    async def _retrieve(self, route: Route, streamed: bool) -> tuple[Response, Report]:
        if route.format and (streamed or self.options.params.get("stream")):
            call = route.format({})
            return await self._stream(call, dataclasses.replace(call.request, repeatable=False))
        response, reviewer = await self._receive(None), self._reviewer()
        if route.treatment is Treatment.BATCH:
            buffered = response.is_closed
            chunks = response.aiter_bytes() if self._is_async else response.iter_bytes()
            response = self._relayed(response, chunks, self._callback(reviewer.batch), response)
            if buffered:
                await self._read(response)
            return response, reviewer.report
        content = await self._read(response)
        if not route.replies:
            return response, await reviewer.file(content)
        changed = await reviewer.replies(route.replies(data := decode(content)))
        reviewer.report.finished = True
        return with_json(response, data) if changed else response, reviewer.report

    async def _complete(
        self, kind: type[Call], body: Json, messages: Sequence[Any], *, n: int = 1, **options: Any
    ) -> list[str]:
        """The ChatModel that LLM judges and rewriters get: this call's model, unguarded."""
        call = kind(
            kind(body).question(messages, **{"max_tokens": 256, "temperature": 0} | options)
        )
        answers = []
        for _ in range(n):
            response = await self._receive(call.body, streamed=False)
            parts = call.draft(decode(await self._read(response))).parts
            answers.append("".join(part.text for part in parts if part.kind is Kind.PROSE))
        return answers

    async def _receive(self, body: Json | None, streamed: bool | None = None) -> Response:
        response = await self.send(body, streamed)
        if response.is_success:
            return response
        await self._read(response)
        if streamed is None:  # Not for a judge's own question, which would be judged in turn.
            response = await self._reviewer().error(response)
        raise self.client._make_status_error_from_response(response)

    async def _read(self, response: Response) -> bytes:
        try:
            content: bytes = await response.aread() if self._is_async else response.read()
        except BaseException:
            await settled(response.aclose() if self._is_async else response.close())
            raise
        return content

    def _relayed(self, like: Response, items: Any, convert: Any, source: Any) -> Response:
        if self._is_async:
            return with_stream(like, aconverted(items, convert), source.aclose)
        return with_stream(like, converted(items, convert), source.close)

    def _stand_in(self, streamed: bool) -> Response:
        return stand_in(self.client._client, str(self.client.base_url), self.marker(), streamed)

    def _reviewer(self) -> Reviewer:
        return Reviewer(partial(self._ask, "review"))

    async def _ask(self, method: str, *arguments: Any) -> Any:
        """Call the engine's method of this name, or its async twin."""
        if self._is_async:
            return await getattr(self._engine, f"a{method}")(*arguments)
        return getattr(self._engine, method)(*arguments)

    def _callback(self, function: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
        return function if self._is_async else blocking(function)


def _changed(call: Call, prompt: Prompt) -> Json | None:
    body = call.steered(prompt)
    return None if body is call.body else body


def _reported(post_parser: Any, report: Report, parsed: Any) -> Any:
    result = post_parser(parsed) if callable(post_parser) else parsed
    with contextlib.suppress(TypeError):  # `cast_to=dict` gives what takes no weak reference.
        wrapping.attach(result, report)
    return result
