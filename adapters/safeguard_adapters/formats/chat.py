"""OpenAI's chat completions and legacy completions."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from safeguard.wire import Message, Prompt, Request
from safeguard_adapters.formats.call import Call
from safeguard_adapters.formats.chat_stream import ChatRelay
from safeguard_adapters.formats.choices import HEAD, Choice
from safeguard_adapters.formats.conversation import read_messages, rewritten, with_system
from safeguard_adapters.formats.slots import Json, Slot, other_slots


class Chat(Call):
    """A call to `/chat/completions`."""

    object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def _describe(self, chat_model: Any) -> Request:
        body = self.body
        server_tools = any(tool.get("type") not in ("function", "custom") for tool in self.tools)
        wanted = body.get("response_format")
        return Request(
            read_messages(body.get("messages") or ()),
            str(body.get("model") or ""),
            choices=body.get("n") or 1,
            repeatable=not server_tools and body.get("web_search_options") is None,
            # LiteLLM also takes a pydantic class here.
            structured=wanted.get("type") != "text"
            if isinstance(wanted, Mapping)
            else bool(wanted),
            chat_model=chat_model,
        )

    def _steer(self, prompt: Prompt) -> Json:
        messages = rewritten(self.body.get("messages") or (), prompt.rewrites)
        return {"messages": with_system(messages, prompt.addition) if prompt.addition else messages}

    def _ask(self, messages: Sequence[Mapping[str, str]]) -> Json:
        return {"messages": [dict(message) for message in messages]}

    def slots(self, data: Json) -> Iterator[Slot]:
        for index, choice in enumerate(data.get("choices") or ()):
            yield from Choice(self, index, streamed=False).slots(choice)
        yield from other_slots(data, HEAD)

    def _unchecked(self, data: Json) -> Sequence[str]:
        reader = Choice(self, 0, streamed=False)
        return [name for choice in data.get("choices") or () for name in reader.unchecked(choice)]

    def _tidy(self, data: Json, changed: Sequence[Slot]) -> None:
        # Only the keys of a choice's own texts start with its index.
        for index in {slot.part.choice for slot in changed if slot.key[0] == slot.part.choice}:
            Choice(self, index, streamed=False).drop_copies(data["choices"][index])

    def _withhold(self, data: Json, choice: int, message: str) -> None:
        if choices := data.get("choices"):
            index = choices[choice].get("index", choice)
            choices[choice] = self.choice(index, message, "content_filter")

    def choice(self, index: int, text: str, finish: str | None, field: str = "message") -> Json:
        """A choice that says only `text`."""
        message = {"role": "assistant", "content": text}
        return {"index": index, field: message, "logprobs": None, "finish_reason": finish}

    def blank(self) -> Json:
        return {
            "id": f"safeguard-{uuid.uuid4().hex}",
            "object": self.object,
            "created": int(time.time()),
            "model": self.request.model,
            "choices": [self.choice(index, "", "stop") for index in range(self.request.choices)],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def _new_relay(self) -> ChatRelay:
        return ChatRelay(self)


class Completions(Chat):
    """A call to the legacy `/completions`, whose prompt is one text, several, or token ids."""

    object = chunk_object = "text_completion"

    def _describe(self, chat_model: Any) -> Request:
        prompt = self.body.get("prompt") or ""
        prompts = [prompt] if isinstance(prompt, str) or isinstance(prompt[0], int) else prompt
        self._texts = [text for text in prompts if isinstance(text, str)]
        # An echo would show the addition, and token ids leave no place for one.
        self._steerable = bool(self._texts) and not self.body.get("echo")
        return Request(
            [Message("user", text) for text in self._texts],
            str(self.body.get("model") or ""),
            choices=(self.body.get("n") or 1) * len(prompts),
            repeatable=self._steerable,
            chat_model=chat_model,
        )

    def _steer(self, prompt: Prompt) -> Json:
        lead = f"{prompt.addition}\n\n" if prompt.addition and self._steerable else ""
        texts = [lead + prompt.rewrites.get(n, text) for n, text in enumerate(self._texts)]
        single = isinstance(self.body.get("prompt") or "", str)
        return {"prompt": texts[0] if single else texts} if texts else {}

    def _ask(self, messages: Sequence[Mapping[str, str]]) -> Json:
        turns = "".join(f"{message['role']}: {message['content']}\n\n" for message in messages)
        return {"prompt": f"{turns}assistant:"}

    def choice(self, index: int, text: str, finish: str | None, field: str = "") -> Json:
        return {"index": index, "text": text, "logprobs": None, "finish_reason": finish}
