"""The short cut for LiteLLM's chunks gives what the translators give, and as early."""

import random

import pytest
from sdk.token_streams import GUARDS, MADE_UP, Source, compare, events

from safeguard_adapters.formats import Chat, Responses
from safeguard_adapters.litellm.generation import Generation
from safeguard_adapters.litellm.objects import event_like


def through_litellm(kind, seed):
    dice = random.Random(seed)
    engine, body = dice.choice(GUARDS).engine, {"model": "m", "stream": True}
    source = Source([event_like(None, event, kind(body)) for event in events(kind, dice)])
    stream = Generation(engine, lambda **_: source, kind, body, is_async=False).run()
    dumps = ((source.count, chunk.model_dump_json(warnings=False)) for chunk in stream)
    return [(count, MADE_UP.sub("", dump)) for count, dump in dumps]


@pytest.mark.parametrize("kind", [Chat, Responses])
def test_the_short_cut_changes_nothing(kind, monkeypatch):
    compare(through_litellm, kind, 25, monkeypatch)
