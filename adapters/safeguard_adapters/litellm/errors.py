"""LiteLLM's exceptions may quote a generation that failed, or keep the text of a cut stream."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx

from safeguard.errors import SafeguardError
from safeguard.loop.engine import Engine
from safeguard.loop.steps import Flow
from safeguard_adapters.formats.slots import text_in
from safeguard_adapters.http.routes import WITHOUT_MODEL

_QUOTING = ("message", "body", "raw_response")


def cleaning(engine: Engine, error: Exception) -> Flow[None]:
    """Take flagged and unreleased text out of an error, which keeps its type and status."""
    if engine.policy.mode == "observe" or isinstance(error, SafeguardError):
        return
    chain = list(_chain(error))
    for link in chain:
        if getattr(link, "generated_content", None):
            link.generated_content = ""
    if getattr(error, "status_code", None) in (None, *WITHOUT_MODEL):
        return
    quoted = [text_in(getattr(link, name, None)) for link in chain for name in _QUOTING]
    with suppress(SafeguardError):  # The provider's error matters more than a judge's would.
        verdicts = yield from engine.checking([text for text in quoted if text])
        if not any(verdict.flagged for verdict in verdicts):
            return
    _blank(error)


def _chain(error: Any) -> Iterator[Any]:
    seen: set[int] = set()
    waiting = [error]
    while waiting:
        if isinstance(link := waiting.pop(), Exception) and id(link) not in seen:
            seen.add(id(link))
            yield link
            waiting += [getattr(link, "original_exception", None), link.__cause__, link.__context__]


def _blank(error: Any) -> None:
    error.message = f"litellm.{type(error).__name__}: safeguard withheld the provider's message"
    error.args = (error.message,)
    error.__cause__ = error.__context__ = None
    for name in "body", "raw_response", "original_exception", "detail":
        if getattr(error, name, None) is not None:
            setattr(error, name, None)
    if (response := getattr(error, "response", None)) is not None:
        error.response = httpx.Response(
            response.status_code, headers=response.headers, request=response.request
        )
