"""Writes the trained networks in ONNX Runtime's fused operators, and restores them from there."""

from pathlib import Path

import torch

from safeguard.builtin.heads import EXIT_LAYER
from safeguard.builtin.tokens import WINDOW
from safeguard.training.builtin.graph import Graph, read_weights
from safeguard.training.builtin.network import GAIN, Network
from safeguard.training.builtin.screening import OFFSET_RATE, ScreenNetwork

_PLACES = "bert.embeddings.position_embeddings.weight"
_EPSILON = 1e-12


def _norm(graph: Graph, block: str) -> tuple[str, str]:
    return graph.weight(f"{block}.LayerNorm.weight"), graph.weight(f"{block}.LayerNorm.bias")


def _add_and_norm(graph: Graph, value: str, skipped: str, block: str) -> str:
    projected = graph.int8_product(value, f"{block}.dense")
    inputs = (projected, skipped, *_norm(graph, block), graph.weight(f"{block}.dense.bias"))
    return graph("SkipLayerNormalization", *inputs, epsilon=_EPSILON)


def _layers(graph: Graph, states: str, numbers: range, heads: int) -> str:
    for layer in (f"bert.encoder.layer.{number}" for number in numbers):
        parts = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
        columns, scale = graph.matrix(*(f"{part}.weight" for part in parts))
        bias = graph.weight(*(f"{part}.bias" for part in parts))
        small = graph("DynamicQuantizeLinear", states, outputs=3)
        inputs = (small, columns, bias, f"{small}.1", scale, "", f"{small}.2")
        attended = graph("QAttention", *inputs, num_heads=heads)
        states = _add_and_norm(graph, attended, states, f"{layer}.attention.output")
        widen = f"{layer}.intermediate.dense"
        wide = graph("BiasGelu", graph.int8_product(states, widen), graph.weight(f"{widen}.bias"))
        states = _add_and_norm(graph, wide, states, f"{layer}.output")
    return states


def _head(graph: Graph, value: str, name: str) -> str:
    return graph("Mul", graph.linear(value, f"heads.{name}"), torch.tensor(GAIN))


def export_encoder(network: Network, folder: Path) -> None:
    """Write the layers below the early exit, those above it, and the phrase head."""
    state, config, zero = network.state_dict(), network.bert.config, torch.tensor([0])
    state[_PLACES] = state[_PLACES][: WINDOW + 2]
    heads = config.num_attention_heads

    graph = Graph(state, "ids")
    places = graph("Slice", graph.weight(_PLACES), zero, graph("Shape", "ids", start=1), zero)
    kind = graph("Gather", graph.weight("bert.embeddings.token_type_embeddings.weight"), zero)
    words = graph.lookup("bert.embeddings.word_embeddings.weight", "ids")
    summed = graph("Add", words, graph("Add", places, kind))
    states = graph("LayerNormalization", summed, *_norm(graph, "bert.embeddings"), epsilon=_EPSILON)
    states = _layers(graph, states, range(EXIT_LAYER), heads)
    early = _head(graph, graph("Gather", states, zero[0], axis=1), "exit")
    graph.save(folder / "lower.onnx", states=states, toxic=early)

    graph = Graph(state, "states")
    states = _layers(graph, "states", range(EXIT_LAYER, config.num_hidden_layers), heads)
    sentence = _head(graph, graph("Gather", states, zero[0], axis=1), "sentence")
    edits = _head(graph, states, "edit")
    graph.save(folder / "upper.onnx", heads=sentence, edits=edits, words=states)

    graph = Graph(state, "ends")
    product = graph.int8_product("ends", "heads.phrase")
    logits = graph("Add", product, graph.weight("heads.phrase.bias"))
    odds = graph("LogSoftmax", graph("Mul", logits, torch.tensor(GAIN)))
    graph.save(folder / "phrases.onnx", odds=odds)


def export_screen(network: ScreenNetwork, folder: Path) -> None:
    """Write the trigram features, and the head that reads their maxima."""
    state = network.state_dict() | {"offsets": network.table()}
    graph = Graph(state, "ids")
    rows = graph("Flatten", graph.lookup("offsets", "ids"))
    graph.save(folder / "screen.onnx", features=graph.linear(rows, "features"))

    graph = Graph(state, "pooled")
    hidden = graph.linear(graph("Relu", "pooled"), "hidden")
    graph.save(folder / "screen_head.onnx", logits=graph.linear(graph("Relu", hidden), "output"))


def restore(network: Network, screen: ScreenNetwork, folder: Path) -> None:
    """Load an exported model into both networks, to train it further."""
    state = network.state_dict() | screen.state_dict()
    state["projection.weight"].zero_()  # The exported table already includes it.
    for path in folder.glob("*.onnx"):
        for name, weight in read_weights(path).items():
            state[name][: len(weight)] = weight
    state["offsets"] /= OFFSET_RATE
