"""One of LiteLLM's generating calls, in any of the four wire formats."""

import re
from collections.abc import AsyncIterable, Callable, Iterator
from types import SimpleNamespace
from typing import Any

import litellm

from safeguard.loop.engine import Engine
from safeguard.wire import Draft, Input, Outcome, Prompt, Usage
from safeguard_adapters.calls import AsyncItems, Invocation, Items
from safeguard_adapters.formats import Call, Json, Messages
from safeguard_adapters.formats.relay import sources
from safeguard_adapters.http import sse
from safeguard_adapters.http.reader import Reader
from safeguard_adapters.litellm import objects
from safeguard_adapters.litellm.chunks import Chunks
from safeguard_adapters.litellm.streams import GuardedStream
from safeguard_adapters.modes import blocking, settled

# The arguments that say how to reach the model and whom to bill, rather than what to ask it.
_CONNECTION = re.compile(
    r"(api|aws|azure|vertex|watsonx|tenant|client)(_.*)?|(extra_)?headers|(litellm_)?metadata"
    r"|base_url|custom_llm_provider|deployment_id|organization|timeout|ssl_verify|user"
)


class Generation(Invocation):
    """`function` takes the body's entries as keyword arguments."""

    def __init__(
        self,
        engine: Engine,
        function: Callable[..., Any],
        format: type[Call],
        body: Json,
        is_async: bool,
    ) -> None:
        super().__init__(engine)
        self.function = function
        model = SimpleNamespace(complete=self._complete if is_async else blocking(self._complete))
        self.call = format(body, model)
        self.request, self.streamed = self.call.request, bool(body.get("stream"))
        self.attempts = 0
        self._cost = 0.0
        self._source: Any = None
        self._framed = isinstance(self.call, Messages)  # These streams are the wire's bytes.

    def send(self, prompt: Prompt) -> Any:
        body = self.call.steered(prompt)
        if self.attempts and litellm.cache is not None:  # It would repeat the flagged reply.
            body = body | {"cache": {**(body.get("cache") or {}), "no-cache": True}}
        self.attempts += 1
        return self.function(**body)

    def is_stream(self, result: Any) -> bool:
        return isinstance(result, Iterator | AsyncIterable)

    def draft(self, result: Any) -> Draft[Any]:
        self._cost += objects.cost_of(result)
        return self.call.draft(objects.decoded(result), result)

    def finish(self, outcome: Outcome[Any]) -> Any:
        source = outcome.reply and outcome.reply.source
        if (data := self.call.finish(outcome)) is None:
            return objects.Reply(source) if isinstance(source, dict) else source
        reply = objects.reply_like(source, data, self.call)
        if self._cost:
            reply._hidden_params["response_cost"] = self._cost
        return reply

    def open(self, source: Any) -> None:
        self.call.open()
        self._source, self._bytes, self._chunks = source, Reader(self.call), Chunks(self.call)

    def read(self, item: Any) -> list[Input[Any]]:
        if item is None or isinstance(item, (bytes, str)):
            return self._bytes.read(item.encode() if isinstance(item, str) else item)
        self._framed = False
        return self._chunks.read(item)

    def write(self, step: Any, spent: Usage) -> list[Any]:
        events = self.call.write(step, spent)
        return [self._event(e, step) if isinstance(e, dict) else e for e in events]

    def _event(self, data: Json, step: Any) -> Any:
        if isinstance(self.call, Messages):
            return sse.encode(data) if self._framed else data
        return objects.event_like(next(iter(sources(step)), None), data, self.call)

    def present(self, items: Items | AsyncItems) -> Any:
        return GuardedStream(items, self._source, self.engine)

    async def _complete(self, *arguments: Any, **options: Any) -> list[str]:
        return await self.call.complete(self._post, *arguments, **options)

    async def _post(self, body: Json) -> Json:
        reach = {key: value for key, value in self.call.body.items() if _CONNECTION.fullmatch(key)}
        return objects.decoded(await settled(self.function(**reach | body)))
