"""Telling the application what was decided: logs, OpenTelemetry and its own hook. Never text.

Nothing is imported for this, and nothing is written, until the application sets it up.
"""

import logging
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from safeguard.types import Action, Report

_stdlib = logging.getLogger("safeguard")
_stdlib.addHandler(logging.NullHandler())


def log(level: int, event: str, **fields: Any) -> None:
    """Log through the application's structlog if it has configured that, else through `logging`."""
    structlog = sys.modules.get("structlog")
    if structlog and structlog.is_configured():
        structlog.get_logger("safeguard").log(level, event, **fields)
    elif _stdlib.isEnabledFor(level) and _listening():
        _to_stdlib().log(level, event, **fields)


def prepare() -> None:
    """Import what logging will need, which an event loop should not wait for later."""
    if _listening():
        _to_stdlib()


def _listening() -> bool:
    return bool(logging.root.handlers) or len(_stdlib.handlers) > 1


@cache
def _to_stdlib() -> Any:
    import structlog

    renderer = structlog.processors.KeyValueRenderer(key_order=["event"])
    return structlog.wrap_logger(_stdlib, [renderer], structlog.stdlib.BoundLogger)


def publish(
    report: Report, model: str, started_ns: int, hook: Callable[[Report], object] | None
) -> None:
    fields = {
        "id": report.id,
        "model": model,
        "action": report.action.value,
        "enforced": report.enforced,
        "attempts": report.attempts,
        "strategies": report.strategies,
        "categories": report.categories,
        "score": round(report.score, 4),
        "edits": len(report.edits),
        "reason": report.reason or "",
        "unchecked": report.unchecked,
        "errors": report.errors,
    }
    if report.errors or report.unchecked:
        level = logging.WARNING
    else:
        level = logging.DEBUG if report.action is Action.PASSED else logging.INFO
    log(level, "safeguard.decision", **fields)
    if "opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules:
        _trace(report, fields, started_ns)
    if hook:
        try:
            hook(report)
        except Exception as error:  # The reply is decided; a listener cannot take it back.
            log(logging.ERROR, "safeguard.hook_failed", error=type(error).__name__)


@cache
def _instruments() -> tuple[Any, Any, Any]:
    from opentelemetry import metrics, trace

    meter = metrics.get_meter("safeguard")
    return (
        trace.get_tracer("safeguard"),
        meter.create_counter("safeguard.decisions", description="Guarded calls, by action"),
        meter.create_histogram("safeguard.duration", "s", "Time in each stage of a guarded call"),
    )


def _trace(report: Report, fields: dict[str, Any], started_ns: int) -> None:
    tracer, decisions, durations = _instruments()
    attributes = {f"safeguard.{key}": value for key, value in fields.items()}
    # Made afterwards, because a stream may end in another task than the one that began it.
    tracer.start_span("safeguard.guard", attributes=attributes, start_time=started_ns).end()
    decisions.add(1, {"action": report.action.value, "enforced": report.enforced})
    for stage, seconds in report.timings.items():
        durations.record(seconds, {"stage": stage})
