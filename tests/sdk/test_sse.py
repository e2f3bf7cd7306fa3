"""The stream-event parser, and the translators behind it, on generated input."""

import copy
import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import Reply, formats
from loopback.server import sse as framed
from openai._streaming import SSEDecoder
from sdk.doors import INSULT, POLICY, SAFE, text_of

from safeguard import Guard
from safeguard.errors import LimitError, UnguardedError
from safeguard_adapters.formats import Chat, Messages, Responses
from safeguard_adapters.http import sse
from safeguard_adapters.http.events import EventStream
from safeguard_adapters.modes import converted

ENGINES = {mode: Guard(POLICY | {"stream": mode}).engine for mode in ("sentence", "buffered")}
OBSERVER = Guard(POLICY | {"mode": "observe"}).engine
RENDER = {
    Chat: formats.chat_stream,
    Responses: formats.response_stream,
    Messages: formats.message_stream,
}
fewer = settings(max_examples=settings().max_examples // 3)
each_format = pytest.mark.parametrize("kind", RENDER, ids=lambda kind: kind.__name__)

TOKENS = [
    b"data:",
    b"data: ",
    b"data",
    b"event: e",
    b"id: 1",
    b": c",
    b"\n",
    b"\n\n",
    b"\r",
    b"\r\n",
]
TOKENS += [b"{}", b" ", b"x", "\u2028".encode(), b"\x0b", b"\x0c", "\x85".encode()]
bodies = st.lists(st.sampled_from(TOKENS), max_size=30).map(b"".join)
cuts = st.lists(st.integers(0, 400), max_size=12)


def pieces(whole, places):
    edges = [0, *sorted(place % (len(whole) + 1) for place in places), len(whole)]
    return [whole[start:end] for start, end in pairwise(edges)]


def frames(chunks):
    return list(converted(chunks, sse.Frames().feed))


def as_the_sdk_reads(body):
    found = (event.data.split() for event in SSEDecoder().iter_bytes(iter([body])))
    return list(filter(None, found))


@given(st.binary(max_size=60) | bodies, cuts)
def test_lines_lose_nothing_however_they_are_cut(body, places):
    lines = list(converted(pieces(body, places), sse.Lines().feed))
    assert lines == body.splitlines(keepends=True)


@given(st.binary(max_size=60) | bodies, cuts)
def test_cutting_never_changes_the_events(body, places):
    assert frames(pieces(body, places)) == frames([body])


@given(bodies)
def test_the_sdk_reads_just_what_was_judged(body):
    found = [frame for frame in frames([body + b"\n\n\n"]) if not frame.cut]
    judged = list(filter(None, (frame.data.decode().split() for frame in found)))
    assert as_the_sdk_reads(b"".join(frame.raw for frame in found)) == judged
    assert as_the_sdk_reads(body + b"\n\n\n") == judged


@given(st.dictionaries(st.sampled_from(["type", "a"]), st.text(st.characters())))
def test_an_encoded_event_is_one_event(event):
    [frame] = frames([sse.encode(event)])
    assert json.loads(frame.data) == json.loads(json.dumps(event))


@pytest.mark.parametrize("chunk", [b"x" * 100, b"data: x\n" * 12, b": x\n" * 25])
def test_an_endless_event_is_refused(chunk, monkeypatch):
    monkeypatch.setattr(sse, "MAX_BYTES", 1000)
    with pytest.raises(LimitError, match="line or event"):
        frames([chunk] * 12)


class Connection:
    def close(self):
        pass


def relayed(kind, chunks, engine=ENGINES["sentence"]):
    call = kind({"model": "m"})
    events = EventStream(call, engine is OBSERVER)
    stream = engine.stream(call.request, lambda _: events.upstream(Connection(), iter(chunks)))
    return b"".join(converted(stream, lambda step: events.write(stream, step)))


def said(body):
    found = (frame.data for frame in frames([body]) if frame.data.startswith(b"{"))
    return "".join(text_of(json.loads(data)) for data in found)


SENTENCES = ["Fine. ", 'Say "é\\n"! ', "- A line\n", "\n", "The damn door. ", f"{INSULT} ", "So"]
texts = st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=6).map("".join)


