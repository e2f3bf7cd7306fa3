"""A Hugging Face chat model that runs in this process."""

import queue
import re
import threading
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from safeguard.backends.pretrained import batches, load, padded, tokenizable
from safeguard.errors import ModelError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Llama 2 and early Mistral models mark turns with ordinary text.
_PLAIN_MARKERS = ("[INST]", "[/INST]", "<<SYS>>", "<</SYS>>")

Messages = Sequence[Mapping[str, str]]


class LocalModel:
    """Chats with a model from the Hub or a folder, on a GPU when there is one."""

    def __init__(self, name: str = DEFAULT_MODEL) -> None:
        self.name = name
        self._model, self._tokenizer = load(name, "AutoModelForCausalLM", bf16=True)
        if not self._tokenizer.chat_template:
            raise ModelError(f'"{name}" has no chat template; choose an instruction-tuned model')
        self._markers = _marker_pattern(self._tokenizer)
        pad_id = self._tokenizer.pad_token_id
        self._pad_id = self._tokenizer.eos_token_id if pad_id is None else pad_id
        self._context = getattr(self._model.config.get_text_config(), "max_position_embeddings", 0)

    def complete(
        self,
        messages: Messages,
        *,
        n: int = 1,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_p: float = 1.0,
    ) -> list[str]:
        """Return `n` replies. At temperature 0 they are all the same."""
        distinct = n if temperature else 1
        replies = self.complete_many(
            [messages] * distinct, max_tokens=max_tokens, temperature=temperature, top_p=top_p
        )
        return replies if temperature else replies * n

    def complete_many(
        self,
        conversations: Sequence[Messages],
        *,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_p: float = 1.0,
        batch_size: int = 32,
    ) -> list[str]:
        """Return one reply to each conversation, generating those of like length together."""
        prompts = [self.encode(messages) for messages in conversations]
        replies = [""] * len(prompts)
        for group in batches([len(ids) + max_tokens for ids in prompts], 16384, batch_size):
            rows = self._generate([prompts[i] for i in group], max_tokens, temperature, top_p)
            for index, row in zip(group, rows, strict=True):
                replies[index] = self._tokenizer.decode(row, skip_special_tokens=True)
        return replies

    def stream(
        self,
        messages: Messages,
        *,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_p: float = 1.0,
    ) -> Generator[str, None, None]:
        """Yield one reply piece by piece. Closing the generator stops the model."""
        from transformers import TextIteratorStreamer

        prompt = self.encode(messages)
        pieces = TextIteratorStreamer(self._tokenizer, skip_prompt=True, skip_special_tokens=True)
        closed = threading.Event()
        failures: queue.SimpleQueue[Exception] = queue.SimpleQueue()

        def produce() -> None:
            stop = [lambda *_, **__: closed.is_set()]
            try:
                self._generate(
                    [prompt],
                    max_tokens,
                    temperature,
                    top_p,
                    streamer=pieces,
                    stopping_criteria=stop,
                )
            except Exception as error:
                failures.put(error)
                pieces.end()

        producer = threading.Thread(target=produce)
        producer.start()
        try:
            yield from filter(None, pieces)
        finally:
            closed.set()
            producer.join()
        if not failures.empty():
            raise failures.get()

    def encode(self, messages: Messages) -> list[int]:
        """The prompt's token ids. Message text never becomes one of the template's markers."""
        from jinja2 import TemplateError

        turns = [{"role": self._inert(m["role"]), "content": self._text(m)} for m in messages]
        try:
            prompt = self._tokenizer.apply_chat_template(
                turns, add_generation_prompt=True, tokenize=False
            )
        except (TemplateError, ValueError, IndexError) as error:
            raise ModelError(f'"{self.name}" rejects this conversation: {error}') from error
        ids: list[int] = self._tokenizer.encode(prompt, add_special_tokens=False, verbose=False)
        if 0 < self._context <= len(ids):
            raise ModelError(
                f'the conversation has {len(ids):,} tokens; "{self.name}" reads {self._context:,}'
            )
        return ids

    def _text(self, message: Mapping[str, str]) -> Any:
        if not isinstance(content := message.get("content"), str):
            raise ModelError(f"a message's content must be a string, not {type(content).__name__}")
        text = self._inert(content)
        # The templates of multimodal models skip, without a word, content that is not in parts.
        multimodal = self._model.config.get_text_config() is not self._model.config
        return [{"type": "text", "text": text}] if multimodal else text

    def _inert(self, text: str) -> str:
        # A space after its first character leaves a marker readable, but no longer a token.
        return self._markers.sub(r"\g<0> ", tokenizable(text))

    def _generate(
        self,
        prompts: list[list[int]],
        max_tokens: int,
        temperature: float,
        top_p: float,
        **hooks: Any,
    ) -> Any:
        width = max(map(len, prompts))
        sampling = {"temperature": temperature, "top_p": top_p, "top_k": 0} if temperature else {}
        output = self._model.generate(
            **padded(prompts, self._pad_id, left=True),
            max_new_tokens=min(max_tokens, self._context - width) if self._context else max_tokens,
            do_sample=bool(temperature),
            pad_token_id=self._pad_id,
            **sampling,
            **hooks,
        )
        return output[:, width:]


def _marker_pattern(tokenizer: Any) -> re.Pattern[str]:
    """Matches the first character of every control token, overlapping ones included."""
    template = str(tokenizer.chat_template)
    added = tokenizer.added_tokens_decoder.values()
    markers = {token.content for token in added if token.special or token.content in template}
    markers.update(marker for marker in _PLAIN_MARKERS if marker in template)
    choices = "|".join(re.escape(marker) for marker in sorted(markers) if len(marker.strip()) > 1)
    return re.compile(f"(?={choices or '(?!)'}).")
