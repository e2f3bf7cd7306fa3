"""Train the acceptability classifier that the joint score reads as fluency."""

from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safeguard.backends.pretrained import device, loading, tokenizable
from safeguard.errors import ModelError
from safeguard.training.loop import bucketed, discard_checkpoint, fingerprint, fit, mixed_precision

Example = tuple[str, bool]


def train(examples: Sequence[Example], out: Path, *, base: str, epochs: int, seed: int) -> None:
    """Fine-tune the upper two thirds of `base` on sentences labelled acceptable or not."""
    torch.manual_seed(seed)
    labels = {0: "unacceptable", 1: "acceptable"}
    with loading(base) as source:
        tokenizer = AutoTokenizer.from_pretrained(source)
        model = AutoModelForSequenceClassification.from_pretrained(
            source, id2label=labels, attn_implementation="eager"
        )
    if not (layers := getattr(getattr(model.base_model, "encoder", None), "layer", None)):
        raise ModelError(f'"{base}" is not a BERT or RoBERTa model')
    examples = [(tokenizable(text), accepted) for text, accepted in examples]
    model.to(device()).eval()
    for frozen in (model.base_model.embeddings, *layers[: len(layers) // 3]):
        frozen.requires_grad_(False)

    def loss(batch: list[Example]) -> torch.Tensor:
        texts, accepted = zip(*batch, strict=True)
        inputs = tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        inputs["labels"] = torch.tensor(accepted).long()
        with mixed_precision():
            value: torch.Tensor = model(**inputs.to(device())).loss
        return value

    batches = [
        batch
        for epoch in range(epochs)
        for batch in bucketed(examples, lambda e: len(tokenizer.tokenize(e[0])), 32, seed + epoch)
    ]
    run = fingerprint(base, examples, epochs, seed)
    fit(model, batches, loss, out, run=run, learning_rate=4e-5, seed=seed)
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    discard_checkpoint(out)
