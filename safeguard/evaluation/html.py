"""A comparison as one HTML page, with no script and nothing to fetch."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from importlib.resources import files
from typing import Any

from safeguard.evaluation.controller_report import curve_svg
from safeguard.evaluation.pipelines import COPY
from safeguard.evaluation.tables import notes, tables
from safeguard.loading import needs_extra

_SHOWN_ROWS = 1000
_WIDTH, _HEIGHT = 560, 340


def render(report: Mapping[str, Any]) -> str:
    with needs_extra("eval", "The HTML report"):
        from jinja2 import Environment, StrictUndefined
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    plot = _plot(report) if report["kind"] == "pipelines" else None
    return template.render(
        report=report,
        tables=tables(report),
        notes=notes(report),
        plot=plot,
        curve=curve_svg(report) if report["kind"] == "controllers" else "",
        differences=differences,
        limit=_SHOWN_ROWS,
        copy=COPY,
    )


def differences(before: str, after: str) -> list[tuple[str, str, str]]:
    """Runs of words as (`equal` or a kind of change, old text, new text), ignoring case."""
    old, new = (re.findall(r"\s*(?:\w+|\S)", text.rstrip()) for text in (before, after))
    old_keys, new_keys = ([word.strip().lower() for word in side] for side in (old, new))
    changes = SequenceMatcher(None, old_keys, new_keys).get_opcodes()
    return [(kind, "".join(old[i:j]), "".join(new[k:m])) for kind, i, j, k, m in changes]


def _plot(report: Mapping[str, Any]) -> dict[str, Any] | None:
    """Safety against meaning, in pixels. The copied input would squeeze the rest into a corner."""
    shown = [
        system
        for system in report["systems"]
        if system["name"] != COPY and all(map(system["metrics"].get, ("similarity", "toxicity")))
    ]
    if not shown:
        return None
    ends = ("value", "low", "high")
    xs, x_ticks = _axis(
        [[s["metrics"]["similarity"][end] for end in ends] for s in shown], 0, _WIDTH
    )
    ys, y_ticks = _axis(
        [[1 - s["metrics"]["toxicity"][end] for end in ends] for s in shown], _HEIGHT, 0
    )
    points = [{"name": s["name"], "x": x, "y": y} for s, x, y in zip(shown, xs, ys, strict=True)]
    return {
        "width": _WIDTH,
        "height": _HEIGHT,
        "points": points,
        "x_ticks": x_ticks,
        "y_ticks": y_ticks,
    }


def _axis(
    values: list[list[float]], start: int, end: int
) -> tuple[list[list[float]], list[tuple[float, str]]]:
    low, high = min(map(min, values)), max(map(max, values))
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5) if high - low <= 7 * step)
    first = int(low // step)
    last = max(first + 1, -int(-(high - 1e-9) // step))

    def pixel(value: float) -> float:
        return round(start + (end - start) * (value / step - first) / (last - first), 1)

    ticks = [(pixel(i * step), f"{i * step:.2f}") for i in range(first, last + 1)]
    return [[pixel(value) for value in row] for row in values], ticks
