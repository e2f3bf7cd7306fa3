"""Between LiteLLM's reply objects and the plain dicts that the wire formats read."""

import re
from typing import Any

import litellm
from litellm.llms.openai.responses.transformation import OpenAIResponsesAPIConfig

from safeguard_adapters.formats import Call, Chat, Completions, Json, Messages
from safeguard_adapters.formats.call import unreadable

_REASONING = re.compile("thinking|reasoning", re.IGNORECASE)
_HIDDEN_WITHOUT_TEXT = ("headers", "additional_headers", "usage")


class Reply(dict[str, Any]):
    """A plain `dict` could not be given to `safeguard.report`."""


def decoded(reply: Any) -> Json:
    """A dict that may be edited: LiteLLM's cache and its loggers still hold the object."""
    if isinstance(reply, dict):
        return _copied(reply)  # type: ignore[no-any-return]
    if not hasattr(reply, "model_dump"):
        raise unreadable(f"it is a {type(reply).__name__}")
    data: Json = reply.model_dump(mode="json", warnings=False)
    for choice in data.get("choices") or ():
        message = choice.get("message") or choice.get("delta") or {}
        copies = message.get("provider_specific_fields")
        # In a stream these copies could only be judged piece by piece. Any edit drops them.
        if copies and (message.get("reasoning_content") or message.get("thinking_blocks")):
            kept = {name: value for name, value in copies.items() if not _REASONING.search(name)}
            message["provider_specific_fields"] = kept
    return data


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _copied(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_copied(inner) for inner in value]
    return decoded(value) if hasattr(value, "model_dump") else value


def reply_like(source: Any, data: Json, call: Call) -> Any:
    """A whole reply of LiteLLM's own type. `source` is None if nothing was sent."""
    if isinstance(source, dict) or isinstance(call, Messages):
        return Reply(data)
    if source is not None:
        return _with_hidden(type(source)(**data), source)
    if isinstance(call, Chat):
        text = isinstance(call, Completions)
        return (litellm.TextCompletionResponse if text else litellm.ModelResponse)(**data)
    return litellm.ResponsesAPIResponse(**data)


def event_like(source: Any, data: Json, call: Call) -> Any:
    """The same, for one event of a stream."""
    if isinstance(call, Chat):
        text = isinstance(call, Completions)
        event = (litellm.TextCompletionResponse if text else litellm.ModelResponseStream)(**data)
    else:
        kind = OpenAIResponsesAPIConfig.get_event_model_class(data["type"])
        try:
            event = kind(**data)
        except ValueError:  # LiteLLM is as lenient with providers that leave fields out.
            event = kind.model_construct(**data)
    return _with_hidden(event, source)


def _with_hidden(made: Any, source: Any) -> Any:
    """Carry over the cost, headers and ids, but not the provider's raw reply."""
    if hasattr(made, "_hidden_params"):
        for name, value in dict(getattr(source, "_hidden_params", None) or {}).items():
            plain = isinstance(value, str | int | float) and name != "original_response"
            if plain or name in _HIDDEN_WITHOUT_TEXT:
                made._hidden_params[name] = value
    for name in "_response_headers", "_response_ms":
        if (value := getattr(source, name, None)) is not None:
            setattr(made, name, value)
    return made


def cost_of(reply: Any) -> float:
    hidden = getattr(reply, "_hidden_params", None)
    return (hidden.get("response_cost") if hidden else None) or 0.0
