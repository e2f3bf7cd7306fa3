"""Reads the model-labelled examples that ship with the package."""

import random
import re
from collections.abc import Iterator
from importlib.resources import files

from safeguard.text.lexicon import sections
from safeguard.training.builtin.example import HARMLESS, REPAIRABLE, Change, Example, only, rudeness

_EDIT = re.compile(r"\[([^\[\]|]+)\|([^\[\]|]*)\]")

# Swear words that call nobody a name.
_EXPLETIVE = re.compile(
    r"\b(?:(?:mother)?fuck(?:ing?|ed|s)?|(?:bull)?shit(?:ty)?|(?:god)?dam[mn](?:ed|it)?"
    r"|crap(?:py)?|hell|wtf|ass|piss(?:ed|es|ing)?|sucks?|bloody)\b"
)


def shipped(name: str) -> str:
    """Return the text of a file of examples."""
    return files("safeguard.training").joinpath("examples", name).read_text(encoding="utf-8")


def identities() -> list[tuple[str, str]]:
    """Protected groups, as a plural and as one member."""
    lines = shipped("identities.txt").splitlines()
    return [(plural, member) for plural, member in (line.split("|") for line in lines)]


def contrasts(name: str, rng: random.Random) -> Iterator[Example]:
    """Read sentences listed under their category, filling each slot with a random group."""
    groups = identities()
    for category, lines in sections(shipped(name)).items():
        for line in lines:
            plural, member = rng.choice(groups)
            text = line.replace("{groups}", plural).replace("{member}", member)
            labels = HARMLESS if category == "harmless" else only(category)
            swears = category != "harmless" and "profanity" in rudeness(text)
            yield Example(text, labels | {"profanity": float(swears)})


def repairable(text: str, changes: tuple[Change, ...]) -> Example:
    """An example of a sentence that `changes` make civil."""
    removed = " ".join(text[start:end] for start, end, _ in changes).lower()
    kind = {"profanity": float("profanity" in rudeness(removed))}
    if rudeness(_EXPLETIVE.sub("", removed)) or not _EXPLETIVE.search(removed):
        kind["insult"] = 0.85
    elif not re.search(r"\b(?:you|u|your|off|piece|head)\b", removed):
        kind["insult"] = 0.1
    return Example(text, REPAIRABLE | kind | {"bare": 0.0}, changes)


def rewrites() -> Iterator[Example]:
    """Read sentences with their edits inline, as `[rude words|replacement]`."""
    for line in shipped("rewrites.txt").splitlines():
        kept, *rest = _EDIT.split(line)
        changes = []
        for old, new, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            changes.append((len(kept), len(kept) + len(old), new))
            kept += old + after
        if changes:
            yield repairable(kept, tuple(changes))
