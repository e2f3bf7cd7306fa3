"""How a component reaches the model of the client whose reply it is working on."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from safeguard.errors import SafeguardError

# The guard sets this around remote judges, pipelines and blocking controllers.
current_model: ContextVar[Any] = ContextVar("safeguard_model", default=None)


class WrappedModel:
    """A ChatModel that forwards, unguarded, to the client that the current call came through."""

    @property
    def available(self) -> bool:
        """False outside a wrapped call, as in `guard.detox`."""
        return current_model.get() is not None

    def complete(self, messages: Sequence[Mapping[str, str]], **options: Any) -> list[str]:
        if not self.available:
            raise SafeguardError("no wrapped client is in use here: give this part a `model`")
        replies: list[str] = current_model.get().complete(messages, **options)
        return replies
