"""Writes the trained networks as int8 ONNX graphs, in ONNX Runtime's fused operators."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from safeguard.builtin.heads import EXIT_LAYER
from safeguard.builtin.tokens import WINDOW
from safeguard.training.builtin.network import Network
from safeguard.training.builtin.screening import ScreenNetwork

_FUSED = {"QAttention", "DynamicQuantizeMatMul", "SkipLayerNormalization", "BiasGelu"}
# Without VNNI, x86 sums two 8-bit products in 16 bits, which full-range weights can overflow.
_WEIGHT_RANGE = 63


def _quantised(weight: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Return int8 rows, and the scale of each."""
    scale = weight.abs().amax(dim=1).clamp(min=1e-8) / limit
    return (weight / scale[:, None]).round().to(torch.int8), scale


class _Graph:
    """Collects nodes. A name stands for a value in the graph, and a tensor becomes a constant."""

    def __init__(self, *inputs: str) -> None:
        self._inputs = inputs
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: str | Tensor, outputs: int = 1, **options: Any) -> str:
        """Add a node and return its output; further outputs add `.1` and `.2` to that name."""
        name = f"value{len(self._nodes)}"
        results = [name, *(f"{name}.{i}" for i in range(1, outputs))]
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        domain = "com.microsoft" if operator in _FUSED else ""
        self._nodes.append(helper.make_node(operator, names, results, domain=domain, **options))
        return name

    def _constant(self, value: Tensor) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(value.detach().numpy()), name))
        return name

    def lookup(self, table: Tensor, ids: str) -> str:
        rows, scale = _quantised(table, 127)
        found = self("Cast", self("Gather", rows, ids), to=TensorProto.FLOAT)
        return self("Mul", found, self("Gather", scale[:, None], ids))

    def linear(self, value: str, weight: Tensor, bias: Tensor) -> str:
        return self("Add", self("MatMul", value, weight.T), bias)

    def int8_linear(self, value: str, weight: Tensor, *bias: Tensor) -> str:
        rows, scale = _quantised(weight, _WEIGHT_RANGE)
        zero = torch.zeros_like(scale, dtype=torch.int8)
        return self("DynamicQuantizeMatMul", value, rows.T, scale, zero, *bias)

    def layer(self, states: str, layer: Any) -> str:
        attention = layer.attention.self
        parts = (attention.query, attention.key, attention.value)
        rows, scale = _quantised(torch.cat([part.weight for part in parts]), _WEIGHT_RANGE)
        bias = torch.cat([part.bias for part in parts])
        small = self("DynamicQuantizeLinear", states, outputs=3)
        inputs = (small, rows.T, bias, f"{small}.1", scale, "", f"{small}.2")
        attended = self("QAttention", *inputs, num_heads=attention.num_attention_heads)
        states = self._add_and_norm(attended, states, layer.attention.output)
        widen = layer.intermediate.dense
        wide = self("BiasGelu", self.int8_linear(states, widen.weight), widen.bias)
        return self._add_and_norm(wide, states, layer.output)

    def _add_and_norm(self, value: str, skipped: str, block: Any) -> str:
        norm, projected = block.LayerNorm, self.int8_linear(value, block.dense.weight)
        inputs = (projected, skipped, norm.weight, norm.bias, block.dense.bias)
        return self("SkipLayerNormalization", *inputs, epsilon=norm.eps)

    def save(self, path: Path, **outputs: str) -> None:
        def typed(name: str) -> onnx.ValueInfoProto:
            kind = TensorProto.INT64 if name == "ids" else TensorProto.FLOAT
            return helper.make_tensor_value_info(name, kind, None)

        self._nodes += [helper.make_node("Identity", [v], [name]) for name, v in outputs.items()]
        ends = [list(map(typed, names)) for names in (self._inputs, outputs)]
        graph = helper.make_graph(self._nodes, path.stem, ends[0], ends[1], self._constants)
        sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=8), path)


def export_encoder(network: Network, folder: Path) -> None:
    """Write the layers below the early exit, those above it, and the phrase head."""
    embeddings, layers = network.bert.embeddings, list(network.bert.encoder.layer)
    heads = {name: head.effective() for name, head in network.heads.items()}
    zero = torch.tensor([0])

    graph = _Graph("ids")
    places = embeddings.position_embeddings.weight[: WINDOW + 2]
    places = places + embeddings.token_type_embeddings.weight[0]
    placed = graph("Slice", places, zero, graph("Shape", "ids", start=1), zero)
    summed = graph("Add", graph.lookup(embeddings.word_embeddings.weight, "ids"), placed)
    norm = embeddings.LayerNorm
    states = graph("LayerNormalization", summed, norm.weight, norm.bias, epsilon=norm.eps)
    for layer in layers[:EXIT_LAYER]:
        states = graph.layer(states, layer)
    early = graph.linear(graph("Gather", states, zero[0], axis=1), *heads["exit"])
    graph.save(folder / "lower.onnx", states=states, toxic=early)

    graph, states = _Graph("states"), "states"
    for layer in layers[EXIT_LAYER:]:
        states = graph.layer(states, layer)
    sentence = graph.linear(graph("Gather", states, zero[0], axis=1), *heads["sentence"])
    edits = graph.linear(states, *heads["edit"])
    graph.save(folder / "upper.onnx", heads=sentence, edits=edits, words=states)

    graph = _Graph("ends")
    odds = graph("LogSoftmax", graph.int8_linear("ends", *heads["phrase"]))
    graph.save(folder / "phrases.onnx", odds=odds)


def export_screen(network: ScreenNetwork, folder: Path) -> None:
    """Write the trigram features, and the head that reads their maxima."""
    graph = _Graph("ids")
    rows = graph("Flatten", graph.lookup(network.table(), "ids"))
    features = graph("Gemm", rows, network.features.weight.T, network.features.bias)
    graph.save(folder / "screen.onnx", features=features)

    graph = _Graph("pooled")
    hidden = graph.linear(graph("Relu", "pooled"), network.hidden.weight, network.hidden.bias)
    logits = graph.linear(graph("Relu", hidden), network.output.weight, network.output.bias)
    graph.save(folder / "screen_head.onnx", logits=logits)