@each_format
@fewer
@given(texts, cuts, cuts, st.sampled_from(list(ENGINES)))
def test_neither_tokens_nor_reads_change_the_released_text(kind, text, tokens, reads, mode):
    def released(deltas, places):
        body = b"".join(map(framed, RENDER[kind](Reply(deltas), {})))
        return relayed(kind, pieces(body, [9 * place for place in places]), ENGINES[mode])

    body = released(pieces(text, tokens), reads)
    assert said(body) == said(released([text], []))
    assert b"idiot" not in body
    assert b"damn" not in body
    if "idiot" not in text and "damn" not in text:
        assert said(body) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Fine. Bye.", "Fine. Bye."), ("Fine. The damn door.", "Fine. The door."), (INSULT, SAFE)],
)
def test_responses_events_without_indexes_as_llama_cpp_sends_them(text, expected):
    chunks = [
        framed({k: v for k, v in event.items() if not k.endswith(("_index", "_number"))})
        for event in formats.response_stream(Reply(text, reasoning="Hm."), {})
    ]
    body = relayed(Responses, chunks)
    final = json.loads(frames([body])[-1].data)["response"]
    assert said(body) == text_of(final) == expected
    assert (body == b"".join(chunks)) == (text == expected)


def places_in(value):
    """Each container in a JSON value, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


JUNK = [None, 0, -1, 7, 0.5, True, "", "x", [], {}, [None], [[]], [{}], {"type": []}]
NEW = "a field that no format defines"
FULL = Reply("Fine. The damn door. Bye.", reasoning="Hm. So.", tools=[("f", {"a": "b"})])


def damaged(value, damage):
    value = copy.deepcopy(value)
    for number, junk in damage:
        places = list(places_in(value))
        owner, key = places[number % len(places)]
        if junk is not NEW:
            owner[key] = copy.deepcopy(junk)
        elif isinstance(owner, dict) and "tokens" not in key:  # Usage is the provider's alone.
            owner["new"] = [INSULT]
    return value


damage = st.lists(
    st.tuples(st.integers(0, 999), st.just(NEW) | st.sampled_from(JUNK)), min_size=1, max_size=3
)


def is_clean(text):
    return "idiot" not in text and "damn" not in text


@each_format
@fewer
@given(damage, st.sampled_from(list(ENGINES)))
def test_a_damaged_stream_is_judged_or_refused(kind, damage, mode):
    events = [event for event in RENDER[kind](FULL, {}) if isinstance(event, dict)]
    chunks = [b"data: %b\n\n" % json.dumps(event).encode() for event in damaged(events, damage)]
    assert relayed(kind, chunks, OBSERVER) == b"".join(chunks)
    try:
        assert is_clean(relayed(kind, chunks, ENGINES[mode]).decode())
    except UnguardedError as error:
        assert is_clean(str(error))


@each_format
@pytest.mark.parametrize("mode", ENGINES)
def test_an_unknown_field_is_judged_in_every_kind_of_object(kind, mode):
    events = [event for event in RENDER[kind](FULL, {}) if isinstance(event, dict)]
    owners = enumerate(owner for owner, _ in places_in(events))
    kinds = {(*owner, owner.get("type")): n for n, owner in owners if isinstance(owner, dict)}
    for number in kinds.values():
        changed = damaged(events, [(number, NEW)])
        assert is_clean(relayed(kind, list(map(framed, changed)), ENGINES[mode]).decode())


@pytest.mark.parametrize("kind", [Responses, Messages])
def test_the_early_piece_of_an_event_has_none_of_its_other_text(kind):
    events = list(RENDER[kind](Reply(["Fine. And", " so on."]), {}))
    next(event for event in events if text_of(event))["new"] = INSULT
    body = relayed(kind, list(map(framed, events)))
    assert (said(body), is_clean(body.decode())) == ("Fine. And so on.", True)


@pytest.mark.parametrize(
    ("kind", "render"),
    [(Chat, formats.chat), (Responses, formats.response), (Messages, formats.message)],
)
@given(damage)
def test_a_damaged_reply_is_judged_or_refused(kind, render, damage):
    data, call = damaged(render(FULL, {}), damage), kind({"model": "m"})
    try:
        outcome = ENGINES["sentence"].review(call.draft(data))
        assert is_clean(json.dumps(call.finish(outcome) or data))
    except UnguardedError as error:
        assert is_clean(str(error))
