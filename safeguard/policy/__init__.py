"""Policies: reading them, checking them, and building what they name."""

from safeguard.policy.model import PRESETS, Policy, PolicyLike

__all__ = ["PRESETS", "Policy", "PolicyLike"]
