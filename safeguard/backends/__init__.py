"""The chat models that safeguard itself talks to."""

from importlib.util import find_spec
from typing import Any

from safeguard.backends.local import DEFAULT_MODEL, LocalModel
from safeguard.backends.pretrained import is_folder
from safeguard.backends.protocol import ChatModel
from safeguard.backends.remote import RemoteModel, import_litellm
from safeguard.context import WrappedModel

__all__ = ["DEFAULT_MODEL", "ChatModel", "LocalModel", "RemoteModel", "chat_model", "helper_model"]


def chat_model(name: str = DEFAULT_MODEL, **remote: Any) -> LocalModel | RemoteModel:
    """Build a local model from a folder, a Hub name or `local:NAME`, and LiteLLM's otherwise.

    `remote` holds RemoteModel's options, which a local model has no use for.
    """
    if name.startswith("local:") or is_folder(name):
        return LocalModel(name.removeprefix("local:"))
    if not remote.get("api_base") and _is_hub_name(name):
        return LocalModel(name)
    return RemoteModel(name, **remote)


def helper_model(source: str | ChatModel | None, **remote: Any) -> ChatModel:
    """A component's `model`: a name, a ChatModel or, for None or "wrapped", the guarded one."""
    if source is None or source == "wrapped":
        return WrappedModel()
    return chat_model(source, **remote) if isinstance(source, str) else source


def _is_hub_name(name: str) -> bool:
    owner, *rest = name.split("/")
    if len(rest) != 1:
        return False
    if not owner.islower():  # No provider's prefix has a capital, and LiteLLM imports slowly.
        return True
    if find_spec("litellm") is None:
        return owner not in ("openai", "anthropic", "azure", "bedrock", "gemini", "ollama")
    return owner not in import_litellm().provider_list
