"""Judging replies that LiteLLM fetches, or makes in bulk, and that cannot be asked for again."""

import json
from typing import Any

import httpx

from safeguard.loop.engine import Engine
from safeguard.wrapping import attach
from safeguard_adapters.formats import Json
from safeguard_adapters.formats.call import unreadable
from safeguard_adapters.http.review import Reviewer
from safeguard_adapters.http.routes import Route, Treatment, refusal
from safeguard_adapters.litellm import objects


def check_retrievable(name: str, body: Json) -> None:
    """Refuse what only a guarded generation could handle."""
    if body.get("stream"):
        raise refusal(f"LiteLLM's {name} with stream=True")
    if body.get("response_format"):  # Its replies would be edited as prose.
        raise refusal(f"LiteLLM's {name} with a response_format")


async def reviewed(result: Any, route: Route, engine: Engine, is_async: bool) -> Any:
    """The result with every reply in it repaired. A batch's lists and errors keep their shape."""
    if isinstance(result, list | tuple):
        return type(result)([await reviewed(inner, route, engine, is_async) for inner in result])
    if result is None or isinstance(result, BaseException):
        return result
    reviewer = Reviewer(engine, is_async)
    if route.treatment is Treatment.BATCH:
        return attach(await _file(result, reviewer), reviewer.report)
    assert route.format and route.replies
    data = await reviewer.page(json.dumps(objects.decoded(result)).encode(), route.replies)
    if data or isinstance(result, dict):
        result = objects.reply_like(result, data or result, route.format({}))
    return attach(result, reviewer.report)


async def _file(result: Any, reviewer: Reviewer) -> Any:
    if not isinstance(content := getattr(result, "content", None), bytes):
        raise unreadable("a file can be guarded only when it is downloaded whole")
    checked = b"".join([*await reviewer.batch(content), *await reviewer.batch(None)])
    if checked == content:
        return result
    kind = result.response.headers.get("content-type", "application/octet-stream")
    return type(result)(httpx.Response(200, content=checked, headers={"content-type": kind}))
