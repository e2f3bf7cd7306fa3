"""Replies that come back later: stored objects, batch results and files."""

import json

import pytest
from loopback import Raw, Reply, formats
from sdk.doors import INSULT, SAFE, done, entered, feature, listed, plain, wrap

import safeguard
from safeguard.errors import UnguardedError, WithheldError

RUDE, MENDED = "Restart the fucking router.", "Restart the router."
TEXTS = ["Fine.", RUDE, INSULT]
CHECKED = ["Fine.", MENDED, SAFE]


def page(entries, more=False):
    return Raw({"object": "list", "data": entries, "has_more": more, "last_id": entries[-1]["id"]})


def lines(rows, **delivery):
    body = "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows).encode()
    return Raw(body, "application/octet-stream", **delivery)


@pytest.mark.parametrize(
    "method",
    ["chat.completions.retrieve", "responses.retrieve", "responses.cancel"],
)
async def test_a_stored_reply_is_repaired_and_never_asked_for_again(method, connect, provider):
    provider.script(RUDE)
    reply = await done(feature(wrap(connect("openai")), method)("id_1"))
    assert MENDED in reply.to_json()
    assert (safeguard.report(reply).action, len(provider.requests)) == ("rewritten", 1)


async def test_a_stored_stream_is_repaired_under_its_own_numbers(connect, provider):
    provider.script(["Hi. Restart the fuck", "ing router. Bye."])
    stream = await done(wrap(connect("openai")).responses.retrieve("resp_1", stream=True))
    events = await listed(stream)
    assert "".join(getattr(event, "delta", "") for event in events) == f"Hi. {MENDED} Bye."
    assert [event.sequence_number for event in events] == list(range(len(events)))


async def test_a_stored_json_reply_raises(connect, provider):
    body = formats.response(Reply(json.dumps({"a": INSULT})), {})
    provider.script(Raw(body | {"text": {"format": {"type": "json_object"}}}))
    with pytest.raises(WithheldError):
        await done(wrap(connect("openai")).responses.retrieve("resp_1"))


async def test_every_page_of_stored_completions_is_judged(connect, provider):
    entries = [formats.chat(Reply(text), {}) | {"id": f"c{n}"} for n, text in enumerate(TEXTS)]
    provider.script(page(entries[:2], more=True), page(entries[2:]))
    found = await listed(wrap(connect("openai")).chat.completions.list())
    assert [entry.choices[0].message.content for entry in found] == CHECKED


async def test_stored_messages_of_the_model_are_judged(connect, provider):
    entries = [{"id": f"m{n}", "role": "assistant", "content": t} for n, t in enumerate(TEXTS)]
    provider.script(page([*entries, {"id": "m3", "role": "user", "content": INSULT}]))
    found = await listed(wrap(connect("openai")).chat.completions.messages.list("c"))
    assert [entry.content for entry in found] == [*CHECKED, INSULT]
    assert [entry.id for entry in found] == ["m0", "m1", "m2", "m3"]


@pytest.mark.parametrize("method", ["conversations.items.list", "responses.input_items.list"])
async def test_stored_items_of_the_model_are_judged(method, connect, provider):
    items = [formats.response(Reply(text), {})["output"][0] for text in TEXTS]
    user = items[0] | {"role": "user", "content": [{"type": "input_text", "text": INSULT}]}
    provider.script(page([*items, user]))
    found = await listed(feature(wrap(connect("openai")), method)("id_1"))
    assert [item.content[0].text for item in found] == [*CHECKED, INSULT]


@pytest.mark.parametrize("render", [formats.chat, formats.completion, formats.response])
@pytest.mark.parametrize("streamed", [False, True])
async def test_a_batch_output_file_is_judged_line_by_line(render, streamed, connect, provider):
    texts = ["A\u2028é", *TEXTS]
    rows = [
        {"custom_id": str(n), "response": {"status_code": 200, "body": render(Reply(text), {})}}
        for n, text in enumerate(texts)
    ]
    provider.script(answer := lines(rows, write_size=100))
    files = wrap(connect("openai")).files
    if streamed:
        async with entered(files.with_streaming_response.content("f")) as result:
            content = b"".join(await listed(result.iter_bytes()))
    else:
        content = (result := await done(files.content("f"))).content
    found = content.splitlines(keepends=True)
    assert found[:2] == answer.body.splitlines(keepends=True)[:2]
    assert [json.loads(line)["custom_id"] for line in found] == list("0123")
    assert (MENDED in found[2].decode(), SAFE in found[3].decode()) == (True, True)
    assert b"idiot" not in content
    assert safeguard.report(result).action == "withheld"


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"custom_id": "0", "body": {"messages": [{"content": INSULT}]}}).encode(),
        f"text\n{INSULT}\n".encode(),
        b"\x89PNG\r\n\x00\xff",
        b"",
    ],
    ids=["batch input", "csv", "binary", "empty"],
)
async def test_the_users_own_file_comes_back_as_it_is(body, connect, provider):
    provider.script(Raw(body, "application/octet-stream"))
    result = await done(wrap(connect("openai")).files.content("f"))
    assert (result.content, safeguard.report(result).unchecked) == (body, ["file"])


async def test_a_damaged_line_of_results_is_refused(connect, provider):
    row = {"custom_id": "0", "response": {"body": formats.chat(Reply(INSULT), {})}}
    provider.script(Raw(json.dumps(row).encode()[:-9], "application/octet-stream"))
    with pytest.raises(UnguardedError, match="cannot be judged"):
        await done(wrap(connect("openai")).files.content("f"))


@pytest.mark.parametrize("resource", ["messages.batches", "beta.messages.batches"])
async def test_anthropics_batch_results_are_judged(resource, connect, provider):
    results = [{"type": "succeeded", "message": formats.message(Reply(t), {})} for t in TEXTS]
    rows = [{"custom_id": "c", "result": result} for result in [*results, {"type": "expired"}]]
    provider.script(Raw({"id": "b", "results_url": f"{provider.url}/anywhere"}), lines(rows))
    decoder = await done(feature(wrap(connect("anthropic")), resource).results("b"))
    *found, expired = plain(await listed(decoder))
    assert [row["result"]["message"]["content"][0]["text"] for row in found] == CHECKED
    assert expired["result"] == {"type": "expired"}


@pytest.mark.parametrize("name", ["openai", "anthropic"])
async def test_a_file_that_a_model_wrote_is_judged(name, connect, provider):
    client = wrap(connect(name))

    async def download(body):
        provider.script(Raw(body, "application/octet-stream"))
        if name == "openai":
            result = await done(client.containers.files.content.retrieve("f", container_id="c"))
            return result.content, safeguard.report(result).unchecked
        result = await done(client.beta.files.download("f"))
        return await done(result.read()), safeguard.report(result).unchecked

    assert await download(b"a,b\n1,2\n") == (b"a,b\n1,2\n", [])
    assert await download(b"\x89PNG\xff") == (b"\x89PNG\xff", ["file"])
    for encoding in "utf-8", "utf-16":
        with pytest.raises(WithheldError, match="unwrap"):
            await download(INSULT.encode(encoding))
