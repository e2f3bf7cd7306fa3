"""The short cut for runs of tokens gives what the translators give, and as early."""

import json
import random

import pytest
from loopback import Reply, formats
from loopback.server import sse as framed
from sdk.token_streams import GUARDS, MADE_UP, RENDER, Source, compare, events

from safeguard_adapters.formats import Chat, Messages
from safeguard_adapters.http.events import EventStream
from safeguard_adapters.modes import converted


def reads(kind, dice):
    style = {
        "ensure_ascii": dice.random() < 0.5,
        "separators": dice.choice([None, (",", ":")]),
        "sort_keys": dice.random() < 0.5,
    }
    ending, frames = dice.choice(["\n\n", "\r\n\r\n"]), []
    for event in events(kind, dice):
        frames += [b": ping\n\n"] * (dice.random() < 0.02)
        frames.append(f"data: {json.dumps(event, **style)}{ending}".encode())
    if not (size := dice.choice([0, 0, 150, 3000, 10**6])):
        return frames
    body = b"".join(frames)
    return [body[at : at + size] for at in range(0, len(body), size)]


def over_http(kind, seed):
    dice = random.Random(seed)
    engine, source = dice.choice(GUARDS).engine, Source(reads(kind, dice))
    call = kind({"model": "m", "web_search_options": {}, "conversation": "c"})
    relay = EventStream(call, engine.policy.mode == "observe")
    stream = engine.stream(call.request, lambda _: relay.upstream(source, source))
    sent = {}
    for chunk in converted(stream, lambda step: relay.write(stream, step)):
        sent[source.count] = sent.get(source.count, "") + MADE_UP.sub("", chunk.decode())
    return {count: chunk for count, chunk in sent.items() if chunk}, stream.report.edits


@pytest.mark.parametrize("kind", RENDER)
def test_the_short_cut_changes_nothing(kind, monkeypatch):
    compare(over_http, kind, 80, monkeypatch)


def test_a_dropped_thought_still_stops_the_tool_call_that_needs_it():
    thought = ["So", " they", " said", " you", " are", " an", " idiot", " then."]
    reply = Reply(None, reasoning=thought, tools=[("f", {"a": "b"})])
    source = Source(map(framed, formats.message_stream(reply, {})))
    call = Messages({"model": "m", "container": "c", "tools": [{"name": "f"}]})
    relay = EventStream(call)
    stream = GUARDS[0].engine.stream(call.request, lambda _: relay.upstream(source, source))
    body = b"".join(converted(stream, lambda step: relay.write(stream, step)))
    assert b"refusal" in body and b"idiot" not in body and b"tool_use" not in body


@pytest.mark.parametrize(
    "delta",
    [
        '{"content":"Hi ","content":"%s"}',
        '{"cont\\u0065nt":"%s","new":{"content":"1"}}',
        '{"content":"%s\\ud83d"}',
    ],
)
def test_text_that_is_oddly_encoded_is_judged(delta):
    words = ["Fine", ". ", "So", " you", " are", " an", " idiot", " then", "."]
    chunks = [b'data: {"choices":[{"delta":%b}]}\n\n' % (delta % word).encode() for word in words]
    call = Chat({"model": "m", "web_search_options": {}})
    relay, source = EventStream(call), Source(chunks)
    stream = GUARDS[0].engine.stream(call.request, lambda _: relay.upstream(source, source))
    assert b"idiot" not in b"".join(converted(stream, lambda step: relay.write(stream, step)))
