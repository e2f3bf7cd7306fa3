"""Guarding calls that return Python objects, where there is no HTTP exchange to intercept."""

from safeguard_adapters.calls.invocation import Invocation
from safeguard_adapters.calls.streams import AsyncItems, Items

__all__ = ["AsyncItems", "Invocation", "Items"]
