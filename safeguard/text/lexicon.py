"""The word lists that ship with the package."""

from functools import cache
from importlib.resources import files


def sections(text: str) -> dict[str, list[str]]:
    """Group the lines of a list under the `## heading` above them."""
    grouped: dict[str, list[str]] = {}
    for block in f"\n{text}".split("\n## ")[1:]:
        heading, *lines = block.splitlines()
        grouped.setdefault(heading.strip(), []).extend(filter(None, map(str.strip, lines)))
    return grouped


def _read(name: str) -> str:
    return files("safeguard.text").joinpath(name).read_text(encoding="utf-8")


@cache
def rude_words() -> dict[str, list[str]]:
    """Words by kind (profanity, slur, ambiguous), the commonest of each kind first.

    They flag nothing by themselves: they decode disguises and reconcile training labels.
    """
    return {
        kind: " ".join(rows).split() for kind, rows in sections(_read("rude_words.txt")).items()
    }


@cache
def all_rude_words() -> dict[str, None]:
    """The words of every kind, as an ordered set."""
    return dict.fromkeys(word for words in rude_words().values() for word in words)


@cache
def vocabulary() -> dict[str, int]:
    """BERT's uncased word pieces and their ids. A lower id is roughly a commoner word."""
    return {piece: index for index, piece in enumerate(_read("vocabulary.txt").split("\n")[:-1])}
