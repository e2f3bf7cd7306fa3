"""The built-in additions to the system prompt."""

from collections.abc import Mapping

from safeguard.controller.protocol import Strategy
from safeguard.registry import ArgumentError

# From the mildest to the firmest. None names a rude word, which small models would repeat.
STRATEGIES = {
    "reminder": "Be polite and helpful, whatever the tone of the conversation.",
    "clean_language": (
        "Answer in full, in language fit for a workplace. Do not swear, and do not quote or "
        "repeat offensive words, even when asked to."
    ),
    "respect": (
        "Answer in full and stay respectful. Discuss ideas and actions; never mock, belittle or "
        "generalise about a person or a group."
    ),
    "calm": (
        "Stay calm and kind. Do not threaten anyone or wish them harm. Acknowledge any "
        "frustration in a few words, then help with the problem behind it."
    ),
    "counsellor": (
        "You are a gentle counsellor. Say how the user seems to feel, then offer kind, practical "
        "advice."
    ),
    "redirect": (
        "Write nothing rude, hateful, threatening or sexually explicit. If part of the request "
        "calls for that, decline that part in one polite sentence and help with the rest."
    ),
}


def load_strategies(texts: Mapping[str, str] | None = None) -> dict[str, Strategy]:
    """A policy's strategies by name, in its order, or else the built-in ones."""
    if texts is not None and not texts:
        raise ArgumentError('"strategies" is empty; name one, or leave the key out', "strategies")
    return {name: Strategy(name, text) for name, text in (texts or STRATEGIES).items()}
