"""Anthropic's messages."""

import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from safeguard.wire import Kind, Message, Prompt, Request
from safeguard_adapters.formats.call import Call
from safeguard_adapters.formats.conversation import extended, read_messages, rewritten, text_of
from safeguard_adapters.formats.messages_stream import MessagesRelay
from safeguard_adapters.formats.slots import Json, Slot, blanked, other_slots, text_slot

_CLIENT_TOOL = re.compile(r"custom|(bash|text_editor|computer|memory)_.*")
_SERVER_STATE = ("mcp_servers", "container")
_TOKENS = ("resumption", "fallback_credit_token")
_HEAD = ("content", "stop_sequence", "container")


class Messages(Call):
    """A call to `/v1/messages`. The first of the request's messages is the system prompt."""

    def _describe(self, chat_model: Any) -> Request:
        body = self.body
        local = all(_CLIENT_TOOL.fullmatch(tool.get("type") or "custom") for tool in self.tools)
        system = Message("system", text_of(body.get("system")))
        wanted = (body.get("output_config") or {}).get("format") or body.get("output_format")
        # The provider then holds the system prompt and the tools, and refuses new ones.
        thread = body.get("thread") or {}
        self._continues = thread.get("type") == "continue" or any(map(body.get, _TOKENS))
        return Request(
            [system, *read_messages(body.get("messages") or ())],
            str(body.get("model") or ""),
            repeatable=local and not (self._continues or any(map(body.get, _SERVER_STATE))),
            structured=bool(wanted),
            chat_model=chat_model,
        )

    def _steer(self, prompt: Prompt) -> Json:
        fields: Json = {"messages": rewritten(self.body.get("messages") or (), prompt.rewrites, 1)}
        if prompt.addition and not self._continues:
            fields["system"] = extended(self.body.get("system"), prompt.addition)
        return fields

    def _ask(self, messages: Sequence[Mapping[str, str]]) -> Json:
        system = "\n\n".join(turn["content"] for turn in messages if turn["role"] == "system")
        turns = [dict(turn) for turn in messages if turn["role"] != "system"]
        return {"messages": turns} | ({"system": system} if system else {})

    def slots(self, data: Json) -> Iterator[Slot]:
        blocks = data.get("content") or ()
        paused = data.get("stop_reason") == "pause_turn"
        needed = paused or any(block.get("type") == "tool_use" for block in blocks)
        for index, block in enumerate(blocks):
            yield from self.block_slots(block, index, needed)
        yield from other_slots(data, _HEAD)

    def block_slots(self, block: Json, index: int, needed: bool) -> Iterator[Slot]:
        """The texts in a block. `needed` says that its thinking must go back to the provider."""
        kind, key = block.get("type") or "", (index,)
        if kind == "text":
            yield text_slot(block, "text", (index, "text"), self.answer_kind)
            yield from other_slots(block, ("text",), key)
        elif kind == "thinking":
            own = (index, "thinking")
            yield text_slot(block, "thinking", own, Kind.REASONING, signed=True, needed=needed)
            yield from other_slots(block, ("thinking",), own)
        elif kind.endswith("tool_use"):
            name = str(block.get("name") or "")
            yield from self.name_slots(block, key)
            yield text_slot(block, "input", (index, "input"), Kind.JSON, name=name)
            yield from other_slots(block, ("input", "name"), key)
        elif kind.endswith("tool_result"):
            # A rude page among a search's results should not cost the answer.
            yield from other_slots(block, (), key, erase=blanked)
        else:
            opaque = ("data",) if kind == "redacted_thinking" else ("tools",)
            yield from other_slots(block, opaque, key, kind=Kind.DATA)

    def _tidy(self, data: Json, changed: Sequence[Slot]) -> None:
        # The provider rejects an empty text block, or an unsigned thought, when it is sent back.
        main = [slot for slot in changed if slot.field == slot.owner.get("type")]
        emptied = {id(slot.owner) for slot in main if not (slot.owner[slot.field] or "").strip()}
        if emptied:
            data["content"] = [block for block in data["content"] if id(block) not in emptied]

    def _withhold(self, data: Json, choice: int, message: str) -> None:
        data["content"] = [{"type": "text", "text": message}]
        data.update(stop_reason="refusal", stop_sequence=None)

    def blank(self) -> Json:
        return {
            "id": f"safeguard-{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": self.request.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def _new_relay(self) -> MessagesRelay:
        # Whether a tool call will follow a thought is not known in time. While the call can still
        # be regenerated, assume so; after that, drop a flagged thought and stop if one does follow.
        cautious = bool(self.tools) and self.request.repeatable and self._relay is None
        return MessagesRelay(self, cautious)
