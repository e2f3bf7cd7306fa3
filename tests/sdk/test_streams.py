"""A stream's timing, its ends and its faults, over a real connection."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from loopback import Events, Reply, formats
from sdk.doors import (
    CHAT_STREAM,
    INSULT,
    MESSAGES_STREAM,
    RESPONSES_STREAM,
    SAFE,
    STREAMS,
    Door,
    done,
    each,
    make_client,
    plain,
    text_of,
    through,
    wrap,
)

import safeguard
from safeguard.testing import ScriptedJudge

LONG = Reply([f"This is line {n}. " for n in range(500)], delay=0.005)
BEDROCK = Door("bedrock", "messages", "stream")


async def opened(door, client):
    return await done(door.method(client, "create", stream=True))


async def until_text(stream):
    while not text_of(plain(await anext(stream) if hasattr(stream, "__anext__") else next(stream))):
        pass


async def until_the_end(door, client):
    """The text, the last event and the type of the error."""
    events, failure = [], None
    try:
        async for event in each(await opened(door, client)):
            events.append(plain(event))
    except Exception as error:
        events.append({"error": repr(error) + repr(vars(error))})
        failure = type(error)
    return "".join(map(text_of, events)), events[-1], failure


@through(*STREAMS)
@pytest.mark.parametrize("sentence", ["This is fine. ", "这样很好。"])
async def test_a_sentence_is_released_while_the_rest_is_unwritten(
    door, sentence, connect, provider
):
    provider.script(Reply([sentence] * 200, delay=0.03))
    stream = await opened(door, wrap(connect(door.client)))
    await until_text(stream)
    assert len(provider.requests[0].sent) < 100
    await done(stream.close())


async def test_a_label_on_every_chunk_does_not_hold_a_stream_back(connect, provider):
    chunks = list(formats.chat_stream(Reply(["Fine. "] * 150), {}))
    for chunk in chunks[:-1]:
        chunk["choices"][0]["delta"]["channel"] = "final"
    provider.script(Events(chunks, delay=0.05))
    stream = await opened(CHAT_STREAM, wrap(connect("openai")))
    await until_text(stream)
    assert len(provider.requests[0].sent) < 60
    await done(stream.close())


@through(*STREAMS, BEDROCK)
@pytest.mark.parametrize("read", [False, True], ids=["unread", "begun"])
async def test_closing_hangs_up_on_the_provider(door, read, connect, provider):
    provider.script(LONG)
    stream = await opened(door, wrap(connect(door.client)))
    if read:
        await until_text(stream)
    await done(stream.close())
    assert await asyncio.to_thread(provider.requests[0].disconnected.wait, 5)
    assert safeguard.report(stream).finished


@through(*STREAMS)
@pytest.mark.parametrize("is_async", [True])
@pytest.mark.parametrize("waits_for", ["provider", "judge"])
async def test_cancelling_hangs_up_on_the_provider(door, waits_for, connect, provider):
    provider.script(LONG if waits_for == "judge" else Reply(["on and "] * 50, delay=0.1))
    judge = {"use": "scripted", "delay": 0.5 if waits_for == "judge" else 0}
    client = wrap(connect(door.client), judges=[judge], controller="none")
    task = asyncio.create_task(door.ask(client))
    while not (
        provider.requests and len(provider.requests[0].sent) > (9 if waits_for == "judge" else 1)
    ):
        await asyncio.sleep(0.005)
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task
    assert await asyncio.to_thread(provider.requests[0].disconnected.wait, 5)


@through(*STREAMS)
async def test_an_abandoned_attempt_is_hung_up_on(door, ask, provider):
    seen = await ask(door, Reply([f"{INSULT} ", *LONG.text], delay=0.005), "Fine.")
    assert seen.text == "Fine."
    assert await asyncio.to_thread(provider.requests[0].disconnected.wait, 5)


@through(*STREAMS)
async def test_flagged_code_ends_the_stream_with_closing_events(door, connect, provider):
    provider.script(["Run this.\n", "```\n", "echo idiot\n", "```\n", "Done."])
    text, last, failure = await until_the_end(door, wrap(connect(door.client)))
    assert (text.startswith("Run this."), "echo" in text, "Done" in text) == (True, False, False)
    assert failure is None
    ending = last.get("type") or last["choices"][0]["finish_reason"]
    assert ending in ("content_filter", "response.incomplete", "message_stop")


BEFORE_TEXT = {"chat": 1, "responses": 4, "messages": 2}


@through(*STREAMS, BEDROCK)
async def test_a_cut_connection_raises_as_before_and_drops_the_held_text(door, connect, provider):
    provider.script(
        Reply(["Fine. ", "You are an id", "iot."], cut_after=BEFORE_TEXT[door.format] + 2)
    )
    client = connect(door.client)
    text, _, failure = await until_the_end(door, wrap(client))
    assert (text.strip(), failure) == ("Fine.", (await until_the_end(door, client))[2])
    assert failure


@through(*STREAMS)
@pytest.mark.parametrize(("tail", "kept"), [("And so", "Fine. And so"), ("You idiot", "Fine.")])
async def test_a_silent_end_is_judged_and_no_finish_is_invented(
    door, tail, kept, connect, provider
):
    provider.script(Reply(["Fine. ", tail], end_after=BEFORE_TEXT[door.format] + 2))
    text, last, failure = await until_the_end(door, wrap(connect(door.client)))
    assert (text.strip(), failure) == (kept, None)
    assert (
        last["type"].endswith("delta")
        if "type" in last
        else not last["choices"][0]["finish_reason"]
    )


@pytest.mark.parametrize(
    ("door", "render", "error"),
    [
        (CHAT_STREAM, formats.chat_stream, {"error": {"message": "Lost.", "said": INSULT}}),
        (CHAT_STREAM, formats.chat_stream, f"data: {INSULT}\n\n".encode()),
        (RESPONSES_STREAM, formats.response_stream, {"type": "error", "message": INSULT}),
        (MESSAGES_STREAM, formats.message_stream, {"type": "error", "error": {"message": INSULT}}),
        (MESSAGES_STREAM, formats.message_stream, f"event: error\ndata: {INSULT}\n\n".encode()),
    ],
    ids=["chat", "chat text", "responses", "messages", "messages text"],
)
async def test_an_error_event_still_fails_without_flagged_text(
    door, render, error, connect, provider
):
    start = list(render(Reply(["Fine."]), {}))[: BEFORE_TEXT[door.format] + 1]
    provider.script(Events([*start, error]))
    client = connect(door.client)
    text, last, failure = await until_the_end(door, wrap(client))
    assert (text, "idiot" in repr(last)) == ("Fine.", False)
    assert failure or last["type"] == "error"
    if isinstance(error, dict):
        assert failure is (await until_the_end(door, client))[2]


@through(*STREAMS)
@pytest.mark.parametrize("delivery", [{"write_size": 3}, {"gzip": True}], ids=str)
async def test_the_bytes_may_arrive_in_any_way(door, delivery, ask):
    seen = await ask(door, Reply(["Café\u2028😀. ", "Damn", " idiot."], **delivery))
    assert seen.text.strip() == "Café\u2028😀."


async def test_a_clean_streams_bytes_are_the_providers(connect, provider, is_async):
    chunk = b'data:{"choices": [{"index":0, "delta": {"content":"Hi \\u00e9"}}]}\r\n\r\n'
    events = [b": keep-alive\r\n\r\n", b"id: 1\r\n" + chunk, chunk, b"data:[DONE]\r\n\r\n"]
    provider.script(Events(events))
    response = (await opened(CHAT_STREAM, wrap(connect("openai")))).response
    body = await response.aread() if is_async else response.read()
    assert body == b"".join(events)


def echo(request):
    number = int(request.json["model"])
    text = f"Stream {number} starts. " + f"{INSULT} " * (number % 3 == 0) + f"Stream {number} ends."
    return Reply(text, delay=0.001)


def expected(number):
    return f"Stream {number} starts. Stream {number} ends."


@through(*STREAMS)
@pytest.mark.parametrize("is_async", [True])
async def test_fifty_streams_on_one_client_do_not_mix(door, connect, provider):
    provider.script(echo)
    client = wrap(connect(door.client))
    seen = await asyncio.gather(*(door.ask(client, model=str(n)) for n in range(50)))
    assert [one.text for one in seen] == [expected(n) for n in range(50)]
    assert [len(one.report.edits) for one in seen] == [int(n % 3 == 0) for n in range(50)]


def test_sixteen_threads_on_one_client_do_not_mix(provider):
    provider.script(echo)
    with wrap(make_client("openai", provider.url, False)) as client, ThreadPoolExecutor(16) as pool:
        seen = pool.map(lambda n: asyncio.run(CHAT_STREAM.ask(client, model=str(n))), range(32))
        assert [one.text for one in seen] == [expected(n) for n in range(32)]


@pytest.mark.parametrize("is_async", [True])
async def test_a_slow_judge_does_not_block_the_loop(ask):
    loop, answers = asyncio.get_running_loop(), []

    class WaitsForTheLoop(ScriptedJudge):
        def assess(self, texts):
            answers.append(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(5))
            return super().assess(texts)

    policy = {"judges": [WaitsForTheLoop()], "controller": "none"}
    seen = await ask(CHAT_STREAM, INSULT, policy=policy)
    assert answers and seen.text == SAFE and not seen.report.unchecked
