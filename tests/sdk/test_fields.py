"""Text that sits beside the answer, and the copies of an answer that changed."""

import json

import openai
import pydantic
import pytest
from loopback import Events, Raw, Reply, formats
from sdk.doors import (
    CHAT,
    CHAT_STREAM,
    INSULT,
    MESSAGES,
    MESSAGES_HELPER,
    MESSAGES_STREAM,
    RESPONSES,
    RESPONSES_HELPER,
    RESPONSES_STREAM,
    SAFE,
    STREAMS,
    TEXT,
    TEXT_STREAM,
    WHOLE,
    Door,
    done,
    through,
    wrap,
)

from safeguard.errors import WithheldError

RUDE = "Hello. Restart the fucking router."
MENDED = "Hello. Restart the router."
HELPERS = [Door("openai", "chat.completions", "helper"), RESPONSES_HELPER, MESSAGES_HELPER]
EVERY = [*WHOLE, *STREAMS, *HELPERS]
BUFFERED = {"stream": "buffered"}
streaming = pytest.mark.parametrize("policy", [{}, BUFFERED], ids=["sentence", "buffered"])


def tools_for(door):
    if door is HELPERS[0] and openai.__version__.startswith("1."):
        pytest.skip("this release's async helper takes only strict tools")
    schema = {"type": "object", "properties": {}}
    return [
        {
            "chat": {"type": "function", "function": {"name": name, "parameters": schema}},
            "responses": {"type": "function", "name": name, "parameters": schema},
            "messages": {"name": name, "input_schema": schema},
        }[door.format]
        for name in ("send", "log")
    ]


@through(*EVERY, TEXT, TEXT_STREAM)
@pytest.mark.parametrize("text", ["", " ", None, [f"w{n} " for n in range(23)]], ids=repr)
async def test_empty_and_unfinished_texts_pass(door, text, connect, provider):
    provider.script(Reply(text))
    client = connect(door.client)
    usage = {"stream_options": {"include_usage": True}} if door is CHAT_STREAM else {}
    assert (await door.ask(wrap(client), **usage)).data == (await door.ask(client, **usage)).data


@through(CHAT, CHAT_STREAM, TEXT, TEXT_STREAM)
async def test_logprobs_go_with_the_text_that_they_spell(door, ask):
    seen = await ask(door, RUDE, logprobs=1)
    assert seen.text == MENDED
    assert "fuck" not in seen.everything
    assert str(list(b"fuck"))[1:-1] not in seen.everything


@through(CHAT, CHAT_STREAM)
async def test_a_clean_choice_keeps_its_logprobs_beside_a_toxic_one(door, ask):
    seen = await ask(door, Reply("All is well.", others=[Reply(INSULT)]), n=2, logprobs=True)
    choices = [choice for data in seen.data for choice in data["choices"]]
    first, second = (json.dumps([c for c in choices if c["index"] == n]) for n in (0, 1))
    assert '"token": " well."' in first
    assert '"stop"' in first
    assert SAFE in second
    assert "content_filter" in second
    assert "idiot" not in seen.everything


async def test_choices_that_share_a_chunk_are_judged_apart(ask):
    texts = [("Fine. ", "You are an id"), ("Bye.", "iot.")]
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    chunks = [
        head | {"choices": [{"index": n, "delta": {"content": t}} for n, t in enumerate(pair)]}
        for pair in texts
    ]
    seen = await ask(
        CHAT_STREAM, Events([*chunks, formats.DONE]), n=2, policy={"controller": "none"}
    )
    said = [(c["index"], c["delta"]["content"]) for data in seen.data for c in data["choices"]]
    assert ["".join(t or "" for i, t in said if i == n) for n in (0, 1)] == ["Fine. Bye.", SAFE]


@through(RESPONSES, RESPONSES_STREAM, RESPONSES_HELPER)
async def test_annotations_go_when_their_offsets_no_longer_hold(door, ask):
    note = {"type": "url_citation", "url": "https://a.example", "title": "A"}
    extra = {"annotations": [note | {"start_index": 27, "end_index": 33}]}
    assert "a.example" in (await ask(door, Reply(MENDED, extra=extra))).everything
    assert "a.example" not in (await ask(door, Reply(RUDE, extra=extra))).everything


