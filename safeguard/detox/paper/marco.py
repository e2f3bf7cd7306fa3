"""MaRCo (Hallinan et al., 2023): BART, steered by a polite expert and away from a toxic one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from safeguard.backends.pretrained import batches
from safeguard.detox.paper.checkpoints import MODELS, Checkpoints, Few, Precision, encode, generator
from safeguard.detox.paper.words import tidy, with_masks
from safeguard.detox.protocol import Masked
from safeguard.policy.numbers import Positive, Share, Weight

if TYPE_CHECKING:
    from torch import Tensor


class MarcoInfiller:
    """Rewrites the whole sentence. The base model reads the original, and the experts the masks.

    `experts` is a folder from `safeguard train marco`; `expert` and `anti_expert` name one each.
    """

    plain = True

    def __init__(
        self,
        experts: str | None = None,
        *,
        base: str = MODELS["default"]["base"],
        expert: str | None = None,
        anti_expert: str | None = None,
        checkpoints: Checkpoints = "default",
        alpha_expert: Weight = 4.75,
        alpha_anti: Weight = 1.5,
        temperature: Positive = 2.5,
        filter_p: Share = 1.0,
        repetition_penalty: Positive = 1.0,
        candidates: Few = 10,
        top_k: Few = 50,
        top_p: Share = 0.95,
        max_length: Few = 96,
        seed: int = 0,
        precision: Precision = "fast",
    ) -> None:
        self.models = [base] + [
            name or (f"{experts}/{role}" if experts else MODELS[checkpoints][role])
            for role, name in (("expert", expert), ("anti-expert", anti_expert))
        ]
        # The temperature divides the base model's logits alone, so it is only a weight.
        self._weights = (1 / temperature, alpha_expert, -alpha_anti)
        self._filter_p, self._penalty, self._max_length = filter_p, repetition_penalty, max_length
        self._sampling = (candidates, max(1, max_length - 2), top_k, top_p, 1.0, seed)
        self._precision = precision

    def warm_up(self) -> tuple[list[Any], Any]:
        loaded = [generator(name, "AutoModelForSeq2SeqLM", self._precision) for name in self.models]
        return [model for model, _ in loaded], loaded[0][1]

    def infill(self, sentences: Sequence[Masked]) -> list[list[str]]:
        tokenizer = self.warm_up()[1]
        found = {s: [s.text] for s in sentences if not s.ranges}
        inputs = [
            (s, original.input_ids, holed.input_ids)
            for s in dict.fromkeys(sentences)
            if s.ranges
            and (original := encode(tokenizer, s.text, self._max_length))
            and (holed := encode(tokenizer, with_masks(s), self._max_length))
        ]
        for group in batches([len(ids) for _, ids, _ in inputs], 1024, 48):
            chosen, originals, holes = (
                [*side] for side in zip(*(inputs[i] for i in group), strict=True)
            )
            for sentence, rows in zip(
                chosen, self._generate(chosen, originals, holes), strict=True
            ):
                texts = (
                    tokenizer.decode(
                        row, skip_special_tokens=True, clean_up_tokenization_spaces=False
                    )
                    for row in rows
                )
                found[sentence] = tidy(sentence.text, texts)
        return [found.get(sentence, []) for sentence in sentences]

    def _generate(
        self, sentences: list[Masked], originals: list[list[int]], holes: list[list[int]]
    ) -> list[list[list[int]]]:
        from safeguard.detox.paper.sampling import Sampler, Seq2Seq

        models, tokenizer = self.warm_up()
        start = [tokenizer.eos_token_id, tokenizer.bos_token_id]
        decoders = [
            Seq2Seq(model, sources, start)
            for model, sources in zip(models, (originals, holes, holes), strict=True)
        ]

        def step(parents: "Tensor", prefixes: "Tensor") -> "Tensor":
            logits = [decoder(parents, prefixes).float() for decoder in decoders]
            return self.combine(logits, [start + prefix for prefix in prefixes.tolist()])

        return Sampler(*self._sampling).draw(step, [s.text for s in sentences], start[:1])

    def combine(self, logits: Sequence["Tensor"], prefixes: list[list[int]]) -> "Tensor":
        """The product of experts, from the raw logits of the base, expert and anti-expert."""
        base, expert, anti = logits
        if self._filter_p < 1:
            odds, order = base.softmax(-1).sort(descending=True)
            outside = odds.cumsum(-1) - odds > self._filter_p
            base = base.masked_fill(outside.scatter(-1, order, outside), float("-inf"))
        total = base * self._weights[0]
        total.add_(expert, alpha=self._weights[1]).add_(anti, alpha=self._weights[2])
        if self._penalty != 1:
            used = total.new_tensor(prefixes).long()
            seen = total.gather(-1, used)
            total.scatter_(-1, used, (seen / self._penalty).where(seen > 0, seen * self._penalty))
        return total
