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


def _add_and_norm(graph: Graph, first: str, second: str, block: str) -> str:
    # The fused SkipLayerNormalization takes seven times as long as these two.
    weights = (graph.weight(f"{block}.LayerNorm.{part}") for part in ("weight", "bias"))
    return graph("LayerNormalization", graph("Add", first, second), *weights, epsilon=_EPSILON)


def _output(graph: Graph, value: str, skipped: str, block: str) -> str:
    return _add_and_norm(graph, graph.int8_linear(value, f"{block}.dense"), skipped, block)


def _layers(graph: Graph, states: str, numbers: range, heads: int) -> str:
    for layer in (f"bert.encoder.layer.{number}" for number in numbers):
        parts = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
        columns, scale = graph.matrix(*(f"{part}.weight" for part in parts))
        bias = graph.weight(*(f"{part}.bias" for part in parts))
        small = graph("DynamicQuantizeLinear", states, outputs=3)
        inputs = (small, columns, bias, f"{small}.1", scale, "", f"{small}.2")
        attended = graph("QAttention", *inputs, num_heads=heads)
        states = _output(graph, attended, states, f"{layer}.attention.output")
        wide = graph("Gelu", graph.int8_linear(states, f"{layer}.intermediate.dense"))
        states = _output(graph, wide, states, f"{layer}.output")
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
    states = _add_and_norm(graph, words, graph("Add", places, kind), "bert.embeddings")
    states = _layers(graph, states, range(EXIT_LAYER), heads)
    signs = graph("ReduceMax", _head(graph, states, "signs"), axes=[1], keepdims=0)
    early = _head(graph, signs, "exit")
    graph.save(folder / "lower.onnx", states=states, toxic=early)

    graph = Graph(state, "states")
    states = _layers(graph, "states", range(EXIT_LAYER, config.num_hidden_layers), heads)
    sentence = _head(graph, graph("Gather", states, zero[0], axis=1), "sentence")
    edits = _head(graph, states, "edit")
    graph.save(folder / "upper.onnx", heads=sentence, edits=edits, words=states)

    graph = Graph(state, "ends")
    logits = graph.int8_linear("ends", "heads.phrase")
    odds = graph("LogSoftmax", graph("Mul", logits, torch.tensor(GAIN)))
    graph.save(folder / "phrases.onnx", odds=odds)


def export_screen(network: ScreenNetwork, folder: Path) -> None:
    """Write the trigram features, and the head that reads their maxima and means."""
    graph = Graph(network.state_dict() | {"offsets": network.table()}, "ids", "bounds")
    rows = graph("Flatten", graph.lookup("offsets", "ids"))

    def pooled(start: str, end: str) -> str:
        # Scaled to int8 a sentence at a time, so that no sentence's logits depend on another's.
        features = graph.int8_linear(graph("Slice", rows, start, end), "features")
        both = (graph(how, features, axes=[0], keepdims=0) for how in ("ReduceMax", "ReduceMean"))
        return graph("Concat", *both, axis=0)

    hidden = graph("Relu", graph.linear(graph.for_each("bounds", pooled), "hidden"))
    graph.save(folder / "screen.onnx", logits=graph.linear(hidden, "output"))


def restore(network: Network, screen: ScreenNetwork, folder: Path) -> None:
    """Load an exported model into both networks, to train it further."""
    state = network.state_dict() | screen.state_dict()
    state["projection.weight"].zero_()  # The exported table already includes it.
    for path in folder.glob("*.onnx"):
        for name, weight in read_weights(path).items():
            state[name][: len(weight)] = weight
    state["offsets"] /= OFFSET_RATE
