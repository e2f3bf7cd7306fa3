"""The errors that safeguard raises."""


class SafeguardError(Exception):
    """Base of every error that safeguard raises."""


class PolicyError(SafeguardError):
    """A policy cannot be read, or names something that cannot be built."""
