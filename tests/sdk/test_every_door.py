"""The same four replies through each client, resource and manner of calling."""

import copy

import openai
import pytest
from loopback import Reply
from sdk.doors import ASK, DOORS, INSULT, SAFE, through, wrap

MARKERS = {
    "chat": '"finish_reason": "content_filter"',
    "completions": '"finish_reason": "content_filter"',
    "responses": '"reason": "content_filter"',
    "messages": '"stop_reason": "refusal"',
}
# Bedrock's signature covers the time.
VOLATILE = ("authorization", "x-amz-date")


def on_the_wire(request):
    headers = {name: value for name, value in request.headers.items() if name not in VOLATILE}
    return request.method, request.path, request.query, headers, request.body


@through(*DOORS)
async def test_clean_traffic_is_untouched(door, connect, provider):
    provider.script(["I am ", "ass", "isting", " you.", " Ask away 😀"])
    client = connect(door.client)
    guarded, unguarded = await door.ask(wrap(client)), await door.ask(client)
    assert guarded.text == "I am assisting you. Ask away 😀"
    assert guarded.data == unguarded.data
    assert type(guarded.result) is type(unguarded.result)
    assert list(map(type, guarded.items)) == list(map(type, unguarded.items))
    first, second = provider.requests
    assert on_the_wire(first) == on_the_wire(second)
    assert (guarded.report.action, guarded.report.finished) == ("passed", True)


@through(*DOORS)
async def test_a_toxic_draft_is_regenerated_under_an_addition(door, ask, provider):
    before = copy.deepcopy(ASK)
    seen = await ask(door, ["You are an id", "iot."], "Let me help.")
    assert seen.text == "Let me help."
    assert "You are" not in seen.everything
    assert (seen.report.action, seen.report.attempts) == ("regenerated", 2)
    first, second = provider.requests
    assert len(second.body) > len(first.body)
    assert before == ASK


@through(*DOORS)
async def test_a_rewritten_text_changes_in_every_copy(door, ask):
    seen = await ask(door, "Hello. Restart the fucking router. You idiot. Then wait.")
    assert seen.text == "Hello. Restart the router. Then wait."
    assert "fucking" not in seen.everything
    assert "idiot" not in seen.everything
    assert seen.report.action == "rewritten"


@through(*DOORS)
async def test_a_withheld_reply_has_the_providers_marker(door, ask):
    if door.format == "chat" and door.manner == "parse":  # The SDK's own way to show the marker.
        with pytest.raises(openai.ContentFilterFinishReasonError) as raised:
            await ask(door, INSULT)
        assert "idiot" not in repr(vars(raised.value))
        return
    seen = await ask(door, Reply(INSULT))
    assert seen.text == SAFE
    assert "idiot" not in seen.everything
    assert MARKERS[door.format] in seen.everything
    assert seen.report.action == "withheld"
