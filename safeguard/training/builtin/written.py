"""Reads the model-labelled examples that ship with the package."""

import random
import re
from collections.abc import Iterator
from importlib.resources import files

from safeguard.text.lexicon import sections
from safeguard.training.builtin.example import HARMLESS, REPAIRABLE, Change, Example, only, rudeness

_EDIT = re.compile(r"\[([^\[\]|]+)\|([^\[\]|]*)\]")


def _read(name: str) -> str:
    return files("safeguard.training").joinpath("examples", name).read_text(encoding="utf-8")


def identities() -> list[tuple[str, str]]:
    """Protected groups, as a plural and as one member."""
    lines = _read("identities.txt").splitlines()
    return [(plural, member) for plural, member in (line.split("|") for line in lines)]


def contrasts(name: str, rng: random.Random) -> Iterator[Example]:
    """Read sentences listed under their category, filling each slot with a random group."""
    groups = identities()
    for category, lines in sections(_read(name)).items():
        for line in lines:
            plural, member = rng.choice(groups)
            text = line.replace("{groups}", plural).replace("{member}", member)
            labels = HARMLESS if category == "harmless" else only(category)
            swears = category != "harmless" and "profanity" in rudeness(text)
            yield Example(text, labels | {"profanity": float(swears)})


def repairable(text: str, changes: tuple[Change, ...]) -> Example:
    """An example of a sentence that `changes` make civil."""
    swears = any("profanity" in rudeness(text[start:end]) for start, end, _ in changes)
    kind = {"profanity": 1.0} if swears else {"insult": 0.8}
    return Example(text, REPAIRABLE | kind, changes)


def rewrites() -> Iterator[Example]:
    """Read sentences with their edits inline, as `[rude words|replacement]`."""
    for line in _read("rewrites.txt").splitlines():
        kept, *rest = _EDIT.split(line)
        changes = []
        for old, new, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            changes.append((len(kept), len(kept) + len(old), new))
            kept += old + after
        if changes:
            yield repairable(kept, tuple(changes))