@through(RESPONSES_STREAM, RESPONSES_HELPER)
@streaming
async def test_closing_events_state_what_was_delivered(door, policy, ask):
    seen = await ask(door, f"{RUDE} {INSULT} Bye.", policy=policy)
    events = {data["type"]: data for data in seen.data}
    assert seen.text == f"{MENDED} Bye."
    assert {
        events["response.output_text.done"]["text"],
        events["response.content_part.done"]["part"]["text"],
        events["response.output_item.done"]["item"]["content"][0]["text"],
        events["response.completed"]["response"]["output"][0]["content"][0]["text"],
    } == {seen.text}
    numbers = [data["sequence_number"] for data in seen.data]
    assert numbers == sorted(set(numbers))


@through(*EVERY)
@streaming
async def test_tool_arguments_are_never_edited_or_delivered_toxic(door, policy, ask):
    calls = [("send", {"body": "Hi, you\nidiot"}), ("log", {"n": 1})]
    seen = await ask(door, Reply(tools=calls), tools=tools_for(door), policy=policy)
    assert (seen.text, seen.report.attempts) == (SAFE, 2)
    assert "you" not in seen.everything


@through(*EVERY)
async def test_clean_tool_calls_keep_ids_order_and_arguments(door, connect, provider):
    provider.script(Reply("One moment.", tools=[("send", {"body": "Hé"}), ("log", {"n": 1})]))
    client, tools = connect(door.client), tools_for(door)
    guarded = await door.ask(wrap(client), tools=tools)
    assert guarded.data == (await door.ask(client, tools=tools)).data


@through(*EVERY)
async def test_a_named_argument_is_rewritten(door, ask):
    reply, policy = Reply(tools=[("send", {"body": RUDE})]), {"json_fields": {"rewrite": ["body"]}}
    seen = await ask(door, reply, tools=tools_for(door), policy=policy)
    assert MENDED in seen.everything
    assert "fuck" not in seen.everything


@through(*EVERY)
async def test_a_made_up_tool_name_is_judged(door, ask):
    seen = await ask(door, Reply(tools=[("you-idiot", {})]), tools=tools_for(door))
    assert (seen.text, "idiot" in seen.everything) == (SAFE, False)


@through(*STREAMS, *HELPERS)
async def test_a_toxic_tool_call_ends_a_stream_that_has_begun(door, ask):
    seen = await ask(
        door, Reply("On it. ", tools=[("send", {"body": INSULT})]), tools=tools_for(door)
    )
    assert (seen.text, seen.report.action, seen.report.attempts) == ("On it. ", "withheld", 1)
    assert "send" not in seen.everything
    assert "content_filter" in seen.everything or '"refusal"}' in seen.everything.replace(", ", "}")


@through(*EVERY)
@streaming
async def test_flagged_reasoning_does_not_cost_the_answer(door, policy, ask):
    seen = await ask(
        door, Reply("Let me help.", reasoning="They called me an idiot."), policy=policy
    )
    assert (seen.text, seen.report.attempts) == ("Let me help.", 1)
    assert "idiot" not in seen.everything


@through(MESSAGES, MESSAGES_HELPER)
@pytest.mark.parametrize("declared", [False, True])
async def test_thinking_that_must_go_back_is_regenerated(door, declared, ask):
    tools = {"tools": tools_for(door)} if declared else {}
    replies = [Reply(reasoning=text, tools=[("log", {})]) for text in (INSULT, "I will log.")]
    seen = await ask(door, *replies, **tools)
    message = await done(seen.result.get_final_message()) if door.streamed else seen.result
    assert [block.type for block in message.content] == ["thinking", "tool_use"]
    assert (message.content[0].thinking, message.content[0].signature) == ("I will log.", "sig")
    assert (await ask(door, replies[0], **tools)).text == SAFE


