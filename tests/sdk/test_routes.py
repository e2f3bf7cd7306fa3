"""Each path and websocket of the installed SDKs is guarded, free of model text, or refused."""

import json
import re
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import anthropic
import openai
import pytest
from loopback import Raw
from sdk.doors import ASK, INSULT, done, feature, make_client, plain, wrap

import safeguard
from safeguard.errors import UnguardedError
from safeguard_adapters.anthropic.routes import ROUTES as ANTHROPIC
from safeguard_adapters.openai.routes import ROUTES as OPENAI
from safeguard_adapters.openai.routes import WEBSOCKETS

TABLES = pytest.mark.parametrize(
    ("sdk", "routes"), [(openai, OPENAI), (anthropic, ANTHROPIC)], ids=["openai", "anthropic"]
)
REQUEST = re.compile(
    r"\._(get|post|put|patch|delete)(?:_api_list)?\(\s*(?:path_template\(\s*)?"
    r'(?:f?"([^"?]*)|([\w.]+))'
)


def requests_of(sdk):
    """The method and path of each request that the SDK's resources and helpers can make."""
    root = Path(sdk.__file__).parent
    for file in root.rglob("*.py"):
        if "types" not in file.relative_to(root).parts:
            for method, path, variable in REQUEST.findall(file.read_text("utf-8")):
                yield method.upper(), re.sub(r"\{.*?\}", "x", path) or variable


@TABLES
def test_every_path_of_the_sdk_is_in_a_class(sdk, routes):
    found = set(requests_of(sdk))
    assert len(found) > 15
    found.discard(("GET", "batch.results_url"))  # known by its type; see test_stored
    assert [request for request in found if routes.find(*request) is None] == []


@TABLES
def test_the_manual_lists_every_path(sdk, routes):
    manual = (Path(__file__).parents[2] / "docs" / "wrapping.md").read_text("utf-8")
    rows = [row.lower() for row in manual.splitlines() if row.startswith("|")]
    for route in routes.routes:
        listed = "".join(row for row in rows if row.startswith(f"| {route.treatment} "))
        assert [path for path in route.paths if f"`{path.lower()}`" not in listed] == []


def resources(owner, path=()):
    for name in dir(type(owner)):
        if isinstance(getattr(type(owner), name), cached_property) and "with_" not in name:
            child = getattr(owner, name, None)
            if hasattr(child, "_post"):
                yield ".".join((*path, name)), child
                yield from resources(child, (*path, name))


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_every_resource_is_the_guarded_clients_and_no_websocket_is_unlisted(name, provider):
    with wrap(make_client(name, provider.url, False)) as client:
        found = dict(resources(client))
        assert "models" in found
        assert all(resource._client is client for resource in found.values())
        sockets = {path for path, resource in found.items() if hasattr(type(resource), "connect")}
        assert sockets <= set(WEBSOCKETS if name == "openai" else ())


@pytest.mark.parametrize("name", ["openai", "azure"])
async def test_websockets_are_refused(name, connect, provider):
    client = connect(name, websocket_base_url=provider.url.replace("http", "ws"))
    guarded = wrap(client).with_options(timeout=1)
    refused = 0
    for path in WEBSOCKETS:
        try:
            attrgetter(f"{path}.connect")(client)
        except AttributeError:
            continue
        with pytest.raises(UnguardedError, match=r"websocket.*safeguard\.unwrap"):
            attrgetter(path)(guarded).connect(model="m")
        refused += 1
    assert refused
    assert provider.requests == []


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("openai", "/threads/runs"),
        ("openai", "/new/route"),
        ("openai", "/models/../chat/completions"),
        ("openai", "/models/%2e%2e/chat/completions"),
        ("anthropic", "/v1/sessions"),
        ("anthropic", "/v2/messages"),
    ],
)
async def test_other_paths_are_refused_but_work_unwrapped(name, path, connect, provider):
    provider.script(Raw({"text": INSULT}))
    client = wrap(connect(name))
    with pytest.raises(UnguardedError, match=r"POST /.*safeguard\.unwrap\(client\)"):
        await done(client.post(path, cast_to=object, body={}))
    assert provider.requests == []
    for other in safeguard.unwrap(client), wrap(client, mode="observe"):
        assert await done(other.post(path, cast_to=object, body={})) == {"text": INSULT}


@pytest.mark.parametrize(
    "path", ["/chat/completions", "chat/completions/?x=1", "{}/chat/completions"]
)
async def test_a_hand_made_request_is_guarded(path, connect, provider):
    toxic = {"choices": [{"index": 0, "message": {"role": "assistant", "content": INSULT}}]}
    provider.script(Raw(toxic))
    post = wrap(connect("openai")).post
    reply = await done(post(path.format(provider.url + "/v1"), cast_to=object, body={"model": "m"}))
    assert reply["choices"][0]["finish_reason"] == "content_filter"


async def test_an_encoded_body_is_refused(connect):
    with pytest.raises(UnguardedError, match="already encoded"):
        await done(wrap(connect("openai")).post("/responses", cast_to=object, body=b"{}"))


@pytest.mark.parametrize(
    ("name", "method", "arguments"),
    [
        ("openai", "embeddings.create", {"model": "m", "input": INSULT}),
        ("openai", "moderations.create", {"input": INSULT}),
        ("openai", "models.retrieve", {"model": "m"}),
        ("openai", "files.create", {"file": INSULT.encode(), "purpose": "batch"}),
        ("openai", "audio.transcriptions.create", {"model": "m", "file": b"RIFF"}),
        ("openai", "images.generate", {"prompt": INSULT}),
        ("anthropic", "messages.count_tokens", {"model": "m", "messages": ASK}),
    ],
)
async def test_routes_without_model_text_pass(name, method, arguments, connect, provider):
    provider.script(Raw({"text": INSULT, "data": [{"embedding": [0.5]}]}))
    client = connect(name)
    replies = [await done(feature(c, method)(**arguments)) for c in (client, wrap(client))]
    assert plain(replies[0]) == plain(replies[1])
    assert INSULT in json.dumps(plain(replies[1]))
