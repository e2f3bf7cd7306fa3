"""Trains the built-in judge and rewriter."""

from safeguard.training.builtin.recipe import train

__all__ = ["train"]
