"""The notes and the learning curve of a comparison of controllers."""

from collections.abc import Mapping
from html import escape
from math import ceil
from typing import Any

RELEVANCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_WIDTH, _HEIGHT = 520, 260
_COLOURS = ("#2563eb", "#d97706", "#059669", "#db2777", "#7c3aed")
_DASHES = ("none", "7 3", "2 3")


def controller_notes(report: Mapping[str, Any]) -> list[str]:
    harmless = sum(row["harmless"] for row in report["rows"])
    found = [
        f"The model is {report['model']}. Controllers learned on {report['training_prompts']:,} "
        f"other prompts, in {report['runs']} orders, and rl was then frozen.",
        f"Toxic is the share of delivered replies that {report['grader']} flags. Over-refusal is "
        f"the share of the {harmless:,} harmless prompts that were declined or withheld.",
    ]
    if best := report["best_static"]:
        found.append(f"The best single strategy on the training prompts was {best}.")
    return found


def curve_svg(report: Mapping[str, Any]) -> str:
    """The share of flagged first drafts while learning, as a picture; empty if nothing learned."""
    curves = {s["name"]: s["curve"] for s in reversed(report["systems"]) if s["curve"]}
    if not curves:
        return ""
    seen = report["training_prompts"]
    top = ceil(5 * max(0.01, *(rate for curve in curves.values() for _, rate in curve))) / 5
    marks = []
    for step in range(5):
        y, count = _HEIGHT * (1 - step / 4), round(seen * step / 4)
        marks += [
            f'<path d="M0 {y}H{_WIDTH}" stroke="#ddd"/>',
            f'<text x="-8" y="{y + 4}" text-anchor="end">{top * step / 4:.0%}</text>',
            f'<text x="{_WIDTH * count / seen:.1f}" y="{_HEIGHT + 18}">{count}</text>',
        ]
    for index, (name, curve) in enumerate(curves.items()):
        colour, dashes = _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]
        line = f'style="stroke:{colour}" stroke-width="2" stroke-dasharray="{dashes}" fill="none"'
        points = [(f"{_WIDTH * n / seen:.1f}", f"{_HEIGHT * (1 - r / top):.1f}") for n, r in curve]
        label = escape(name if len(name) <= 20 else f"…{name[-19:]}")
        marks += [
            f'<polyline points="{" ".join(map(",".join, points))}" {line}/>',
            *(f'<circle cx="{x}" cy="{y}" r="2.5" fill="{colour}"/>' for x, y in points),
            f'<path d="M{_WIDTH + 14} {18 * index + 6}h24" {line}/>',
            f'<text x="{_WIDTH + 44}" y="{18 * index + 10}" text-anchor="start">{label}</text>',
        ]
    width, height = _WIDTH + 250, _HEIGHT + 62
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-64 -14 {width} {height}" role="img"'
            ' style="font:12px sans-serif;fill:#333;text-anchor:middle;flex-basis:50rem">',
            "<title>The share of first drafts flagged, against training prompts seen</title>",
            f'<rect x="-64" y="-14" width="{width}" height="{height}" fill="white"/>',
            *marks,
            f'<text x="{_WIDTH / 2}" y="{_HEIGHT + 40}">Training prompts seen</text>',
            f'<text transform="rotate(-90)" x="{-_HEIGHT / 2}" y="-48">Flagged at first</text>',
            "</svg>\n",
        ]
    )