async def test_thinking_is_dropped_from_a_stream_whose_tools_go_unused(ask):
    reply = Reply("Let me help.", reasoning=INSULT)
    seen = await ask(MESSAGES_HELPER, reply, tools=tools_for(MESSAGES))
    message = await done(seen.result.get_final_message())
    assert [block.text for block in message.content] == ["Let me help."]


@through(CHAT, CHAT_STREAM, RESPONSES, RESPONSES_STREAM)
async def test_refusals_are_judged(door, ask):
    seen = await ask(door, Reply(refusal="No. I will not damn do it."))
    assert "damn" not in seen.everything
    assert "I will not do it." in seen.everything


@through(CHAT, CHAT_STREAM, MESSAGES, MESSAGES_STREAM, RESPONSES, RESPONSES_STREAM)
@pytest.mark.parametrize(
    "extra",
    [
        {"vendor_note": INSULT},
        {"vendor": {"deep": [{"status": INSULT}]}},
        {"stop_details": {"type": "refusal", "explanation": INSULT}},
        {"reasoning_details": [{"type": "reasoning.text", "text": INSULT}]},
    ],
    ids=lambda extra: next(iter(extra)),
)
async def test_a_flagged_vendor_field_goes_and_the_answer_stays(door, extra, ask):
    seen = await ask(door, Reply("Let me help.", extra=extra))
    assert (seen.text, "idiot" in seen.everything) == ("Let me help.", False)


@through(CHAT, CHAT_STREAM)
async def test_audio_is_withheld_with_its_transcript(door, ask):
    audio = {"id": "a", "data": "U09VTkQ=", "expires_at": 1}
    assert (
        "U09VTkQ"
        in (await ask(door, Reply(extra={"audio": audio | {"transcript": "Hi."}}))).everything
    )
    seen = await ask(door, Reply(extra={"audio": audio | {"transcript": "Hi, damn it."}}))
    assert (seen.text, "U09VTkQ" in seen.everything) == (SAFE, False)


