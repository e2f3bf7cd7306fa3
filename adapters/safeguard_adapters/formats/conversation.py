"""Reading and editing the messages of a request. The caller's own objects are never changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from safeguard.wire import Message

# Any other role in a reply, or none, is taken for the model's.
CALLERS_ROLES = ("user", "system", "developer", "tool", "function")
_ROLES = {"developer": "system", "function": "tool"}
_TEXT_TYPES = ("text", "input_text", "output_text")


def _is_text(part: Any) -> bool:
    return isinstance(part, Mapping) and part.get("type") in _TEXT_TYPES


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list | tuple):
        return "\n".join(str(part.get("text") or "") for part in content if _is_text(part))
    return content if isinstance(content, str) else ""


def read_messages(messages: Sequence[Any]) -> list[Message]:
    """One `Message` for each entry, so that indexes match."""
    found = []
    for message in messages:
        if not hasattr(message, "get"):
            message = {}  # The provider explains a malformed request better than we could.
        role, text = str(message.get("role") or "tool"), text_of(message.get("content"))
        # Anthropic's tool results come as user messages, but are not the user's turn.
        found.append(
            Message("tool" if role == "user" and not text else _ROLES.get(role, role), text)
        )
    return found


def rewritten(messages: Sequence[Any], rewrites: Mapping[int, str], first: int = 0) -> list[Any]:
    """The messages with new texts. `first` is the index that `rewrites` gives to `messages[0]`."""
    edited = list(messages)
    for index, text in rewrites.items():
        message = dict(edited[index - first])
        if isinstance(parts := message["content"], str):
            message["content"] = text
        else:
            # The last text part keeps its place, since that is where a cache marker sits.
            last = [part for part in parts if _is_text(part)][-1]
            kept = [part for part in parts if part is last or not _is_text(part)]
            message["content"] = [{**part, "text": text} if part is last else part for part in kept]
        edited[index - first] = message
    return edited


def extended(content: Any, addition: str) -> Any:
    """A system prompt with the addition last, so that a cached prefix stays valid."""
    if not content:
        return addition
    if isinstance(content, str):
        return f"{content}\n\n{addition}"
    return [*content, {"type": "text", "text": addition}]


def with_system(messages: Sequence[Any], addition: str) -> list[Any]:
    """Chat messages with an addition to the last of the leading system messages, or a new one."""
    roles = [message.role for message in read_messages(messages)]
    count = next((n for n, role in enumerate(roles) if role != "system"), len(roles))
    if not count:
        return [{"role": "system", "content": addition}, *messages]
    system = dict(messages[count - 1])
    system["content"] = extended(system.get("content"), addition)
    return [*messages[: count - 1], system, *messages[count:]]
