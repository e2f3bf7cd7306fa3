"""Similarity and perplexity, which the global reranker and the evaluation both read."""

from collections.abc import Sequence
from typing import Any

from safeguard.backends.pretrained import batches, fast_dtype, load, loading, padded, tokenizable
from safeguard.detox.paper.checkpoints import Precision
from safeguard.loading import load_once, needs_extra


@load_once
def sentence_encoder(name: str, precision: Precision) -> Any:
    with needs_extra("local", f'The model "{name}"'):
        from sentence_transformers import SentenceTransformer
    with loading(name) as source:
        model = SentenceTransformer(source)
    return model.to(fast_dtype()) if precision == "fast" else model


def similarities(
    name: str, pairs: Sequence[tuple[str, str]], precision: Precision = "fast"
) -> list[float]:
    """The cosine of each pair's sentence embeddings."""
    texts = list(dict.fromkeys(text for pair in pairs for text in pair))
    if not texts:
        return []
    valid = list(map(tokenizable, texts))
    vectors = (
        sentence_encoder(name, precision)
        .encode(valid, convert_to_tensor=True, show_progress_bar=False)
        .float()
    )
    unit = dict(zip(texts, vectors / vectors.norm(dim=-1, keepdim=True), strict=True))
    return [min(1.0, float(unit[a] @ unit[b])) for a, b in pairs]


@load_once
def language_model(name: str, precision: Precision) -> tuple[Any, Any, Any]:
    """A causal model's body, its output weights and its tokenizer."""
    model, tokenizer = load(name, "AutoModelForCausalLM", bf16=precision == "fast")
    head = model.get_output_embeddings().weight.detach().float()
    # GPT-2's logits lie near -100, where bfloat16 steps by 0.5. Taking the mean off the weights
    # moves them to 0 and leaves the softmax as it was.
    return model.base_model, (head - head.mean(0)).to(model.dtype), tokenizer


def perplexities(name: str, texts: Sequence[str], precision: Precision = "fast") -> list[float]:
    """Each text's perplexity after an end-of-text token; NaN for an empty text."""
    body, head, tokenizer = language_model(name, precision)
    import torch

    size = min(body.config.max_position_embeddings, 1024) - 1
    windows = []
    for text in dict.fromkeys(texts):
        ids = tokenizer.encode(tokenizable(text), add_special_tokens=False, verbose=False)
        windows += [(text, ids[i : i + size]) for i in range(0, len(ids), size)]
    losses: dict[str, list[float]] = {text: [] for text in texts}
    for group in batches([len(ids) for _, ids in windows], 512):
        rows = [windows[i][1] for i in group]
        inputs = padded([[tokenizer.eos_token_id, *row[:-1]] for row in rows], 0)
        with torch.inference_mode():
            states = body(**inputs, use_cache=False).last_hidden_state[
                inputs["attention_mask"] == 1
            ]
            targets = torch.tensor([token for row in rows for token in row], device=states.device)
            loss = torch.nn.functional.cross_entropy(
                (states @ head.T).float(), targets, reduction="none"
            )
        for i, part in zip(group, torch.split(loss, [len(row) for row in rows]), strict=True):
            losses[windows[i][0]] += part.tolist()
    return [float(torch.tensor(losses[text]).mean().exp()) for text in texts]
