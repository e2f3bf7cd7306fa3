"""The error that the backends raise."""

from safeguard.errors import SafeguardError


class ModelError(SafeguardError):
    """A model cannot be loaded or reached, or refuses its input."""
