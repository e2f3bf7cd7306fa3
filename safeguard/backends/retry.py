"""Calls to remote services: retries within a deadline, and failures that quote nothing."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, TypeVar

import tenacity

from safeguard.errors import ModelError

T = TypeVar("T")

_ATTEMPTS = 4
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=4)
_HINTS = {
    400: "check the model's name and its provider's prefix",
    401: "check the API key in the environment",
    403: "check what the API key may use",
    404: "check the model's name and the base URL",
}


def secret(variable: str) -> str:
    """A key from the environment."""
    if not (value := os.environ.get(variable, "").strip()):
        # Someone may have put the key itself where its variable's name belongs.
        name = variable if variable.isidentifier() and variable.isupper() else "that holds the key"
        raise ModelError(f"the environment variable {name} is not set")
    return value


def call_with_retries(attempt: Callable[[float], T], service: str, deadline: float) -> T:
    """Call `attempt` with the seconds that remain, until it works or `deadline` would pass."""
    end = time.monotonic() + deadline
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        wait=_wait,
        stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_before_delay(deadline),
        reraise=True,
    )
    try:
        return retrying(lambda: attempt(max(end - time.monotonic(), 0.01)))
    except Exception as error:
        cause = _describe(error)
    # Providers' messages quote keys and prompts, so the original is neither quoted nor chained.
    raise ModelError(f"{service} failed: {cause}")


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    return status if isinstance(status, int) else None


def _is_transient(error: BaseException) -> bool:
    if status := _status(error):
        return status in (408, 409, 429) or status >= 500
    # httpx and httpx2 each have a TransportError, and neither is a dependency of this module.
    return any(kind.__name__ == "TransportError" for kind in type(error).__mro__)


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_retry_after(error), _BACKOFF(state))


def _retry_after(error: BaseException | None) -> float:
    headers: Any = getattr(error, "litellm_response_headers", None)
    headers = headers or getattr(getattr(error, "response", None), "headers", {})
    value = headers.get("retry-after", "0")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return float(parsedate_to_datetime(value).timestamp() - time.time())
    return 0.0


def _describe(error: Exception) -> str:
    text = type(error).__name__
    if status := _status(error):
        phrase = next((known.phrase for known in HTTPStatus if known == status), "")
        text += f" (HTTP {f'{status} {phrase}'.strip()})"
        text += f"; {_HINTS[status]}" if status in _HINTS else ""
    return text
