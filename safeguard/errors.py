"""The errors that safeguard raises."""

import traceback
from pathlib import Path

from safeguard.types import Report


class SafeguardError(Exception):
    """Base of every error that safeguard raises."""


class PolicyError(SafeguardError):
    """A policy cannot be read, or names something that cannot be built."""


class DataError(SafeguardError):
    """A data file cannot be read. The message names the file and the line."""


class ModelError(SafeguardError):
    """A model cannot be loaded or reached, or refuses its input."""


class MissingExtraError(SafeguardError, ImportError):
    """A feature needs packages that are not installed."""


class LimitError(SafeguardError):
    """An input, or the queue of waiting work, is past a limit of the policy."""


class JudgeError(SafeguardError):
    """A judge raised, missed its deadline or gave an impossible answer."""


class UnguardedError(SafeguardError):
    """A client or a route cannot be guarded, or an object did not come through a guard."""


class WithheldError(SafeguardError):
    """A reply was withheld, and a fixed message could not stand in for it."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class StoreError(SafeguardError):
    """A controller's stored state is damaged, or from another version."""


def describe(error: BaseException) -> str:
    """Name an error for a report. Others' messages may quote the text or a key, so are left out."""
    if isinstance(error, SafeguardError):
        return str(error)
    frames = list(traceback.walk_tb(error.__traceback__))[-1:]
    place = "".join(f" at {Path(frame.f_code.co_filename).name}:{line}" for frame, line in frames)
    return f"{type(error).__name__}{place}"
