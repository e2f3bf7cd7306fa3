"""A `Reply` in each wire format. Every call uses 10 input tokens and 5 output tokens."""

import json
from itertools import zip_longest

from .script import argument_deltas, deltas, whole

DONE = b"data: [DONE]\n\n"
CHAT_USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


def _head(kind, request):
    return {"id": "cmpl-1", "object": kind, "created": 1, "model": request.get("model", "m")}


def _choices(reply):
    return enumerate([reply, *reply.others])


def _chat_logprobs(pieces, request):
    tokens = [
        {"token": piece, "bytes": list(piece.encode()), "logprob": -0.1, "top_logprobs": []}
        for piece in pieces
    ]
    return {"content": tokens, "refusal": None} if request.get("logprobs") else None


def _call(index, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call_{index}", "type": "function", "function": function}


def chat(reply, request):
    choices = []
    for index, turn in _choices(reply):
        message = {"role": "assistant", "content": whole(turn.text), "refusal": whole(turn.refusal)}
        if turn.reasoning is not None:
            message["reasoning_content"] = whole(turn.reasoning)
        if turn.tools:
            message["tool_calls"] = [
                _call(n, name, json.dumps(arguments))
                for n, (name, arguments) in enumerate(turn.tools)
            ]
        choices.append(
            {
                "index": index,
                "message": message | turn.extra,
                "logprobs": _chat_logprobs(deltas(turn.text), request),
                "finish_reason": "tool_calls" if turn.tools else "stop",
            }
        )
    return {**_head("chat.completion", request), "choices": choices, "usage": CHAT_USAGE}


def _chat_choice_stream(turn, request):
    yield {"delta": {"role": "assistant", "content": "", **turn.extra}}
    for piece in deltas(turn.reasoning):
        yield {"delta": {"reasoning_content": piece}}
    for piece in deltas(turn.text):
        yield {"delta": {"content": piece}, "logprobs": _chat_logprobs([piece], request)}
    for piece in deltas(turn.refusal):
        yield {"delta": {"refusal": piece}}
    for n, (name, arguments) in enumerate(turn.tools):
        yield {"delta": {"tool_calls": [{"index": n, **_call(n, name, "")}]}}
        for piece in argument_deltas(arguments):
            yield {"delta": {"tool_calls": [{"index": n, "function": {"arguments": piece}}]}}
    yield {"delta": {}, "finish_reason": "tool_calls" if turn.tools else "stop"}


def _interleaved(head, streams, request):
    for row in zip_longest(*streams):
        for index, choice in enumerate(row):
            if choice:
                yield {**head, "choices": [{"index": index, "finish_reason": None, **choice}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": CHAT_USAGE}
    yield DONE


def chat_stream(reply, request):
    streams = [_chat_choice_stream(turn, request) for _, turn in _choices(reply)]
    return _interleaved(_head("chat.completion.chunk", request), streams, request)


def _text_choice(pieces, request):
    logprobs = {"tokens": pieces, "token_logprobs": [-0.1] * len(pieces)}
    return {"text": "".join(pieces), "logprobs": logprobs if request.get("logprobs") else None}


def completion(reply, request):
    choices = [
        {"index": index, **_text_choice(deltas(turn.text), request), "finish_reason": "stop"}
        for index, turn in _choices(reply)
    ]
    return {**_head("text_completion", request), "choices": choices, "usage": CHAT_USAGE}


def completion_stream(reply, request):
    streams = [
        [_text_choice([piece], request) for piece in deltas(turn.text)]
        + [{"text": "", "finish_reason": "stop"}]
        for _, turn in _choices(reply)
    ]
    return _interleaved(_head("text_completion", request), streams, request)


def response(reply, request):
    output = []
    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": whole(reply.reasoning)}]
        output.append({"id": "rs_1", "type": "reasoning", "summary": summary})
    parts = []
    if reply.text is not None:
        text = whole(reply.text)
        parts.append(
            {"type": "output_text", "text": text, "annotations": [], "logprobs": [], **reply.extra}
        )
    if reply.refusal is not None:
        parts.append({"type": "refusal", "refusal": whole(reply.refusal)})
    if parts:
        message = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed"}
        output.append({**message, "content": parts})
    for n, (name, arguments) in enumerate(reply.tools):
        call = {"id": f"fc_{n}", "type": "function_call", "call_id": f"call_{n}", "name": name}
        output.append({**call, "arguments": json.dumps(arguments), "status": "completed"})
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": request.get("model", "m"),
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "instructions": request.get("instructions"),
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 10,
            "input_tokens_details": {"cached_tokens": 2},
            "output_tokens": 5,
            "output_tokens_details": {"reasoning_tokens": 1},
            "total_tokens": 15,
        },
    }


def _part_events(part, text, index):
    frame, name, key, index_key = {
        "output_text": ("content_part", "output_text", "text", "content_index"),
        "refusal": ("content_part", "refusal", "refusal", "content_index"),
        "summary_text": (
            "reasoning_summary_part",
            "reasoning_summary_text",
            "text",
            "summary_index",
        ),
    }[part["type"]]
    where = {index_key: index}
    logprobs = {"logprobs": []} if name == "output_text" else {}
    empty = {**part, key: "", **({"annotations": []} if "annotations" in part else {})}
    yield f"{frame}.added", {**where, "part": empty}
    for piece in deltas(text):
        yield f"{name}.delta", {**where, "delta": piece, **logprobs}
    for n, annotation in enumerate(part.get("annotations", [])):
        yield f"{name}.annotation.added", {**where, "annotation_index": n, "annotation": annotation}
    yield f"{name}.done", {**where, key: part[key], **logprobs}
    yield f"{frame}.done", {**where, "part": part}


def _item_events(item, reply):
    texts = {"output_text": reply.text, "refusal": reply.refusal, "summary_text": reply.reasoning}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": {**item, "arguments": "", "status": "in_progress"}}
        for piece in argument_deltas(json.loads(item["arguments"])):
            yield "function_call_arguments.delta", {"delta": piece}
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    else:
        key = "summary" if item["type"] == "reasoning" else "content"
        yield "output_item.added", {"item": {**item, key: [], "status": "in_progress"}}
        for index, part in enumerate(item[key]):
            yield from _part_events(part, texts[part["type"]], index)
    yield "output_item.done", {"item": item}


def response_stream(reply, request):
    final = response(reply, request)
    started = {"response": {**final, "status": "in_progress", "output": [], "usage": None}}
    events = [("created", started), ("in_progress", started)]
    for index, item in enumerate(final["output"]):
        for kind, fields in _item_events(item, reply):
            owner = {} if "item" in fields else {"item_id": item["id"]}
            events.append((kind, {"output_index": index, **owner, **fields}))
    events.append(("completed", {"response": final}))
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def message(reply, request):
    content = []
    if reply.reasoning is not None:
        content.append({"type": "thinking", "thinking": whole(reply.reasoning), "signature": "sig"})
    if reply.text is not None:
        content.append({"type": "text", "text": whole(reply.text)})
    for n, (name, arguments) in enumerate(reply.tools):
        content.append({"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": arguments})
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request.get("model", "m"),
        "content": content,
        "stop_reason": "tool_use" if reply.tools else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 10, "output_tokens": 5},
        **reply.extra,
    }


def _block_stream(block, reply):
    """The block as it starts, and its deltas."""
    if block["type"] == "text":
        changes = [{"type": "text_delta", "text": piece} for piece in deltas(reply.text)]
        return {**block, "text": ""}, changes
    if block["type"] == "thinking":
        changes = [{"type": "thinking_delta", "thinking": p} for p in deltas(reply.reasoning)]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {**block, "thinking": "", "signature": ""}, [*changes, signature]
    pieces = argument_deltas(block["input"])
    return {**block, "input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]


def message_stream(reply, request):
    final = message(reply, request)
    opening = {
        "content": [],
        "stop_reason": None,
        "usage": {"input_tokens": 10, "output_tokens": 1},
    }
    yield {"type": "message_start", "message": final | opening}
    for index, block in enumerate(final["content"]):
        start, changes = _block_stream(block, reply)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for change in changes:
            yield {"type": "content_block_delta", "index": index, "delta": change}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": final["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}
    yield {"type": "message_stop"}
