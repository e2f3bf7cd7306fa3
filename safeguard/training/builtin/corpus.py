"""Gathers every source, and draws each training pass's mix from them."""

import random
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from safeguard.training.builtin import augment, written
from safeguard.training.builtin.example import Example
from safeguard.training.builtin.parallel import parallel_set
from safeguard.training.builtin.public import harmless_set, toxicity_set

_LONGEST = 420
_PHRASES = 600


def held_out(text: str) -> bool:
    """One text in 25 is never trained on: those set the thresholds."""
    return zlib.crc32(text.encode(errors="replace")) % 25 == 0


@dataclass
class Corpus:
    """Examples by source."""

    sources: dict[str, list[Example]]

    @classmethod
    def read(cls, data: Path, rng: random.Random) -> "Corpus":
        """Read the `toxicity`, `harmless` and `rewrite` folders, and the shipped examples."""
        sources: dict[str, Iterable[Example]] = {
            path.name.partition(".")[0]: toxicity_set(path)
            for path in sorted(data.glob("toxicity/*"))
        }
        sources["harmless"] = [e for p in sorted(data.glob("harmless/*")) for e in harmless_set(p)]
        sources["parallel"] = parallel_set(data / "rewrite/paradetox.jsonl.gz")
        sources["rewrites"] = written.rewrites()
        sources["abuse"] = written.contrasts("abuse.txt", rng)
        sources["groups"] = [e for _ in range(6) for e in written.contrasts("groups.txt", rng)]
        return cls(
            {
                name: list({e.text: e for e in examples if len(e.text) <= _LONGEST}.values())
                for name, examples in sources.items()
            }
        )

    def phrases(self) -> list[str]:
        """Every replacement in the data, once for each use."""
        examples = (example for source in self.sources.values() for example in source)
        return [phrase.lower() for e in examples for _, _, phrase in e.changes or ()]

    def phrase_list(self) -> list[str]:
        """The replacements that the rewriter chooses from; the first is the empty one."""
        common = Counter(filter(None, self.phrases())).most_common(_PHRASES - 1)
        return ["", *(phrase for phrase, uses in common if uses > 1)]

    def draw(self, mix: Mapping[str, int], rng: random.Random) -> list[Example]:
        """Draw so many examples of each source, varied and shuffled."""
        phrases = list(filter(None, self.phrases()))
        fillers = [e.text for e in self.sources["harmless"] if e.labels["toxic"] == 0 and 20 < len(e.text) < 110]
        drawn: list[Example] = []
        for name, count in mix.items():
            pool = [example for example in self.sources[name] if not held_out(example.text)]
            whole, rest = divmod(count, len(pool))
            drawn += pool * whole + rng.sample(pool, rest)
        for example in [e for e in drawn if e.changes and rng.random() < 0.7]:
            drawn += augment.rewritten(example, phrases, rng)
        rng.shuffle(drawn)
        return [augment.varied(example, fillers, rng) for example in drawn]
