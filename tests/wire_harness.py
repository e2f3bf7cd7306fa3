"""The smallest possible adapter, for testing the guard loop without any SDK."""

from collections import defaultdict
from dataclasses import replace

from safeguard import Guard
from safeguard.wire import (
    AsyncUpstream,
    Draft,
    Emit,
    Event,
    Message,
    Part,
    Request,
    Stop,
    Upstream,
)

SAFE = "Sorry, I can't give that reply."


def guard(on_decision=None, **policy):
    return Guard({"judges": ["scripted"], "detox": "scripted", **policy}, on_decision=on_decision)


def request(*texts, **options):
    """A conversation that ends with the user, from its texts."""
    roles = ["user", "assistant"] * len(texts)
    messages = [Message(roles[len(texts) - 1 - index], text) for index, text in enumerate(texts)]
    return Request(messages, "test-model", **options)


def events(chunks):
    made = [c if isinstance(c, Event) else Event(None, [Part(0, c)], choice=0) for c in chunks]
    return [replace(event, raw=event) for event in made]


class Model:
    """Gives its replies in turn and repeats the last: a text, parts, chunks or an exception."""

    def __init__(self, *replies):
        self.replies, self.prompts, self.sent, self.open = replies, [], 0, 0

    def _reply(self, prompt):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(prompt)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def send(self, prompt):
        reply = self._reply(prompt)
        parts = [Part(0, reply)] if isinstance(reply, str) else reply
        return Draft(parts, parts, {"tokens": 5, "details": {"cached": 1}})

    async def asend(self, prompt):
        return self.send(prompt)

    def _events(self, chunks):
        for chunk in chunks:
            if isinstance(chunk, Exception):
                raise chunk
            self.sent += 1
            yield events([chunk])[0]

    def _close(self):
        self.open -= 1

    def stream(self, prompt):
        chunks = self._reply(prompt)
        self.open += 1
        return Upstream(self._events(chunks), self._close)

    async def astream(self, prompt):
        upstream = self.stream(prompt)

        async def read():
            for event in upstream.events:
                yield event

        async def close():
            upstream.close()

        return AsyncUpstream(read(), close)


def delivered(outcome):
    """The texts of a whole reply, by key, as an adapter would leave them."""
    changes = outcome.changes
    texts = {
        part.key: changes.texts.get(part.key, part.text)
        for part in outcome.reply or ()
        if part.key not in changes.dropped and part.choice not in changes.withheld
    }
    return texts | {f"withheld {choice}": text for choice, text in changes.withheld.items()}


def released(outputs):
    """The same, for what a stream yields."""
    texts = defaultdict(str)
    for output in outputs:
        if isinstance(output, Stop):
            texts[f"withheld {output.choice}"] = output.text
        elif isinstance(output, Emit):
            sent = {} if output.partial else {part.key: part.text for part in output.raw.deltas}
            repeated = {part.key for part in output.raw.repeats}
            for key, text in {**sent, **output.texts}.items():
                if text and key not in repeated:
                    texts[key] += text
    return dict(texts)
