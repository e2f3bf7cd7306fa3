"""Seeded random streams, for comparing the short cut for tokens with the translators."""

import re

from loopback import Reply, formats
from sdk.doors import INSULT, POLICY

from safeguard import Guard
from safeguard.wire import Tokens
from safeguard_adapters.formats import Chat, Completions, Messages, Responses
from safeguard_adapters.formats.pattern import Pattern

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


def compare(door, kind, count, monkeypatch):
    """Check that `door(kind, seed)` uses the short cut, and gives the same without it."""
    added, add = [], Tokens.add
    monkeypatch.setattr(Tokens, "add", lambda *arguments: added.append(add(*arguments)))
    quick = [door(kind, seed) for seed in range(count)]
    assert len(added) > 10 * count
    monkeypatch.setattr(Pattern, "of", lambda *_: None)
    for seed in range(count):
        assert door(kind, seed) == quick[seed], seed
