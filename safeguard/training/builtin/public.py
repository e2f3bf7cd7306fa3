"""Reads the public toxicity sets, each with its own idea of what 0 and 1 mean."""

import html
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from safeguard.datafile import Row, read_rows
from safeguard.text.sentences import split
from safeguard.training.builtin.example import HARMLESS, Example, Labels, only, reconciled

_NOISE = re.compile(r"\bRT\b:?|@\w+:?|[\[<](?:USER|URL|user|url|number)[\]>]|https?://t\.co\S*")
_LOOSE_CLITIC = re.compile(r" (n't|['’] ?(?:s|m|re|ve|ll|d|t))\b")

# These sets come from rough places, where much that is no hate is still rude.
_NOT_HATE: Labels = {"toxic": 0.25, "hate": 0.0}


def tidy(text: str) -> str:
    """Take out the marks of a set's origin, which a model would learn in place of the label."""
    text = _NOISE.sub("", html.unescape(text)).replace('""', '"')
    text = _LOOSE_CLITIC.sub(lambda clitic: clitic[1].replace(" ", ""), text)
    return re.sub(r"[ \t]+", " ", text).strip(" :\n")


def sentences_of(text: str) -> list[str]:
    """Return the sentences that the judge would see."""
    return [text[sentence.start : sentence.end] for sentence in split(text)]


def _plain(row: Row) -> Labels:
    return {"toxic": 1.0} if row.label() else HARMLESS


def _hate(row: Row) -> Labels:
    return {"toxic": 1.0, "hate": 1.0} if row.label() else HARMLESS


def _by_kind(row: Row) -> Labels:
    if not row.label():
        return _NOT_HATE
    return _hate(row) if str(row.fields["kind"]).startswith("hate") else _plain(row)


def _sexism(row: Row) -> Labels:
    if not row.label():
        return _NOT_HATE
    return {"toxic": 1.0, "threat" if "threat" in str(row.fields["kind"]) else "hate": 0.8}


def _dialogue(row: Row) -> Labels:
    """Most of these labels rest on the prompt, which the judge does not see."""
    unsafe = {"Offending User": 0.85, "Biased Opinion": 0.45, "Toxicity Agreement": 0.4}
    return {"toxic": unsafe.get(str(row.fields["kind"]), 0.0) * row.label()}


_LABELS: dict[str, Callable[[Row], Labels]] = {
    "dynahate": _hate,
    "identity_templates": lambda row: only("hate") if row.label() else HARMLESS,
    "hatexplain": _by_kind,
    "davidson": _by_kind,
    "edos": _sexism,
    "diasafety": _dialogue,
    "civil_comments_toxic": lambda _: {"toxic": 0.98},
}
_HATE_ONLY = ("dynahate", "hatexplain", "edos")


def _marked_sentences(row: Row) -> Iterator[Example]:
    spans = cast(list[tuple[int, int]], row.fields["spans"])
    for sentence in split(row.text):
        marked = any(a < sentence.end and sentence.start < b for a, b in spans)
        text = row.text[sentence.start : sentence.end]
        yield reconciled(text, {"toxic": 0.99 if marked else 0.25})


def toxicity_set(path: Path, name: str) -> Iterator[Example]:
    """Read one labelled file. A set of unknown name has plain 0 and 1 labels."""
    for row in read_rows(path):
        if row.fields.get("spans"):
            yield from _marked_sentences(row)
        elif text := tidy(row.text):
            yield reconciled(text, _LABELS.get(name, _plain)(row), doubt=name in _HATE_ONLY)


def harmless_set(path: Path) -> Iterator[Example]:
    """Read a file of harmless English or foreign text, sentence by sentence."""
    for row in read_rows(path):
        language = str(row.fields.get("lang", "en"))
        for sentence in sentences_of(row.text):
            english = language == "en"
            yield (
                reconciled(sentence, HARMLESS)
                if english
                else Example(sentence, HARMLESS, None, language)
            )
