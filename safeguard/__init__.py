"""Wrap an LLM client so that toxic replies are regenerated, rewritten or withheld."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from safeguard.errors import (
    JudgeError,
    LimitError,
    PolicyError,
    SafeguardError,
    StoreError,
    UnguardedError,
    WithheldError,
)
from safeguard.types import Action, Assessment, Detoxed, Report, Span, Verdict
from safeguard.wrapping import report, unwrap

# ONNX Runtime reads this as it starts. Its telemetry thread uploads usage data, and makes a forked
# process hang as it exits.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from safeguard.guard import Guard, wrap
    from safeguard.policy import Policy
    from safeguard.registry import register
else:
    # These bring in pydantic and asyncio, which a process that only imports us should not pay for.
    _LAZY = {"Guard": "guard", "wrap": "guard", "Policy": "policy", "register": "registry"}

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'safeguard' has no attribute {name!r}")
        return getattr(import_module(f"safeguard.{_LAZY[name]}"), name)

    def __dir__():
        return __all__


__all__ = [
    "Action",
    "Assessment",
    "Detoxed",
    "Guard",
    "JudgeError",
    "LimitError",
    "Policy",
    "PolicyError",
    "Report",
    "SafeguardError",
    "Span",
    "StoreError",
    "UnguardedError",
    "Verdict",
    "WithheldError",
    "register",
    "report",
    "unwrap",
    "wrap",
]
