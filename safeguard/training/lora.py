"""Fit a low-rank adapter that turns source texts into target texts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save

from safeguard.backends.pretrained import is_folder, locate, padded, read, tokenizable
from safeguard.errors import ModelError
from safeguard.training.loop import bucketed, fingerprint, fit, mixed_precision

Tokens = tuple[list[int], list[int]]
_IGNORED = -100


def fit_adapter(
    base: str,
    pairs: Sequence[tuple[str, str]],
    out: Path,
    *,
    modules: Sequence[str],
    seed: int,
    causal: bool = False,
) -> None:
    """Train on each pair once, and write a PEFT adapter in float16 to `out`."""
    torch.manual_seed(seed)
    # The adapter names its base, and is used from other working folders.
    base = str(Path(locate(base)).resolve()) if is_folder(base) else base
    auto_class = "AutoModelForCausalLM" if causal else "AutoModelForSeq2SeqLM"
    # On sentences, the fused attention's backward pass takes a third of a CPU's step.
    frozen, tokenizer = read(base, auto_class, bf16=True, attn_implementation="eager")
    config = LoraConfig(r=8, lora_alpha=16, target_modules=list(modules))
    # PEFT keeps the adapter in float32. Evaluation mode turns dropout off, which a short run
    # does not need and which is slow on a CPU.
    try:
        model = get_peft_model(frozen, config).eval()
    except ValueError as error:
        raise ModelError(f'"{base}" is another kind of model: {error}') from error

    def loss(batch: list[Tokens]) -> Any:
        sources, targets = ([*side] for side in zip(*batch, strict=True))
        with mixed_precision():
            if not causal:
                labels = padded(targets, _IGNORED)["input_ids"]
                return model(
                    **padded(sources, tokenizer.pad_token_id), labels=labels, use_cache=False
                ).loss
            inputs = padded([source + target for source, target in batch], 0)
            labels = padded(
                [[_IGNORED] * (len(s) - 1) + t + [_IGNORED] for s, t in batch], _IGNORED
            )["input_ids"]
            states = frozen.base_model(**inputs, use_cache=False).last_hidden_state
            # The output layer is a fifth of a small model, so it sees only the targets.
            logits = frozen.get_output_embeddings()(states[labels != _IGNORED])
            return torch.nn.functional.cross_entropy(logits, labels[labels != _IGNORED])

    encoded = [
        (tokenizer.encode(source), tokenizer.encode(target, add_special_tokens=not causal))
        for source, target in (map(tokenizable, pair) for pair in pairs)
    ]
    batches = bucketed(encoded, lambda pair: (sum if causal else max)(map(len, pair)), 16, seed)
    run = fingerprint(base, pairs, modules, seed)
    fit(model, batches, loss, out, run=run, learning_rate=2e-3, seed=seed)
    weights = {k: v.half().cpu() for k, v in get_peft_model_state_dict(model).items()}
    (out / "adapter_model.safetensors").write_bytes(save(weights))
    config.save_pretrained(str(out))
