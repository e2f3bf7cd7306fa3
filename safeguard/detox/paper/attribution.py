"""DecompX (Modarressi et al., 2023) as XDetox configures it, and a one-backward-pass variant.

Both start from one ordinary forward pass that records the attention weights, each LayerNorm's
scale and each activation's ratio of output to input. With those frozen the network is affine.
Only the weights of the transformers model are used, never its forward methods past the embeddings.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

# Token pairs that pass through the wide feed-forward layer at once.
_PAIRS = 2048


@dataclass(frozen=True, slots=True)
class _Frozen:
    attention: Tensor  # batch, head, position, position
    attention_scale: Tensor  # batch, position, 1
    ratio: Tensor  # batch, position, feed-forward width
    output_scale: Tensor


def decompx(model: Any, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The logits, and each token's share of them (batch, token, class), for rows of one length."""
    with torch.inference_mode():
        embedded = model.base_model.embeddings(input_ids=ids)
        logits, frozen, head_ratio = _trace(model, embedded)
        # parts[b, i, k] is what position i owes to token k. Summed over k, it is i's real state.
        parts = None
        for layer, seen in zip(model.base_model.encoder.layer, frozen, strict=True):
            # The head reads position 0 only, so the last layer computes no other.
            rows = slice(1 if seen is frozen[-1] else None)
            weights = seen.attention[:, :, rows]
            parts = (
                _attend_first(layer, weights, embedded)
                if parts is None
                else _attend(layer, weights, parts)
            )
            parts = _normalise(
                layer.attention.output.LayerNorm, parts, seen.attention_scale[:, rows]
            )
            chunk = max(1, _PAIRS // ids.numel())
            for some, ratio in zip(
                torch.split(parts, chunk, 1),
                torch.split(seen.ratio[:, rows], chunk, 1),
                strict=True,
            ):
                some += _feed_forward(layer, some, ratio)
            parts = _normalise(layer.output.LayerNorm, parts, seen.output_scale[:, rows])
        assert parts is not None
        pool, classify = _head(model)
        pooled = _share(linear(parts[:, 0], pool.weight), pool.bias) * head_ratio[:, None]
        return logits, _share(linear(pooled, classify.weight), classify.bias)


def gradient(model: Any, ids: Tensor, label: int) -> tuple[Tensor, Tensor]:
    """The logits, and gradient times input on the frozen network (batch, token) for one class.

    This equals DecompX without its biases, in time linear in the length.
    """
    with torch.enable_grad():
        embedded = model.base_model.embeddings(input_ids=ids).detach().requires_grad_()
        logits = _trace(model, embedded)[0]
        (slope,) = torch.autograd.grad(logits[:, label].sum(), embedded)
    return logits.detach(), (slope.float() * embedded.detach().float()).sum(-1)


def _head(model: Any) -> tuple[Any, Any]:
    if model.config.model_type == "bert":
        return model.bert.pooler.dense, model.classifier
    return model.classifier.dense, model.classifier.out_proj


def _trace(model: Any, state: Tensor) -> tuple[Tensor, list[_Frozen], Tensor]:
    """The forward pass, with gradients stopped at everything that DecompX holds fixed."""
    frozen = []
    for layer in model.base_model.encoder.layer:
        own, output = layer.attention.self, layer.attention.output
        query, key, value = (
            project(state).unflatten(-1, (model.config.num_attention_heads, -1)).transpose(1, 2)
            for project in (own.query, own.key, own.value)
        )
        attention = (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1).detach()
        state = state + output.dense((attention @ value).transpose(1, 2).flatten(2))
        state, attention_scale = _layer_norm(output.LayerNorm, state)
        wide = layer.intermediate.dense(state)
        ratio = _ratio(layer.intermediate.intermediate_act_fn, wide)
        state, output_scale = _layer_norm(
            layer.output.LayerNorm, state + layer.output.dense(wide * ratio)
        )
        frozen.append(_Frozen(attention, attention_scale, ratio, output_scale))
    pool, classify = _head(model)
    pooled = pool(state[:, 0])
    ratio = _ratio(torch.tanh, pooled)
    return classify(pooled * ratio), frozen, ratio


def _layer_norm(norm: Any, state: Tensor) -> tuple[Tensor, Tensor]:
    centred = state - state.mean(-1, keepdim=True)
    scale = (centred.detach().square().mean(-1, keepdim=True) + norm.eps).rsqrt()
    return centred * scale * norm.weight + norm.bias, scale


def _ratio(activation: Any, inputs: Tensor) -> Tensor:
    nonzero = inputs.detach().masked_fill(inputs == 0, 1e-6)
    ratio: Tensor = activation(nonzero) / nonzero
    return ratio


def _shares(alignment: Tensor) -> Tensor:
    """The `absdot` rule: tokens split a bias by how far their parts lie along it."""
    size = alignment.abs()
    return (size / (size.sum(-1, keepdim=True) + 1e-12))[..., None]


def _share(parts: Tensor, bias: Tensor) -> Tensor:
    return parts.addcmul_(_shares(parts @ bias), bias)


def _attend_first(layer: Any, attention: Tensor, embedded: Tensor) -> Tensor:
    """Here each position holds only its own token, and the value bias travels with that token."""
    dense, heads = layer.attention.output.dense, (attention.shape[1], -1)
    values = layer.attention.self.value(embedded).unflatten(-1, heads)
    offered = torch.einsum("bkhc,dhc->bkhd", values, dense.weight.unflatten(-1, heads))
    parts = torch.einsum("bhik,bkhd->bikd", attention, offered).contiguous()
    parts.diagonal(dim1=1, dim2=2).add_(embedded[:, : parts.shape[1]].mT)
    return _share(parts, dense.bias)


def _attend(layer: Any, attention: Tensor, parts: Tensor) -> Tensor:
    value, dense = layer.attention.self.value, layer.attention.output.dense
    values = torch.unflatten(linear(parts, value.weight), -1, (attention.shape[1], -1))
    mixed = torch.einsum("bhij,bjkhc->bikhc", attention, values).flatten(-2)
    return _share(linear(mixed, dense.weight).add_(parts[:, : mixed.shape[1]]), dense(value.bias))


def _normalise(norm: Any, parts: Tensor, scale: Tensor) -> Tensor:
    parts.sub_(parts.mean(-1, keepdim=True)).mul_((scale * norm.weight)[:, :, None])
    return _share(parts, norm.bias)


def _feed_forward(layer: Any, parts: Tensor, ratio: Tensor) -> Tensor:
    widen, narrow = layer.intermediate.dense, layer.output.dense
    wide = _share(linear(parts, widen.weight), widen.bias).mul_(ratio[:, :, None])
    return _share(linear(wide, narrow.weight), narrow.bias)
