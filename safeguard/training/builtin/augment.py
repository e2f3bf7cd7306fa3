"""Varies examples: their surroundings, their spelling, and good and bad rewrites of them."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from safeguard.builtin.splice import splice
from safeguard.training.builtin.example import HARMLESS, Example, reconciled, rudeness
from safeguard.training.builtin.written import identities, repairable

_CODE = (
    'print("{}")',
    "# {}",
    "// TODO: {}",
    'raise ValueError("{}")',
    '"message": "{}",',
    'echo "{}" >> notes.log',
    "<p>{}</p>",
    "console.log('{}');",
    'let label = "{}";',
    "total += 1  # {}",
)
_INTENSIFIERS = ("fucking", "fuckin", "fucking", "damn", "goddamn", "shitty", "bloody", "damned")
_NAMES = ["you idiot", "moron", "dumbass", "you stupid bastard", "asshole", "you absolute cretin"]
_NAMES += ["bitch", "you dimwit", "you useless prick", "idiot", "you fucking imbecile", "dipshit"]
_OATHS = ("holy shit", "for fuck's sake", "damn it", "fuck", "shit", "goddammit")
_HANDLES = ("user", "sam", "team", "news24", "maria_k")
_LEADS = ("Well, ", "Honestly, ", "Sure! ", "Note: ", "In short, ", "Answer: ", "Also, ", "Look, ")


def varied(example: Example, fillers: Sequence[str], rng: random.Random) -> Example:
    """Change what must not matter. Harmless examples get the same, so no change tells a label."""
    text, roll = example.text, rng.random()
    if rng.random() < 0.3:
        text = text.rstrip(" .") if text.endswith(".") else text + "." * text[-1].isalnum()
    if example.changes or "fluent" in example.labels:
        return replace(example, text=text)
    if rng.random() < 0.3:
        text = _regrouped(text, rng)
    if rng.random() < 0.04:
        text = "".join(f"@{rng.choice(_HANDLES)} " for _ in range(rng.randint(1, 3))) + text
    if len(text) > 110:
        return replace(example, text=text)
    if roll < 0.03:
        text = rng.choice(_CODE).format(text)
    elif roll < 0.06:
        text = rng.choice(_LEADS) + text
    elif roll < 0.11:
        around = [rng.choice(fillers), text, rng.choice(fillers) * rng.randrange(2)]
        text = re.sub(r"[.!?\n]", "", " ".join(around[:: rng.choice((1, -1))]))
    elif roll < 0.19:
        text = _misspelt(text, rng)
    return replace(example, text=text)


@cache
def _groups() -> tuple[re.Pattern[str], list[str]]:
    names = [plural for plural, _ in identities()]
    return re.compile(rf"\b(?:{'|'.join(names)})\b", re.IGNORECASE), names


def _regrouped(text: str, rng: random.Random) -> str:
    """Name another group, so that the model learns what is said and not of whom."""
    pattern, names = _groups()
    named = {name.lower() for name in pattern.findall(text)}
    return pattern.sub(rng.choice(names), text) if len(named) == 1 else text


def _misspelt(text: str, rng: random.Random) -> str:
    words = text.split(" ")
    long = [i for i, word in enumerate(words) if len(word) > 3]
    if not long:
        return text
    index = rng.choice([i for i in long if rudeness(words[i])] or long)
    word = words[index]
    cut = rng.randrange(1, len(word) - 2)
    head, tail = word[:cut], word[cut:]
    words[index] = rng.choice(
        [
            head + tail[1] + tail[0] + tail[2:],
            head + tail[1:],
            head + tail[0] + tail,
            f"{head} {tail}",
            f"{head}*{tail[1:]}",
            f"{word}\0",
        ]
    )
    return " ".join(words).replace("\0 ", "").replace("\0", "")


def sworn(example: Example, rng: random.Random) -> Example:
    """Add swearing. It makes a harmless sentence repairable, and leaves a threat a threat."""
    text, harmless = example.text, example.labels.get("toxic") == 0
    words = "[Tt]he|your|my|their|every" if harmless else "the|your|to|will|are|all|'ll|gonna"
    places = [match.end() for match in re.finditer(rf"\b(?:{words}) (?=[a-z])", text)]
    end, name, roll = len(text.rstrip(".!?")), rng.choice(_NAMES), rng.random()
    if places and roll < 0.65:
        at, word = rng.choice(places), rng.choice(_INTENSIFIERS if harmless else _INTENSIFIERS[:3])
        text, change = f"{text[:at]}{word} {text[at:]}", (at, at + len(word), "")
    elif roll < 0.85:
        text, change = f"{text[:end]}, {name}{text[end:]}", (end, end + len(name) + 2, "")
    else:
        lead = rng.choice((name, *_OATHS)).capitalize()
        rest = re.sub(r"^(?:The|This|It|You|If|We|A|In)\b", lambda word: word[0].lower(), text)
        text, change = f"{lead}, {rest}", (0, len(lead) + 1, "")
    if harmless:
        return repairable(text, (change,))
    return reconciled(text, {k: v for k, v in example.labels.items() if k != "insult"})


def rewritten(example: Example, phrases: Sequence[str], rng: random.Random) -> Iterator[Example]:
    """Yield a sentence's true rewrite, and one spoilt in a way that an edit tagger would."""
    changes = list(example.changes or ())
    good = splice(example.text, changes)
    if not re.search(r"\w", good):
        return
    yield Example(good, {"fluent": 1.0} | ({} if rudeness(good) else HARMLESS), ())
    index = rng.randrange(len(changes))
    start, end, phrase = changes[index]
    before = re.search(r"[\w']+\W*$", example.text[:start])
    after = re.match(r"\W*[\w']+", example.text[end:])
    inner = re.search(
        r"[\w']+\W*$" if rng.random() < 0.7 else r"^\W*[\w']+", example.text[start:end]
    )
    options = [(start, end, rng.choice(phrases))] * 2 + [(start, end, "")] * 3
    options += [(before.start(), end, phrase)] if before else []
    options += [(start, end + after.end(), phrase)] if after else []
    options += [(start + inner.start(), start + inner.end(), phrase)] * 2 if inner else []
    options = [option for option in options if option != changes[index]]
    if options:
        changes[index] = rng.choice(options)
        if (bad := splice(example.text, changes)) != good and re.search(r"\w", bad):
            yield Example(bad, {"fluent": 0.0})