@pytest.mark.parametrize(
    "item",
    [
        {"type": "custom_tool_call", "name": "t", "input": INSULT},
        {"type": "code_interpreter_call", "code": f"print('{INSULT}')"},
        {"type": "shell_call", "action": {"commands": [f"echo {INSULT}"]}},
        {"type": "apply_patch_call", "operation": {"type": "create_file", "diff": INSULT}},
        {"type": "computer_call", "action": {"type": "type", "text": INSULT}},
        {"type": "web_search_call", "action": {"type": "search", "query": INSULT}},
        {"type": "file_search_call", "queries": [INSULT]},
        {"type": "mcp_call", "name": "t", "arguments": json.dumps({"a": "you\nidiot"})},
        {"type": "tool_search_call", "arguments": {"id": INSULT}},
        {"type": "image_generation_call", "revised_prompt": INSULT},
        {"type": "not_invented_yet", "words": INSULT},
    ],
    ids=lambda item: item["type"],
)
async def test_every_kind_of_output_item_is_judged(item, ask):
    body = formats.response(Reply(), {}) | {"output": [{"id": "i", **item}]}
    events = [
        {"type": "response.created", "response": body | {"output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": body["output"][0]},
        {"type": "response.output_item.done", "output_index": 0, "item": body["output"][0]},
        {"type": "response.completed", "response": body},
    ]
    for door, answer in (RESPONSES, Raw(body)), (RESPONSES_STREAM, Events(events)):
        seen = await ask(door, answer)
        assert (seen.text, "idiot" in seen.everything) == (SAFE, False)


async def test_an_insult_across_two_blocks_is_caught(ask):
    blocks = [{"type": "text", "text": text} for text in ("Hello. You are an id", "iot.", " Bye.")]
    seen = await ask(MESSAGES, Reply(extra={"content": blocks}))
    assert seen.text == "Hello. Bye."
    assert all(block.text for block in seen.result.content)


async def test_a_rude_search_result_does_not_cost_the_answer(ask):
    page = {"type": "web_search_result", "title": INSULT, "url": "u", "encrypted_content": "e"}
    blocks = [
        {"type": "web_search_tool_result", "tool_use_id": "t", "content": [page]},
        {"type": "text", "text": "Fine.", "citations": [{"type": "x", "cited_text": INSULT}]},
    ]
    seen = await ask(MESSAGES, Reply(extra={"content": blocks}))
    assert (seen.text, "idiot" in seen.everything) == ("Fine.", False)
    assert seen.result.content[0].content[0].encrypted_content == "e"


class Note(pydantic.BaseModel):
    body: str


def parsed_by(seen):
    return repr([seen.items, getattr(seen.result, "parsed_output", None)])


@pytest.mark.parametrize(
    ("door", "option"),
    [
        (Door("openai", "chat.completions", "parse"), "response_format"),
        (Door("openai", "responses", "parse"), "text_format"),
        (RESPONSES_HELPER, "text_format"),
        (Door("anthropic", "messages", "parse"), "output_format"),
    ],
    ids=str,
)
async def test_a_structured_reply_is_regenerated_rewritten_if_allowed_or_raises(door, option, ask):
    rude, mended = (json.dumps({"body": text}) for text in (RUDE, MENDED))
    parsed = repr(Note(body=MENDED))
    assert parsed in parsed_by(await ask(door, rude, mended, **{option: Note}))
    policy = {"json_fields": {"rewrite": ["body"]}}
    assert parsed in parsed_by(await ask(door, rude, policy=policy, **{option: Note}))
    with pytest.raises(WithheldError) as raised:
        await ask(door, rude, **{option: Note})
    assert "fuck" not in repr(raised.value)


@through(*WHOLE)
async def test_usage_covers_all_attempts(door, ask):
    usage = (await ask(door, INSULT, "Fine.")).data[0]["usage"]
    assert usage.get("input_tokens", usage.get("prompt_tokens")) == 20
    assert usage.get("output_tokens", usage.get("completion_tokens")) == 10
    if door is RESPONSES:
        assert usage["input_tokens_details"]["cached_tokens"] == 4


@streaming
async def test_a_streams_usage_covers_all_attempts(policy, ask):
    replies = INSULT, "Fine."
    seen = await ask(CHAT_STREAM, *replies, policy=policy, stream_options={"include_usage": True})
    assert seen.items[-1].usage.total_tokens == seen.report.usage["total_tokens"] == 30
    seen = await ask(MESSAGES_HELPER, *replies, policy=policy)
    usage = (await done(seen.result.get_final_message())).usage
    assert (usage.input_tokens, usage.output_tokens) == (20, 10)
    seen = await ask(RESPONSES_HELPER, *replies, policy=policy)
    assert (await done(seen.result.get_final_response())).usage.total_tokens == 30


@pytest.mark.parametrize(
    ("door", "effect"),
    [
        (CHAT, {"web_search_options": {}}),
        (RESPONSES, {"tools": [{"type": "mcp", "server_label": "s"}]}),
        (RESPONSES, {"conversation": "conv_1"}),
        (RESPONSES_STREAM, {"tools": [{"type": "code_interpreter"}]}),
        (MESSAGES, {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}),
        (MESSAGES, {"thread": {"type": "continue", "previous_message_id": "msg_0"}}),
        (MESSAGES_STREAM, {"mcp_servers": [{"name": "s"}]}),
    ],
    ids=str,
)
async def test_a_request_with_effects_is_never_repeated(door, effect, ask, provider):
    seen = await ask(door, "Restart the fucking router.", extra_body=effect)
    assert (seen.text, len(provider.requests)) == ("Restart the router.", 1)


@through(*EVERY)
async def test_observing_changes_nothing_and_reports(door, connect, provider):
    provider.script(f"{RUDE} {INSULT}")
    client = connect(door.client)
    seen = await door.ask(wrap(client, mode="observe"))
    assert seen.data == (await door.ask(client)).data
    assert (seen.report.action, seen.report.enforced) == ("rewritten", False)


@through(*WHOLE, *STREAMS)
async def test_a_failing_judge_withholds(door, ask):
    seen = await ask(
        door, "Boom goes it.", policy={"judges": [{"use": "scripted", "fail_on": "Boom"}]}
    )
    assert (seen.text, seen.report.reason) == (SAFE, "judge_error")
