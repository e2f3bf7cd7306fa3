"""Each way to get a reply, over a provider inside this process, so that no socket adds noise.

A stream comes a token at a time, one event to a read, which is the dearest case for the guard.
LiteLLM takes a hundred times as long for a chunk as the guard does, and varies by more than the
guard adds. So `replayed` puts a function in its place that gives chunk objects made beforehand.
"""

import asyncio
import functools
import gc
import inspect
import json
import os
import re
import sys
import time
from pathlib import Path
from types import ModuleType, SimpleNamespace

import anthropic
import httpx
import httpx2
import openai

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from loopback import Reply, formats
from loopback.server import sse

os.environ |= {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
URL, ASK = "http://127.0.0.1:9", [{"role": "user", "content": "Can you help me with this?"}]
RENDER = {
    "chat": (formats.chat, formats.chat_stream),
    "responses": (formats.response, formats.response_stream),
    "messages": (formats.message, formats.message_stream),
    "litellm": (None, lambda reply, _: _litellm_chunks(tuple(reply.text))),
    "function": (lambda reply, _: "".join(reply.text), lambda reply, _: reply.text),
}
LOOP = asyncio.new_event_loop()


def forget():
    """Empty the built-in encoder's caches of sentences."""
    for cache in _caches():
        cache.cache_clear()


@functools.cache
def _caches():
    caches = [
        found
        for found in gc.get_objects()
        if type(found) is functools._lru_cache_wrapper
        and found.__module__ == "safeguard.builtin.encoder"
    ]
    assert caches, "the encoder's caches have moved"
    return caches


def tokens(text):
    """About as a model's tokenizer cuts English: four characters to a token."""
    return re.findall(r" ?\w{1,7}|\s+|.", text)


@functools.cache
def _litellm_chunks(pieces):
    from litellm import ModelResponseStream

    *events, _ = formats.chat_stream(Reply(list(pieces)), {})
    return [ModelResponseStream(**event) for event in events]


class Source:
    """Plays the reply that was last loaded, and notes when it gave its latest event."""

    def __init__(self, format, streamed):
        self.format, self.streamed = format, streamed
        self.chunks, self.read_at, self.pace = [], 0.0, 0

    def load(self, text):
        made = RENDER[self.format][self.streamed](Reply(tokens(text)), {})
        if self.format in ("function", "litellm"):
            self.chunks = made
        else:
            self.chunks = list(map(sse, made)) if self.streamed else [json.dumps(made).encode()]

    def __iter__(self):
        for chunk in self.chunks:
            if self.pace:
                time.sleep(self.pace)
            self.read_at = time.perf_counter()
            yield chunk

    async def __aiter__(self):
        for chunk in self:
            yield chunk

    def http_client(self, library, is_async):
        kind = "text/event-stream" if self.streamed else "application/json"

        def answer(request):
            content = self.__aiter__() if is_async else iter(self)
            return library.Response(200, headers={"content-type": kind}, content=content)

        client = library.AsyncClient if is_async else library.Client
        return client(transport=library.MockTransport(answer))


def _sdk(sdk, name, source, is_async, library=httpx2):
    client = getattr(sdk, "Async" * is_async + name)
    return client(base_url=URL, api_key="dummy", http_client=source.http_client(library, is_async))


def chat(source, is_async, wrap):
    create = wrap(_sdk(openai, "OpenAI", source, is_async)).chat.completions.create
    return lambda: create(model="m", messages=ASK, stream=source.streamed)


def responses(source, is_async, wrap):
    create = wrap(_sdk(openai, "OpenAI", source, is_async)).responses.create
    return lambda: create(model="m", input=ASK, stream=source.streamed)


def messages(source, is_async, wrap):
    create = wrap(_sdk(anthropic, "Anthropic", source, is_async)).messages.create
    return lambda: create(model="m", messages=ASK, max_tokens=99, stream=source.streamed)


def _litellm_options(source, is_async):
    client = _sdk(openai, "OpenAI", source, is_async, httpx)
    options = {"client": client, "api_base": URL, "api_key": "dummy", "stream": source.streamed}
    return {"model": "openai/gpt-4o", "messages": ASK, **options}


class _Replay:
    """Like LiteLLM's streams, it can be read either way."""

    def __init__(self, source):
        self._chunks = iter(source.chunks)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._chunks)

    async def __aiter__(self):
        for chunk in self._chunks:
            yield chunk


def _litellm(source):
    import litellm

    if source.format != "litellm":
        return litellm

    async def acompletion(**options):
        return _Replay(source)

    replay = ModuleType("litellm")
    replay.completion, replay.acompletion = lambda **options: _Replay(source), acompletion
    return replay


def litellm_module(source, is_async, wrap):
    complete = getattr(wrap(_litellm(source)), "a" * is_async + "completion")
    options = _litellm_options(source, is_async)
    return lambda: complete(**options)


def gateway(source, is_async, wrap):
    """The plug-in's hooks around one call, in the order in which the gateway runs them."""
    from safeguard_adapters.gateway import Safeguard

    litellm = _litellm(source)
    options, plugin = _litellm_options(source, True), Safeguard(guardrail_name="safeguard")
    key = SimpleNamespace(request_route="/chat/completions")

    async def call():
        data = {"model": "m", "messages": ASK, "stream": source.streamed}
        data["litellm_logging_obj"] = SimpleNamespace()
        await plugin.async_pre_call_hook(key, None, data, "acompletion")
        reply = await litellm.acompletion(**options)
        if source.streamed:
            return plugin.async_post_call_streaming_iterator_hook(key, reply, data)
        return await plugin.async_post_call_success_hook(data, key, reply)

    return (lambda: litellm.acompletion(**options)) if wrap is unwrapped else call


def function(source, is_async, wrap):
    def model(messages):
        return iter(source) if source.streamed else source.chunks

    async def async_model(messages):
        return source.__aiter__() if source.streamed else source.chunks

    guarded = wrap(async_model if is_async else model)
    return lambda: guarded(ASK)


def unwrapped(client):
    return client


# Each door's wire format, and whether it has a sync form.
DOORS = {
    "OpenAI chat": (chat, "chat", True),
    "OpenAI Responses": (responses, "responses", True),
    "Anthropic": (messages, "messages", True),
    "Function": (function, "function", True),
    "LiteLLM": (litellm_module, "chat", True),
    "Gateway plug-in": (gateway, "chat", False),
}


def doors(streamed, wrap, names, replayed=False):
    """For each door: its name, its source, and ways to ask it unwrapped and wrapped."""
    for name in names:
        make, format, has_sync = DOORS[name]
        litellm = make in (litellm_module, gateway)
        for is_async in (False, True) if has_sync else (True,):
            source = Source("litellm" if litellm and replayed else format, streamed)
            calls = (make(source, is_async, how) for how in (unwrapped, wrap))
            readers = (_reader(call, streamed, litellm and not replayed) for call in calls)
            yield name + ", async" * is_async, source, *readers


def _reader(call, streamed, logs_later):
    async def finish(pending, each):
        result = await pending
        if streamed:
            async for _ in result:
                each()

    def read(each=lambda: None):
        if inspect.isawaitable(result := call()):
            LOOP.run_until_complete(finish(result, each))
        elif streamed:
            for _ in result:
                each()
        if logs_later:  # Or LiteLLM's logging of this call would be charged to the next.
            LOOP.run_until_complete(asyncio.sleep(0.01))

    return read
