"""Samples many short replies from a small Llama-style model, for the controller experiment.

The distribution is that of `LocalModel.complete_many`. It is several times faster on one core,
since a system prompt is read once for a whole batch and each token takes one random number.
"""

from itertools import takewhile

import torch
from torch.nn.functional import rms_norm, scaled_dot_product_attention, silu

from safeguard.backends.local import LocalModel
from safeguard.backends.pretrained import load, padded


class Sampler:
    def __init__(self, name):
        self._encode = LocalModel(name).encode
        self._model, self._tokenizer = load(name, "AutoModelForCausalLM", bf16=True)

    @torch.inference_mode()
    def complete_many(self, conversations, *, max_tokens, temperature):
        """One reply to each conversation. They should share their system prompt."""
        prompts = [self._encode(messages) for messages in conversations]
        columns = zip(*(ids[:-1] for ids in prompts), strict=False)
        shared = [ids[0] for ids in takewhile(lambda ids: len(set(ids)) == 1, columns)]
        rest = padded([ids[len(shared) :] for ids in prompts], 0, left=True)
        rows, config = len(prompts), self._model.config
        visible = torch.cat(
            [torch.ones(rows, len(shared)), rest["attention_mask"], torch.ones(rows, max_tokens)], 1
        ).bool()
        shape = (rows, config.num_key_value_heads, visible.shape[1], config.head_dim)
        cache = torch.empty(config.num_hidden_layers, 2, *shape, dtype=self._model.dtype)
        at = len(shared)
        self._step(torch.tensor([shared]), 0, visible[:1], cache[:, :, :1])
        cache[:, :, 1:, :, :at] = cache[:, :, :1, :, :at]

        tokens, written = rest["input_ids"], []
        for _ in range(max_tokens):
            logits = self._model.lm_head(self._step(tokens, at, visible, cache))
            at += tokens.shape[1]
            totals = (logits.float() / temperature).softmax(-1).cumsum_(-1)
            tokens = torch.searchsorted(totals, torch.rand(rows, 1) * totals[:, -1:])
            written.append(tokens)
        end = self._tokenizer.eos_token_id
        return [
            self._tokenizer.decode(row[: [*row, end].index(end)], skip_special_tokens=True)
            for row in torch.cat(written, 1).tolist()
        ]

    def _step(self, tokens, at, visible, cache):
        """Read `tokens` into the cache from place `at`, and return each row's last state."""
        body, config = self._model.model, self._model.config
        (rows, count), end = tokens.shape, at + tokens.shape[1]
        groups, width = config.num_key_value_heads, config.head_dim
        state = body.embed_tokens(tokens)
        cos, sin = (x[:, None] for x in body.rotary_emb(state, visible.cumsum(1)[:, at:end] - 1))
        causal = torch.arange(end) <= torch.arange(at, end)[:, None]
        mask = (visible[:, None, None, :end] & causal).repeat(
            1, 1, config.num_attention_heads // groups, 1
        )
        mask = torch.where(mask, 0, -torch.inf).to(state.dtype)

        def normed(x, norm):
            return rms_norm(x, x.shape[-1:], norm.weight, config.rms_norm_eps)

        def heads(x):
            return x.view(rows, count, -1, width).transpose(1, 2)

        def turned(x):
            return x * cos + torch.cat([-x[..., width // 2 :], x[..., : width // 2]], -1) * sin

        for layer, (keys, values) in zip(body.layers, cache, strict=True):
            attention, mlp, x = layer.self_attn, layer.mlp, normed(state, layer.input_layernorm)
            keys[:, :, at:end] = turned(heads(attention.k_proj(x)))
            values[:, :, at:end] = heads(attention.v_proj(x))
            # The query heads that share a key head are stacked, so that keys need no copies.
            queries = turned(heads(attention.q_proj(x))).reshape(rows, groups, -1, width)
            x = scaled_dot_product_attention(queries, keys[:, :, :end], values[:, :, :end], mask)
            x = x.reshape(rows, -1, count, width).transpose(1, 2).flatten(2)
            state += attention.o_proj(x)
            x = normed(state, layer.post_attention_layernorm)
            state += mlp.down_proj(silu(mlp.gate_proj(x), inplace=True).mul_(mlp.up_proj(x)))
        return normed(state[:, -1], body.norm)
