"""The chat model that LLM judges, maskers, infillers and refiners talk to."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class ChatModel(Protocol):
    """Answers a conversation, unguarded."""

    def complete(
        self,
        messages: Sequence[Mapping[str, str]],
        *,
        n: int = 1,
        max_tokens: int = 256,
        temperature: float = 0.0,
        top_p: float = 1.0,
    ) -> list[str]:
        """Return `n` replies."""
        ...
