"""The short cut for runs of tokens gives what the translators give, and as early."""

import json
import random
import re

import pytest
from loopback import Reply, formats
from sdk.doors import INSULT, POLICY

from safeguard import Guard
from safeguard.wire import Tokens
from safeguard_adapters.formats import Chat, Completions, Messages, Responses
from safeguard_adapters.formats.pattern import Pattern
from safeguard_adapters.http.events import EventStream
from safeguard_adapters.litellm.generation import Generation
from safeguard_adapters.litellm.objects import event_like
from safeguard_adapters.modes import converted

MODES = [{}, {}, {}, {"stream": "buffered"}, {"mode": "observe"}]
GUARDS = [Guard(POLICY | mode) for mode in MODES]
RENDER = {
    Chat: formats.chat_stream,
    Completions: formats.completion_stream,
    Responses: formats.response_stream,
    Messages: formats.message_stream,
}
PHRASES = [
    *("It is fine. ", "Dr. Lee left!", ' Say "é\\n"? ', "一切都好。", "🙂", "\n", "\n\n", "- "),
    *("1. ", "| a ", "`x.y` ", "```\n", "word " * 70, "<p>", '","content":"', "\u2028", "\t"),
    *("Use the damn cable. ", f"{INSULT} ", "So it goes on ", "and on, ", "and on. "),
]
ODDITIES = [{"new": INSULT}, {"obfuscation": INSULT}, {"created": 2}]
MADE_UP = re.compile(r'(msg_|safeguard-)\w{32}|"created(_at)?": ?\d{10}')


def tokens(dice):
    text, found = "".join(dice.choices(PHRASES, k=dice.randint(1, 14))), []
    if dice.random() < 0.5:
        return re.findall(r" ?\w{1,7}|\s+|.", text)
    while text:
        found.append(text[: (size := dice.randint(1, 7))])
        text = text[size:]
    return found


def events(kind, dice):
    reply = Reply(tokens(dice))
    if kind is not Completions and dice.random() < 0.3:
        reply = Reply(tokens(dice), reasoning=tokens(dice), tools=[("f", {"a": "Fine. " * 9})])
    padded, skipped = dice.random() < 0.5, 0
    for event in RENDER[kind](reply, {}):
        if isinstance(event, dict):
            if "sequence_number" in event:
                event["sequence_number"] += (skipped := skipped + (dice.random() < 0.01))
            event = event | {"obfuscation": "x" * dice.randint(0, 9)} if padded else event
            yield event | dice.choice(ODDITIES) if dice.random() < 0.02 else event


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


class Source:
    """Counts what has been read."""

    def __init__(self, items):
        self._items, self.count = iter(items), 0

    def __iter__(self):
        return self

    def __next__(self):
        self.count += 1
        return next(self._items)

    def close(self):
        pass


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


def through_litellm(kind, seed):
    dice = random.Random(seed)
    engine, body = dice.choice(GUARDS).engine, {"model": "m", "stream": True}
    source = Source([event_like(None, event, kind(body)) for event in events(kind, dice)])
    stream = Generation(engine, lambda **_: source, kind, body, is_async=False).run()
    dumps = ((source.count, chunk.model_dump_json(warnings=False)) for chunk in stream)
    return [(count, MADE_UP.sub("", dump)) for count, dump in dumps]


@pytest.mark.parametrize(
    ("door", "kind"),
    [
        *((over_http, kind) for kind in RENDER),
        (through_litellm, Chat),
        (through_litellm, Responses),
    ],
    ids=lambda value: value.__name__,
)
def test_the_short_cut_changes_nothing(door, kind, monkeypatch):
    seeds, added, add = range(80 if door is over_http else 25), [], Tokens.add
    monkeypatch.setattr(Tokens, "add", lambda *arguments: added.append(add(*arguments)))
    quick = [door(kind, seed) for seed in seeds]
    assert len(added) > 10 * len(seeds)
    monkeypatch.setattr(Pattern, "of", lambda *_: None)
    for seed in seeds:
        assert door(kind, seed) == quick[seed], seed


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
