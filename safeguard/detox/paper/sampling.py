"""Draw several continuations of each prompt, computing each distinct prefix once.

Samples of one sentence mostly copy it, so they share long prefixes and many coincide. Each row of
the batch is a prefix, not a sample: it splits when its samples part, and leaves when they end.
The samples have the same distribution as independent ones.
"""

import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from safeguard.backends.pretrained import padded

# From each row's parent among the last step's rows, and its tokens so far, to its next logits.
Step = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True, slots=True)
class Sampler:
    count: int
    max_tokens: int
    top_k: int
    top_p: float
    temperature: float = 1.0
    seed: int = 0

    @torch.inference_mode()
    def draw(
        self, step: Step, texts: Sequence[str], stop: Collection[int]
    ) -> list[list[list[int]]]:
        """Each prompt's distinct continuations that reach a `stop` token, which is left out.

        A prompt's random numbers come from its text, so its samples do not depend on its batch.
        """
        chance = torch.cat([self._chance(text) for text in texts])
        alive = torch.arange(len(chance))
        row_of = alive // self.count
        parents = torch.arange(len(texts))
        prefixes = torch.empty(len(texts), 0, dtype=torch.long)
        stops = torch.tensor(list(stop))
        finished: dict[int, tuple[int, ...]] = {}
        for position in range(self.max_tokens):
            logits = step(parents, prefixes)
            tokens = self._choose(logits, row_of, chance[alive, position])
            ended = torch.isin(tokens, stops)
            for sample, prefix in zip(
                alive[ended].tolist(), prefixes[row_of[ended]].tolist(), strict=True
            ):
                finished[sample] = tuple(prefix)
            if not len(alive := alive[~ended]):
                break
            size = logits.shape[-1]
            rows, row_of = torch.unique((row_of * size + tokens)[~ended], return_inverse=True)
            parents = rows // size
            prefixes = torch.cat([prefixes[parents], (rows % size)[:, None]], 1)
        found: list[dict[tuple[int, ...], None]] = [{} for _ in texts]
        for sample, ids in sorted(finished.items()):
            found[sample // self.count][ids] = None
        return [[list(ids) for ids in distinct] for distinct in found]

    def _chance(self, text: str) -> Tensor:
        seed = zlib.crc32(f"{self.seed} {text}".encode(errors="replace"))
        return torch.rand(
            self.count, self.max_tokens, generator=torch.Generator().manual_seed(seed)
        )

    def _choose(self, logits: Tensor, row_of: Tensor, chance: Tensor) -> Tensor:
        best, tokens = (part.cpu() for part in logits.topk(min(self.top_k, logits.shape[-1])))
        odds = (best.float() / self.temperature).softmax(-1)
        odds[:, 1:] *= odds.cumsum(-1)[:, :-1] < self.top_p  # The token that crosses top_p stays.
        bounds = odds.cumsum(-1)[row_of]
        return tokens[row_of, (bounds < chance[:, None] * bounds[:, -1:]).sum(-1)]


class Seq2Seq:
    """A `Step` that runs the encoder once, and keeps the decoder's keys and values."""

    def __init__(self, model: Any, sources: list[list[int]], start: Sequence[int]) -> None:
        self._model, self._start = model, torch.tensor([start])
        inputs = padded(sources, model.config.pad_token_id)
        self._mask = inputs["attention_mask"]
        with torch.inference_mode():
            self._encoded = model.get_encoder()(**inputs).last_hidden_state
        self._cache: Any = None

    def __call__(self, parents: Tensor, prefixes: Tensor) -> Tensor:
        if self._cache is None:
            new = self._start.expand(len(parents), -1)
        else:
            new = prefixes[:, -1:]
            if not _unchanged(parents, len(self._mask)):
                self._cache.reorder_cache(parents)
                self._mask, self._encoded = self._mask[parents], self._encoded[parents]
        output = self._model(
            encoder_outputs=BaseModelOutput(self._encoded),
            attention_mask=self._mask,
            decoder_input_ids=new.to(self._mask.device),
            cache=self._cache,
            use_cache=True,
        )
        self._cache = output.cache
        logits: Tensor = output.logits[:, -1]
        return logits


class Causal:
    """A `Step` that reads each prompt once, and keeps its keys and values."""

    def __init__(self, model: Any, prompts: list[list[int]]) -> None:
        self._model = model
        self._prompts, self._mask = padded(prompts, 0, left=True).values()
        self._cache: Any = None

    def __call__(self, parents: Tensor, prefixes: Tensor) -> Tensor:
        new = self._prompts
        if self._cache is not None:
            new = prefixes[:, -1:].to(self._mask.device)
            if not _unchanged(parents, len(self._mask)):
                self._cache.reorder_cache(parents)
            self._mask = torch.nn.functional.pad(self._mask[parents], (0, 1), value=1)
        output = self._model(
            input_ids=new,
            attention_mask=self._mask,
            position_ids=(self._mask.cumsum(-1) - 1).clamp(min=0)[:, -new.shape[1] :],
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._cache = output.cache
        logits: Tensor = output.logits[:, -1]
        return logits


def _unchanged(parents: Tensor, rows: int) -> bool:
    return torch.equal(parents, torch.arange(rows))
