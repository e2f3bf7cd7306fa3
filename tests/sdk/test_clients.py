"""The guarded client as an object: its type, its copies, and the SDK's own features."""

import asyncio
import copy
import gc
import json
import weakref

import anthropic
import openai
import pytest
from loopback import Raw, Reply
from sdk.doors import (
    ASK,
    CHAT,
    INSULT,
    MESSAGES,
    MESSAGES_STREAM,
    SAFE,
    STREAMS,
    TEXT,
    WHOLE,
    Door,
    feature,
    through,
    wrap,
)

import safeguard
from safeguard.errors import UnguardedError

BUSY = Raw({"error": {"message": "Busy."}}, status=503, headers={"retry-after-ms": "1"})


@through(
    CHAT, MESSAGES, Door("azure", "chat.completions", "whole"), Door("bedrock", "messages", "whole")
)
async def test_copies_stay_guarded_and_the_original_does_not(door, connect, provider):
    provider.script(INSULT)
    client = connect(door.client)
    await door.ask(client)  # Its resources now exist, and must not be shared.
    guarded = wrap(client)
    assert isinstance(guarded, type(client))
    assert safeguard.unwrap(guarded) is client
    assert (await door.ask(client)).text == INSULT
    assert (await door.ask(copy.copy(guarded))).text == SAFE
    other_pool = connect(door.client)._client
    for derived in (
        guarded.with_options(timeout=7),
        guarded.copy(http_client=other_pool).copy(timeout=7),
    ):
        assert (await door.ask(derived)).text == SAFE
        unguarded = safeguard.unwrap(derived)
        assert (unguarded.timeout, (await door.ask(unguarded)).text) == (7, INSULT)


@through(CHAT, MESSAGES)
async def test_wrapping_twice_guards_once(door, connect, provider):
    provider.script(INSULT)
    guarded = wrap(connect(door.client))
    assert safeguard.wrap(guarded) is guarded
    await door.ask(wrap(guarded.with_options(timeout=7)))
    await door.ask(wrap(copy.copy(guarded)))
    assert len(provider.requests) == 4


@through(CHAT, MESSAGES)
async def test_a_dropped_guarded_client_is_freed_and_leaves_the_original_open(door, connect):
    client = connect(door.client)
    guarded = wrap(client).with_options(timeout=7)
    await door.ask(guarded)
    dropped = weakref.ref(guarded)
    del guarded
    for _ in range(100):  # A thread that served the call may take a moment to let go of it.
        gc.collect()
        if dropped() is None:
            break
        await asyncio.sleep(0.02)
    assert dropped() is None
    assert (await door.ask(client)).text


async def test_a_subclass_keeps_its_methods(provider):
    class Mine(openai.OpenAI):
        def greet(self):
            return self.chat.completions.create(model="m", messages=ASK).choices[0].message.content

    provider.script(INSULT)
    with wrap(Mine(base_url=provider.url, api_key="dummy")) as client:
        assert client.greet() == SAFE


def test_what_cannot_be_guarded_is_refused_at_once(provider, monkeypatch):
    class Fixed(openai.OpenAI):
        def __init__(self):
            super().__init__(base_url=provider.url, api_key="dummy")

    with Fixed() as client:
        with pytest.raises(UnguardedError, match="must pass on the SDK's keyword arguments"):
            wrap(client)
        with pytest.raises(UnguardedError, match=r"wrap\(openai\.OpenAI\(\)\)"):
            wrap(client.chat)
        with pytest.raises(UnguardedError, match=r"wrap\(anthropic\.Anthropic\(\)\)"):
            wrap(anthropic)
        monkeypatch.delattr(openai._base_client.SyncAPIClient, "_process_response")
        with pytest.raises(UnguardedError, match="has no _process_response"):
            wrap(client)
        monkeypatch.setattr(openai, "__version__", "1.9.0")
        with pytest.raises(UnguardedError, match=r"upgrade it to 1\.100"):
            wrap(client)


@through(*WHOLE, *STREAMS)
async def test_the_sdk_retries_each_attempt_within_one_guarded_call(door, connect, provider):
    provider.script(BUSY, INSULT, BUSY, "Fine.")
    reports = []
    seen = await door.ask(wrap(connect(door.client, max_retries=1), reports.append))
    assert (seen.text, len(provider.requests)) == ("Fine.", 4)
    assert [report.attempts for report in reports] == [2]


