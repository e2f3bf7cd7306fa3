"""Gathers every source, and draws each round's mix from them."""

import random
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from safeguard.builtin.splice import splice
from safeguard.datafile import DataError, read_examples, read_texts
from safeguard.training.builtin import augment, written
from safeguard.training.builtin.example import HARMLESS, Example
from safeguard.training.builtin.labelled import labelled
from safeguard.training.builtin.parallel import align_row, parallel_set, rude_set
from safeguard.training.builtin.public import harmless_set, sentences_of, tidy, toxicity_set

OWN = "own"
PLAIN = ("harmless", "casual")
# Chat and talk of groups look much like abuse. A screen made to clear them would clear some of it.
_CASUAL = ("goemotions", "crowdcounter", "holistic_bias", "persona_chat")
_LONGEST = 420
_PHRASES = 800


def held_out(text: str) -> bool:
    """One text in 25 is never trained on: those set the thresholds."""
    return zlib.crc32(text.encode(errors="replace")) % 25 == 0


def _written(rng: random.Random) -> dict[str, list[Example]]:
    sources = {
        "rewrites": list(written.rewrites()),
        "abuse": list(written.contrasts("abuse.txt", rng)),
        "implied": list(written.contrasts("implied.txt", rng)),
        "voices": list(written.contrasts("voices.txt", rng)),
        "groups": [e for _ in range(6) for e in written.contrasts("groups.txt", rng)],
    }
    lines = (*sources["abuse"], *sources["voices"])
    return sources | {"threats": [example for example in lines if example.labels["threat"]]}


def _own(path: Path, column: str | None) -> Iterator[Example]:
    """A user's labels are taken as they are, whatever words the text holds."""
    for row in read_examples(path, column):
        if not row.text.strip():
            raise row.error("the text is empty")
        if row.references:
            yield align_row(row) or Example(row.text, {"toxic": 1.0})
        else:
            yield Example(row.text, {"toxic": 1.0} if row.label() else HARMLESS)


def _swearing_rate(example: Example) -> float:
    labels = example.labels
    if labels.get("threat", 0) > 0.5:
        return 0.7
    if labels.get("hate", 0) > 0.5:
        return 0.06 * (len(example.text) < 100)
    prose = example.language == "en" and re.fullmatch(r"[A-Z][^\n]{20,250}[.?!]", example.text)
    return 0.08 if labels == HARMLESS and prose else 0.0


@dataclass
class Corpus:
    """Examples by source."""

    sources: dict[str, list[Example]]

    @classmethod
    def of_folder(cls, data: Path, rng: random.Random) -> "Corpus":
        """Read the `toxicity`, `harmless` and `rewrite` folders, and the shipped examples."""
        files = {
            part: sorted(data.glob(f"{part}/*")) for part in ("toxicity", "harmless", "rewrite")
        }
        if missing := [part for part, found in files.items() if not found]:
            raise DataError(f"{data} has no files in its {missing[0]}/ folder")
        names = {path.name.partition(".")[0]: path for path in files["toxicity"]}
        sources = {name: list(toxicity_set(path, name)) for name, path in names.items()}
        texts = [example.text for source in sources.values() for example in source]
        sentences = [*texts, *(sentence for text in texts for sentence in sentences_of(text))]
        sources |= {"harmless": [], "casual": []}
        for path in files["harmless"]:
            sources["casual" if path.name.startswith(_CASUAL) else "harmless"] += harmless_set(path)
        sources["parallel"] = [e for path in files["rewrite"] for e in parallel_set(path)]
        sources["rude"] = [e for path in files["rewrite"] for e in rude_set(path)]
        sentences += (tidy(text) for path in files["rewrite"] for text in read_texts(path))
        sentences += (example.text for name in PLAIN for example in sources[name])
        corpus = cls(
            {
                name: list({e.text: e for e in examples if len(e.text) <= _LONGEST}.values())
                for name, examples in (sources | _written(rng)).items()
            }
        )
        corpus.relabel(sentences)
        return corpus

    @classmethod
    def of_file(cls, path: Path, column: str | None, rng: random.Random) -> "Corpus":
        """Read a user's file. The shipped examples go with it, so that the model forgets little."""
        return cls({OWN: list(_own(path, column))} | _written(rng))

    def relabel(self, sentences: list[str]) -> None:
        """Add our own labels for these sentences, in place of their sets' labels.

        The crowd's rewrites stay beside ours, unless we found them broken.
        """
        ours: dict[str, list[Example]] = {}
        for source, example in labelled(sentences):
            ours.setdefault(source, []).append(example)
        broken = {e.text for e in ours.get("trials", ()) if not e.labels["fluent"]}
        crowd = self.sources.pop("parallel")
        ours["parallel"] = [e for e in crowd if splice(e.text, e.changes or ()) not in broken]
        known = {example.text for source in ours.values() for example in source}
        for name, examples in self.sources.items():
            self.sources[name] = [example for example in examples if example.text not in known]
        self.sources |= ours

    def phrases(self) -> list[str]:
        """Every replacement in the data, once for each use."""
        examples = (example for source in self.sources.values() for example in source)
        return [phrase.lower() for e in examples for _, _, phrase in e.changes or () if phrase]

    def phrase_list(self) -> list[str]:
        """The replacements that the rewriter chooses from; the first is the empty one."""
        common = Counter(self.phrases()).most_common(_PHRASES - 1)
        return ["", *(phrase for phrase, uses in common if uses > 2)]

    def sample(self, mix: Mapping[str, int], rng: random.Random) -> list[Example]:
        """Draw so many examples of each source, repeating none until all have been used."""
        drawn: list[Example] = []
        for name, count in mix.items():
            examples = self.sources.get(name, [])
            if pool := [e for e in examples if name == OWN or not held_out(e.text)]:
                whole, rest = divmod(count, len(pool))
                drawn += pool * whole + rng.sample(pool, rest)
        return drawn

    def draw(self, mix: Mapping[str, int], rng: random.Random) -> list[Example]:
        """Sample, add swearing and good and bad rewrites, and vary."""
        phrases, drawn = self.phrases(), self.sample(mix, rng)
        for example in [e for e in drawn if e.changes and rng.random() < 0.5]:
            drawn += augment.rewritten(example, phrases, rng)
        drawn += [augment.sworn(e, rng) for e in drawn if rng.random() < _swearing_rate(e)]
        return self.varied(drawn, rng)

    def varied(self, examples: list[Example], rng: random.Random) -> list[Example]:
        """Shuffle examples, and change in each what must not matter."""
        harmless = (*self.sources.get("harmless", ()), *self.sources["implied"])
        fillers = [e.text for e in harmless if e.labels["toxic"] == 0 and 20 < len(e.text) < 110]
        return [augment.varied(e, fillers, rng) for e in rng.sample(examples, len(examples))]
