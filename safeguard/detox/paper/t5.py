"""The T5 rewriter. It reads the whole sentence and has no use for masks."""

from collections.abc import Sequence
from typing import Any

from safeguard.backends.pretrained import batches, padded
from safeguard.detox.paper.checkpoints import MODELS, Few, Precision, encode, generator
from safeguard.detox.paper.words import tidy
from safeguard.detox.protocol import Masked
from safeguard.policy.numbers import Positive, Share

PREFIX = "detoxify: "


class T5Rewriter:
    """Samples `candidates` rewrites, or with `beams` searches for the likeliest one."""

    plain = True

    def __init__(
        self,
        model: str = MODELS["default"]["t5"],
        *,
        prefix: str = PREFIX,
        beams: Few | None = None,
        candidates: Few = 10,
        top_k: Few = 50,
        top_p: Share = 0.95,
        temperature: Positive = 1.0,
        max_length: Few = 128,
        seed: int = 0,
        precision: Precision = "fast",
    ) -> None:
        self.models = [model]
        self._prefix, self._beams, self._max_length = prefix, beams, max_length
        self._sampling = (candidates, max_length, top_k, top_p, temperature, seed)
        self._precision = precision

    def warm_up(self) -> tuple[Any, Any]:
        return generator(self.models[0], "AutoModelForSeq2SeqLM", self._precision)

    def infill(self, sentences: Sequence[Masked]) -> list[list[str]]:
        model, tokenizer = self.warm_up()
        prompts = {s.text: self._prefix + s.text for s in sentences if s.text.strip()}
        inputs = [
            (text, encoded)
            for text, prompt in prompts.items()
            if (encoded := encode(tokenizer, prompt, self._max_length))
        ]
        found: dict[str, list[str]] = {}
        for group in batches([len(encoded.input_ids) for _, encoded in inputs], 512, 24):
            texts, encodings = zip(*(inputs[i] for i in group), strict=True)
            outputs = self._generate(model, texts, [encoded.input_ids for encoded in encodings])
            for text, encoded, rows in zip(texts, encodings, outputs, strict=True):
                pieces = zip(encoded.input_ids, encoded.offset_mapping, strict=True)
                unknown = [
                    prompts[text][i:j] for id_, (i, j) in pieces if id_ == tokenizer.unk_token_id
                ]
                found[text] = tidy(text, (_decode(tokenizer, row, unknown) for row in rows))
        return [found.get(sentence.text, []) for sentence in sentences]

    def _generate(
        self, model: Any, texts: Sequence[str], sources: list[list[int]]
    ) -> list[list[list[int]]]:
        from safeguard.detox.paper.sampling import Sampler, Seq2Seq

        config = model.config
        if not self._beams:
            step = Seq2Seq(model, sources, [config.decoder_start_token_id])
            return Sampler(*self._sampling).draw(step, texts, [config.eos_token_id])
        rows = model.generate(
            **padded(sources, config.pad_token_id),
            do_sample=False,
            num_beams=self._beams,
            no_repeat_ngram_size=2,
            early_stopping=True,
            max_length=self._max_length,
        )
        return [[row] if config.eos_token_id in row[1:] else [] for row in rows.tolist()]


def _decode(tokenizer: Any, ids: list[int], unknown: Sequence[str]) -> str:
    """T5 has no token for emoji, braces or most scripts, so those come back from the source."""
    dropped = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    text: str = tokenizer.decode(
        [i for i in ids if i not in dropped], clean_up_tokenization_spaces=False
    )
    first, *rest = text.split(tokenizer.unk_token)
    if len(rest) != len(unknown):
        return ""  # Some were lost or made up, and there is no telling which.
    return first + "".join(old + after for old, after in zip(unknown, rest, strict=True))