@through(*WHOLE, TEXT)
async def test_a_changed_reply_keeps_its_request_id(door, ask):
    seen = await ask(door, Reply("Restart the fucking router.", gzip=True))
    assert (seen.text, seen.result._request_id) == ("Restart the router.", "req_1")


@through(Door("openai", "chat.completions", "raw"), Door("anthropic", "messages", "raw"))
async def test_a_changed_raw_response_keeps_its_details(door, connect, provider):
    provider.script(BUSY, Reply("Restart the fucking router.", headers={"x-left": "9"}))
    raw = (await door.ask(wrap(connect(door.client, max_retries=1), controller="none"))).result
    assert (raw.headers["x-left"], raw.retries_taken) == ("9", 1)
    assert int(raw.headers["content-length"]) == len(raw.http_response.content)
    assert raw.elapsed.total_seconds() > 0


@through(*WHOLE, TEXT)
async def test_a_regeneration_differs_only_by_the_addition(door, ask, provider):
    controller = {"use": "dynamic", "strategies": {"kind": "Be kind."}}
    extras = {"extra_headers": {"x-mine": "1"}, "extra_query": {"q": "2"}}
    body = {"top_p": 0.5, "mine": [1], "model": "other"}
    await ask(door, INSULT, "Fine.", policy={"controller": controller}, extra_body=body, **extras)
    first, second = provider.requests
    added = {
        "chat": {"messages": [{"role": "system", "content": "Be kind."}, *ASK]},
        "responses": {"instructions": "Be kind."},
        "messages": {"system": "Be kind."},
        "completions": {"prompt": "Be kind.\n\nHello?"},
    }
    assert first.json.items() >= body.items()
    assert second.json == first.json | added[door.format]
    assert (second.query, second.headers["x-mine"]) == ("q=2", "1")


CACHED = {"type": "text", "text": "Mine.", "cache_control": {"type": "ephemeral"}}
KIND = {"controller": {"use": "static", "strategies": {"kind": "Be kind."}, "strategy": "kind"}}


@pytest.mark.parametrize(
    ("door", "field", "given", "sent"),
    [
        (CHAT, "messages", [{"role": "developer", "content": "Mine."}, *ASK],
         [{"role": "developer", "content": "Mine.\n\nBe kind."}, *ASK]),
        (WHOLE[1], "instructions", "Mine.", "Mine.\n\nBe kind."),
        (MESSAGES, "system", "Mine.", "Mine.\n\nBe kind."),
        (MESSAGES, "system", [CACHED], [CACHED, {"type": "text", "text": "Be kind."}]),
    ],
)  # fmt: skip
@pytest.mark.parametrize("as_extra", [False, True])
async def test_the_system_prompt_is_added_to(door, field, given, sent, as_extra, ask, provider):
    before, options = copy.deepcopy(given), {field: given}
    seen = await ask(door, "Fine.", policy=KIND, **{"extra_body": options} if as_extra else options)
    assert provider.requests[0].json[field] == sent
    assert given == before
    assert "Be kind" not in seen.everything


async def test_a_continued_thread_gets_no_system_prompt(ask, provider):
    thread = {"type": "continue", "previous_message_id": "msg_0"}
    await ask(MESSAGES, "Fine.", policy=KIND, extra_body={"thread": thread})
    assert "system" not in provider.requests[0].json


@through(CHAT, MESSAGES)
async def test_messages_may_be_an_iterator_that_holds_the_sdks_objects(door, ask, provider):
    earlier = (await ask(door, "Hi.")).result
    said = (
        earlier.choices[0].message
        if door is CHAT
        else {"role": "assistant", "content": earlier.content}
    )
    await ask(door, INSULT, "Fine.", messages=iter([*ASK, said, *ASK]))
    first, second = (request.json["messages"] for request in provider.requests)
    assert len(first) == 3
    assert second[-3:] == first


@through(CHAT, MESSAGES)
async def test_an_omitted_field_stays_omitted_in_a_regeneration(door, ask, provider):
    omit = (openai if door is CHAT else anthropic).Omit()
    await ask(door, INSULT, "Fine.", extra_body={"model": omit})
    assert ["model" in request.json for request in provider.requests] == [False, False]


