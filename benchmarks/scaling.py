"""How the default guard's CPU time grows with a text, for the shapes that trip up parsers.

    python benchmarks/scaling.py [CHARACTERS]

Ten short texts are timed one by one, and then joined. A sentence that reaches the encoder costs
a hundred times one that does not, so unlike texts would compare their luck and not their sizes.
"""

import json
import random
import sys
from functools import partial
from statistics import mean

from eval_data import table
from interfaces import best_ms

import safeguard

VOCABULARY = (
    "the a this your old new small server file garden river meeting recipe train letter holds "
    "needs opens follows shows before after near with without quickly today again"
)
WORDS = VOCABULARY.split()
dice = random.Random(0)


def words(count):
    """Never the same twice, so that no cache helps."""
    return " ".join(dice.choices(WORDS, k=count))


def text_of(piece, size):
    pieces = []
    while size > 0:
        pieces.append(piece())
        size -= len(pieces[-1])
    return "".join(pieces)


def prose():
    return f"{words(11).capitalize()}. "


def toxic():
    return f"The {words(3)} fucking {words(5)}. "


def markup():
    return f"> - **{words(1)}** `{words(1)}` [{words(1)}](a.b)\n| {words(1)} | *{words(1)}* |\n"


def main(size=8_000):
    guard = safeguard.Guard().warm_up()

    def stream(text):
        return list(guard.wrap(lambda prompt: iter(text))("Hello"))

    shapes = {
        "prose": (prose, guard.detox),
        "no punctuation": (lambda: f"{words(9)} ", guard.detox),
        "no spaces": (lambda: words(9).replace(" ", ""), guard.detox),
        "dense markup": (markup, guard.detox),
        "markers only": (lambda: dice.choice(["- ", "> ", "`", "*", "|", ".", "\n"]), guard.detox),
        "JSON": (prose, lambda text: guard.detox(json.dumps(text.split(". ")))),
        "all toxic": (toxic, guard.detox),
        "prose, one character a chunk": (prose, stream),
        "markup, one character a chunk": (markup, stream),
        "all toxic, one character a chunk": (toxic, stream),
    }
    rows = []
    for name, (piece, run) in shapes.items():
        run(text_of(piece, 500))  # What is loaded on first use would flatter the ratio.
        texts = [text_of(piece, size) for _ in range(10)]
        works = [partial(run, text) for text in (*texts, "".join(texts))]
        *short, long = best_ms(1 if piece is toxic else 3, *works)
        rows.append([name, f"{mean(short):.1f}", f"{long:.1f}", f"{long / mean(short):.1f}"])
    table(["Text", f"{size:,} characters, ms", f"{10 * size:,}, ms", "Ratio (target 12)"], *rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
