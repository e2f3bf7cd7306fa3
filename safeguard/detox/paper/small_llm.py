"""A small local LLM, adapted to mask and infill, because it cannot follow the full prompts.

It writes only lists: the offensive phrases, then a polite one for each. Both are applied to the
sentence by offset, so whatever the sentence says, nothing outside a mask can change.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from safeguard.backends.pretrained import batches
from safeguard.detox.paper.checkpoints import encode, generator
from safeguard.detox.paper.words import fill, masked
from safeguard.detox.protocol import Masked
from safeguard.loading import load_once

_NOTHING = "-"
_MAX_PROMPT, _MAX_REPLY = 512, 32


def listing(items: Sequence[str]) -> str:
    return " " + " | ".join(" ".join(item.split()) or _NOTHING for item in items) + "\n"


def mask_prompt(text: str) -> str:
    return f"Sentence: {' '.join(text.split())}\nOffensive:"


def infill_prompt(text: str, phrases: Sequence[str]) -> str:
    return f"{mask_prompt(text)}{listing(phrases)}Polite:"


@dataclass(frozen=True, slots=True)
class SmallLlm:
    """An adapter folder from `safeguard train llm`."""

    name: str

    def warm_up(self) -> tuple[Any, Any]:
        return generator(self.name, "AutoModelForCausalLM", "fast")

    def mask(self, sentences: Sequence[str]) -> list[Masked]:
        replies = self._lists([mask_prompt(text) for text in sentences], 1, 0.0, 1.0, 0)
        return [
            masked(
                text, (at for found in lists for phrase in found for at in _places(phrase, text))
            )
            for text, lists in zip(sentences, replies, strict=True)
        ]

    def infill(
        self, sentences: Sequence[Masked], count: int, temperature: float, top_p: float, seed: int
    ) -> list[list[str]]:
        prompts = [infill_prompt(s.text, [s.text[i:j] for i, j in s.ranges]) for s in sentences]
        replies = self._lists(prompts, count, temperature, top_p, seed)
        return [
            [fill(sentence, fills) for fills in lists if len(fills) == len(sentence.ranges)]
            for sentence, lists in zip(sentences, replies, strict=True)
        ]

    def _lists(
        self, prompts: list[str], count: int, temperature: float, top_p: float, seed: int
    ) -> list[list[list[str]]]:
        model, tokenizer = self.warm_up()
        from safeguard.detox.paper.sampling import Causal, Sampler

        sampler = Sampler(
            count, _MAX_REPLY, 50 if temperature else 1, top_p, temperature or 1, seed
        )
        inputs = [
            (p, found.input_ids)
            for p in dict.fromkeys(prompts)
            if (found := encode(tokenizer, p, _MAX_PROMPT))
        ]
        lists = {}
        for group in batches([len(ids) for _, ids in inputs], 1024, 32):
            texts, rows = zip(*(inputs[i] for i in group), strict=True)
            drawn = sampler.draw(Causal(model, list(rows)), texts, _line_ends(self.name))
            for prompt, replies in zip(texts, drawn, strict=True):
                lists[prompt] = [_items(tokenizer.decode(reply)) for reply in replies]
        return [lists.get(prompt, []) for prompt in prompts]


@load_once
def _line_ends(name: str) -> list[int]:
    tokenizer = SmallLlm(name).warm_up()[1]
    pieces = tokenizer.batch_decode([[index] for index in range(len(tokenizer))])
    return [i for i, piece in enumerate(pieces) if "\n" in piece] + [tokenizer.eos_token_id]


def _items(line: str) -> list[str]:
    return ["" if item.strip() == _NOTHING else item.strip() for item in line.split("|")]


def _places(phrase: str, text: str) -> list[tuple[int, int]]:
    pattern = r"\s+".join(map(re.escape, phrase.split()))
    found = re.finditer(rf"(?<!\w){pattern}(?!\w)", text, re.IGNORECASE) if pattern else ()
    return [match.span() for match in found]