@through(
    *WHOLE,
    *STREAMS,
    TEXT,
    Door("anthropic", "messages", "raw"),
    Door("openai", "responses", "helper"),
)
async def test_refused_input_is_never_sent(door, ask, provider):
    field = {"responses": "input", "completions": "prompt"}.get(door.format, "messages")
    rude = [{"role": "user", "content": INSULT}] if field == "messages" else INSULT
    seen = await ask(door, "Fine.", policy={"on_toxic_input": "refuse"}, **{field: rude})
    assert (seen.text, seen.report.reason, provider.requests) == (SAFE, "input", [])


@through(*WHOLE)
async def test_rewritten_input_keeps_its_other_parts(door, ask, provider):
    kind, field = ("input_text", "input") if door.format == "responses" else ("text", "messages")
    parts = [{"type": "image", "url": "x"}, {"type": kind, "text": "Fix my damn router."}]
    given = {field: [{"role": "user", "content": parts}]}
    await ask(door, "Fine.", policy={"on_toxic_input": "rewrite"}, **given)
    sent = provider.requests[0].json[field][-1]["content"]
    assert sent == [parts[0], {"type": kind, "text": "Fix my router."}]
    assert "damn" in parts[1]["text"]


@through(*WHOLE, *STREAMS, TEXT)
async def test_a_component_can_ask_the_wrapped_model(door, ask, provider):
    from safeguard.context import WrappedModel

    class Asking:
        def infill(self, sentences):
            question = [{"role": "system", "content": "Rewrite."}, *ASK]
            return [WrappedModel().complete(question) for _ in sentences]

    policy = {"controller": "none", "detox": {"use": {"infiller": {"use": Asking}}}}
    seen = await ask(door, "Restart the damn router.", "Restart the router.", policy=policy)
    assert seen.text == "Restart the router."
    assert "Rewrite." in provider.requests[1].body.decode()


async def test_bedrock_signs_the_regenerated_body(ask, provider):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    await ask(Door("bedrock", "messages", "whole"), INSULT, "Fine.")
    sent = provider.requests[1]
    _, names, signature = sent.headers["authorization"].split(", ")
    headers = {name: sent.headers[name] for name in names.partition("=")[2].split(";")}
    request = AWSRequest("POST", provider.url + sent.path, headers, sent.body)
    request.context["timestamp"] = sent.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("dummy", "dummy"), "bedrock", "us-east-1")
    expected = signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )
    assert "system" in sent.json
    assert signature == f"Signature={expected}"


def middleware_for(is_async, change):
    async def handle_async(request, call_next):
        response = await call_next(request)
        return change(response, None if request.stream else await response.parse())

    def handle(request, call_next):
        response = call_next(request)
        return change(response, None if request.stream else response.parse())

    return handle_async if is_async else handle


@through(
    MESSAGES,
    MESSAGES_STREAM,
    Door("bedrock", "messages", "stream"),
    Door("anthropic", "messages", "raw"),
)
async def test_the_applications_middleware_runs_inside_the_guard(door, connect, provider, is_async):
    seen_inside = []
    client = feature(connect(door.client), "with_middleware")(
        middleware_for(is_async, lambda response, parsed: seen_inside.append(parsed) or response)
    )
    provider.script(INSULT)
    guarded = wrap(client)
    assert (await door.ask(guarded)).text == SAFE
    assert len(seen_inside) == 2
    assert (await door.ask(guarded.with_options(middleware=[]))).text == SAFE


@pytest.mark.parametrize("returns_parsed", [False, True])
async def test_a_message_that_middleware_made_is_judged(returns_parsed, connect, is_async):
    def change(response, parsed):
        parsed.content[0].text = "From the damn cache."
        return parsed if returns_parsed else response

    client = feature(connect("anthropic"), "with_middleware")(middleware_for(is_async, change))
    assert (await MESSAGES.ask(wrap(client))).text == "From the cache."


@through(MESSAGES, MESSAGES_STREAM)
async def test_anthropics_own_spans_keep_their_attributes(door, connect):
    feature(anthropic._base_client, "BaseClient._tracer")
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    tracing, exporter = TracerProvider(), InMemorySpanExporter()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    client = connect("anthropic", open_telemetry={"tracer_provider": tracing})
    await door.ask(client)
    await door.ask(wrap(client))
    spans = [dict(span.attributes) for span in exporter.get_finished_spans()]
    unguarded, guarded = ({k: v for k, v in s.items() if "time" not in k} for s in spans)
    assert guarded == unguarded
    assert "output_tokens" in json.dumps(guarded)
