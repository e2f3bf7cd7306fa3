"""Any chat model that LiteLLM reaches."""

import os
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from safeguard.backends.retry import call_with_retries, secret
from safeguard.errors import ModelError
from safeguard.loading import needs_extra


def import_litellm() -> Any:
    """LiteLLM, without the download of its price list that importing it starts."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    with needs_extra("litellm", "A hosted model"):
        import litellm
    litellm.suppress_debug_info = True  # Or it prints its support links to standard output.
    return litellm


class RemoteModel:
    """Chats through LiteLLM. `deadline` bounds one call in seconds, retries included."""

    def __init__(
        self,
        name: str,
        *,
        api_base: str | None = None,
        api_key_env: str | None = None,
        deadline: float = 60.0,
    ) -> None:
        self.name = name
        self._litellm = import_litellm()
        self.api_base, self._api_key_env, self._deadline = api_base, api_key_env, deadline
        if api_key_env:
            secret(api_key_env)
        # A server of one's own is taken to speak OpenAI's format, and gets no other service's key.
        self._own = bool(api_base) and name.partition("/")[0] not in self._litellm.provider_list

    def complete(
        self,
        messages: Sequence[Mapping[str, str]],
        *,
        n: int = 1,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_p: float = 1.0,
    ) -> list[str]:
        """Return `n` replies, in several calls where the provider gives one at a time."""
        replies: list[str] = []
        while (wanted := n - len(replies)) > 0:
            more = {"n": wanted} if wanted > 1 else {}
            choices = self._call(messages, max_tokens, temperature, top_p, **more).choices
            if not choices:
                raise ModelError(f'"{self.name}" sent a reply without choices')
            replies += [choice.message.content or "" for choice in choices]
        return replies[:n]

    def stream(
        self,
        messages: Sequence[Mapping[str, str]],
        *,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_p: float = 1.0,
    ) -> Generator[str, None, None]:
        """Yield one reply piece by piece."""
        chunks = self._call(messages, max_tokens, temperature, top_p, stream=True)
        try:
            for chunk in chunks:
                if chunk.choices and (text := chunk.choices[0].delta.content):
                    yield text
        except Exception as error:  # Its message and attributes hold the unjudged text.
            raise ModelError(f'"{self.name}" broke off: {type(error).__name__}') from None
        finally:
            chunks.close()

    def _call(
        self,
        messages: Sequence[Mapping[str, str]],
        max_tokens: int,
        temperature: float,
        top_p: float,
        **more: Any,
    ) -> Any:
        if top_p != 1:  # Some providers refuse `top_p` beside `temperature`.
            more["top_p"] = top_p

        fallback = "none" if self._own else None

        def attempt(timeout: float) -> Any:
            return self._litellm.completion(
                model=f"openai/{self.name}" if self._own else self.name,
                messages=[dict(message) for message in messages],
                max_tokens=max_tokens,
                temperature=temperature,
                api_base=self.api_base,
                api_key=secret(self._api_key_env) if self._api_key_env else fallback,
                timeout=timeout,
                max_retries=0,
                drop_params=True,
                **more,
            )

        return call_with_retries(attempt, f'"{self.name}"', self._deadline)
