"""Fit a low-rank adapter that turns source texts into target texts."""

from collections.abc import Sequence
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from safeguard.training.loop import CHECKPOINT, bucketed, fingerprint, fit

Pair = tuple[str, str]
_MAX_TOKENS = 128


def fit_adapter(
    base: str,
    pairs: Sequence[Pair],
    out: Path,
    *,
    modules: Sequence[str],
    learning_rate: float,
    seed: int,
    rank: int = 8,
    batch_size: int = 32,
) -> None:
    """Train on each pair once, and write a PEFT adapter in float16 to `out`."""
    torch.manual_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(base)
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=list(modules))
    # The frozen weights are bfloat16 and PEFT keeps the adapter in float32. Evaluation mode
    # turns dropout off, which a short run does not need and which costs a third of a step.
    frozen = AutoModelForSeq2SeqLM.from_pretrained(base).to(torch.bfloat16)
    model = get_peft_model(frozen, config).eval()

    def loss(batch: list[Pair]) -> torch.Tensor:
        sources, targets = (
            tokenizer(
                list(side),
                padding=True,
                truncation=True,
                max_length=_MAX_TOKENS,
                return_tensors="pt",
            )
            for side in zip(*batch, strict=True)
        )
        labels = targets.input_ids.masked_fill(targets.attention_mask == 0, -100)
        with torch.autocast("cpu", torch.bfloat16):
            value: torch.Tensor = model(**sources, labels=labels, use_cache=False).loss
        return value

    def length(pair: Pair) -> int:
        return max(len(tokenizer.tokenize(side)) for side in pair)

    run = fingerprint(base, pairs, modules, learning_rate, seed, rank, batch_size)
    batches = bucketed(pairs, length, batch_size, seed)
    fit(model, batches, loss, out, run=run, learning_rate=learning_rate, seed=seed)
    weights = {k: v.half().contiguous() for k, v in get_peft_model_state_dict(model).items()}
    save_file(weights, out / "adapter_model.safetensors")
    config.save_pretrained(str(out))
    (out / CHECKPOINT).unlink()
