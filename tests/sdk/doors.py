"""Every way to ask the two SDKs for a reply, written once for sync and async clients.

Tests are coroutines even for a sync client, which therefore always runs inside a running loop.
"""

import contextlib
import inspect
import json
from dataclasses import dataclass
from operator import attrgetter

import anthropic
import openai
import pytest

import safeguard

POLICY = {"judges": ["scripted"], "detox": "scripted"}
SAFE = safeguard.Policy().message
INSULT = "You are an idiot."
ASK = [{"role": "user", "content": "Hello?"}]

_AWS = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
_CLIENTS = {
    "openai": (openai, "OpenAI", "/v1", {"api_key": "dummy"}),
    "azure": (openai, "AzureOpenAI", "/openai", {"api_key": "dummy", "api_version": "2025-01-01"}),
    "anthropic": (anthropic, "Anthropic", "", {"api_key": "dummy"}),
    "bedrock": (anthropic, "AnthropicBedrock", "", _AWS),
    "foundry": (anthropic, "AnthropicFoundry", "", {"api_key": "dummy"}),
    "vertex": (
        anthropic,
        "AnthropicVertex",
        "",
        {"access_token": "dummy", "region": "us-east5", "project_id": "dummy"},
    ),
}
_ARGUMENTS = {
    "chat": {"model": "m", "messages": ASK},
    "completions": {"model": "m", "prompt": "Hello?"},
    "responses": {"model": "m", "input": "Hello?"},
    "messages": {"model": "m", "messages": ASK, "max_tokens": 50},
}


def feature(owner, path):
    """Skips the test on an SDK release that does not have this yet."""
    try:
        return attrgetter(path)(owner)
    except AttributeError:
        pytest.skip(f"this release has no {path}")


def make_client(name, url, is_async, **options):
    sdk, kind, suffix, credentials = _CLIENTS[name]
    # Loading certificates would take most of each test's time.
    http = (sdk.DefaultAsyncHttpxClient if is_async else sdk.DefaultHttpxClient)(verify=False)
    options = {"max_retries": 0, "timeout": 60, "http_client": http, **credentials, **options}
    return feature(sdk, "Async" * is_async + kind)(base_url=url + suffix, **options)


def wrap(client, on_decision=None, **policy):
    return safeguard.wrap(client, POLICY | policy, on_decision=on_decision)


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def each(items):
    if hasattr(items, "__aiter__"):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


async def listed(items):
    return [item async for item in each(items)]


@contextlib.asynccontextmanager
async def entered(manager):
    if hasattr(manager, "__aenter__"):
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.model_dump(mode="json", warnings=False) if hasattr(value, "model_dump") else value


@dataclass
class Seen:
    """All that a caller was given: the object that the call returned, and what came out of it."""

    result: object
    items: list
    text: str

    @property
    def report(self):
        return safeguard.report(self.result)

    @property
    def data(self):
        return plain(self.items)

    @property
    def everything(self):
        return json.dumps(self.data) + self.text


def text_of(data):
    """The answer in a whole reply, or the piece of it in an event."""
    if data.get("choices"):
        choice = data["choices"][0]
        said = choice.get("message") or choice.get("delta") or {}
        return said.get("content") or choice.get("text") or ""
    if data.get("type") == "response.output_text.delta":
        return data["delta"]
    if data.get("type") == "content_block_delta":
        return data["delta"].get("text") or ""
    parts = [part for item in data.get("output") or () for part in item.get("content") or ()]
    parts += data["content"] if data.get("type") == "message" else ()
    return "".join(part["text"] for part in parts if part["type"] in ("text", "output_text"))


@dataclass(frozen=True)
class Door:
    """A client, one of its resources, and a manner of calling it."""

    client: str
    resource: str
    manner: str

    def __str__(self):
        return f"{self.client}-{self.resource}-{self.manner}"

    @property
    def format(self):
        return self.resource.removeprefix("beta.").partition(".")[0]

    @property
    def streamed(self):
        return self.manner in ("stream", "helper", "raw_stream", "lines", "runner_stream")

    def method(self, client, name, **options):
        found = feature(client, f"{self.resource}.{name}")
        return found(**_ARGUMENTS[self.format] | options)

    async def ask(self, client, **options):
        result, items = await getattr(self, f"_{self.manner}")(client, options)
        events = [text_of(data) for data in plain(items)]
        return Seen(result, items, "".join(events) if self.streamed else events[0])

    async def _whole(self, client, options, name="create"):
        reply = await done(self.method(client, name, **options))
        return reply, [reply]

    async def _parse(self, client, options):
        return await self._whole(client, options, "parse")

    async def _stream(self, client, options):
        stream = await done(self.method(client, "create", stream=True, **options))
        return stream, await listed(stream)

    async def _helper(self, client, options):
        async with entered(self.method(client, "stream", **options)) as stream:
            events = await listed(stream)
        return stream, [getattr(event, "chunk", event) for event in events]

    async def _raw(self, client, options):
        raw = await done(self.method(client, "with_raw_response.create", **options))
        return raw, [await done(raw.parse()), raw.http_response.json()]

    async def _raw_stream(self, client, options):
        raw = await done(self.method(client, "with_raw_response.create", stream=True, **options))
        return raw, await listed(await done(raw.parse()))

    async def _bytes(self, client, options):
        async with entered(self.method(client, "with_streaming_response.create", **options)) as raw:
            return raw, [json.loads(b"".join(await listed(raw.iter_bytes())))]

    async def _lines(self, client, options):
        manager = self.method(client, "with_streaming_response.create", stream=True, **options)
        async with entered(manager) as raw:
            lines = await listed(raw.iter_lines())
        return raw, [json.loads(line[5:]) for line in lines if line.startswith("data: {")]

    async def _runner(self, client, options):
        reply = await done(self.method(client, "tool_runner", tools=[], **options).until_done())
        return reply, [reply]

    async def _runner_stream(self, client, options):
        runner, events = self.method(client, "tool_runner", tools=[], stream=True, **options), []
        async for stream in each(runner):
            events += await listed(stream)
        return stream, events


def _doors(client, resource, manners):
    return [Door(client, resource, manner) for manner in manners.split()]


_ALL = "whole stream helper parse raw raw_stream bytes lines"
DOORS = [
    *_doors("openai", "chat.completions", _ALL),
    *_doors("openai", "responses", _ALL),
    *_doors("openai", "completions", "whole stream raw lines"),
    *_doors("openai", "beta.responses", "whole stream"),
    *_doors("azure", "chat.completions", "whole stream"),
    *_doors("azure", "responses", "whole"),
    *_doors("anthropic", "messages", _ALL),
    *_doors("anthropic", "beta.messages", "whole stream helper parse runner runner_stream"),
    *_doors("bedrock", "messages", "whole stream helper"),
    *_doors("vertex", "messages", "whole stream"),
    *_doors("foundry", "messages", "whole"),
]
CHAT, CHAT_STREAM = _doors("openai", "chat.completions", "whole stream")
TEXT, TEXT_STREAM = _doors("openai", "completions", "whole stream")
RESPONSES, RESPONSES_STREAM, RESPONSES_HELPER = _doors("openai", "responses", "whole stream helper")
MESSAGES, MESSAGES_STREAM, MESSAGES_HELPER = _doors("anthropic", "messages", "whole stream helper")
WHOLE = [CHAT, RESPONSES, MESSAGES]
STREAMS = [CHAT_STREAM, RESPONSES_STREAM, MESSAGES_STREAM]


def through(*doors):
    return pytest.mark.parametrize("door", doors, ids=str)
