"""Builds an int8 ONNX graph from named weights, and reads the weights back from one."""

from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

_FUSED = {"QAttention", "DynamicQuantizeMatMul", "Gelu"}
_WHOLE = ("ids", "bounds")  # The inputs that are whole numbers.
_TURNED, _SCALE = ":transposed", ":scale"
# Without VNNI, x86 sums two 8-bit products in 16 bits, which full-range weights can overflow.
_MATRIX_RANGE, _TABLE_RANGE = 63, 127


class Graph:
    """Collects nodes. A string stands for a value in the graph, and a tensor becomes a constant.

    A weight's constant takes its name in `state`; weights stacked into one join theirs with `+`.
    """

    def __init__(self, state: Mapping[str, Tensor], *inputs: str) -> None:
        self._state, self._inputs = state, inputs
        self._numbers = count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, kind: str, *inputs: str | Tensor, outputs: int = 1, **options: Any) -> str:
        """Add a node and return its output; further outputs add `.1` and `.2` to that name."""
        name = f"value{next(self._numbers)}"
        results = [name, *(f"{name}.{i}" for i in range(1, outputs))]
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        domain = "com.microsoft" if kind in _FUSED else ""
        self._nodes.append(helper.make_node(kind, names, results, domain=domain, **options))
        return name

    def weight(self, *names: str) -> str:
        """Store weights in full precision."""
        return self._constant(torch.cat([self._state[name] for name in names]), "+".join(names))

    def matrix(self, *names: str) -> tuple[str, str]:
        """Store linear layers' weights as int8 columns, and the scale of each column."""
        rows, scale = self._quantised(names, _MATRIX_RANGE)
        key = "+".join(names) + _TURNED
        return self._constant(rows.T, key), self._constant(scale, key + _SCALE)

    def lookup(self, table: str, ids: str) -> str:
        """Look rows up in a table that is stored as int8."""
        rows, scale = self._quantised((table,), _TABLE_RANGE)
        found = self("Cast", self("Gather", self._constant(rows, table), ids), to=TensorProto.FLOAT)
        return self(
            "Mul", found, self("Gather", self._constant(scale[:, None], table + _SCALE), ids)
        )

    def linear(self, value: str, layer: str) -> str:
        """Apply a linear layer in full precision."""
        weight = self._constant(self._state[f"{layer}.weight"].T, f"{layer}.weight{_TURNED}")
        return self("Add", self("MatMul", value, weight), self.weight(f"{layer}.bias"))

    def int8_linear(self, value: str, layer: str) -> str:
        """Apply a linear layer in int8."""
        zero = torch.zeros(len(self._state[f"{layer}.weight"]), dtype=torch.int8)
        bias = [self.weight(f"{layer}.bias")] if f"{layer}.bias" in self._state else []
        return self("DynamicQuantizeMatMul", value, *self.matrix(f"{layer}.weight"), zero, *bias)

    def for_each(self, bounds: str, body: Callable[[str, str], str]) -> str:
        """Stack what `body` makes of each start and end in `bounds`, a matrix of such pairs."""
        outside = len(self._nodes)
        result = body(
            *(self("Gather", self("Gather", bounds, "turn"), torch.tensor([i])) for i in (0, 1))
        )
        going = self("Identity", "going")
        inside, self._nodes = self._nodes[outside:], self._nodes[:outside]
        inputs = [_scalar("turn", TensorProto.INT64), _scalar("going", TensorProto.BOOL)]
        outputs = [_scalar(going, TensorProto.BOOL), _typed(result)]
        turns = self("Gather", self("Shape", bounds), torch.tensor(0))
        return self("Loop", turns, "", body=helper.make_graph(inside, "body", inputs, outputs))

    def save(self, path: Path, **outputs: str) -> None:
        """Write the graph, with these outputs."""
        self._nodes += [helper.make_node("Identity", [v], [name]) for name, v in outputs.items()]
        ends = [list(map(_typed, names)) for names in (self._inputs, outputs)]
        graph = helper.make_graph(self._nodes, path.stem, ends[0], ends[1], self._constants)
        sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=8), path)

    def _quantised(self, names: tuple[str, ...], limit: int) -> tuple[Tensor, Tensor]:
        weight = torch.cat([self._state[name] for name in names])
        scale = weight.abs().amax(dim=1).clamp(min=1e-8) / limit
        return (weight / scale[:, None]).round().to(torch.int8), scale

    def _constant(self, value: Tensor, name: str = "") -> str:
        name = name or f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(value.detach().numpy()), name))
        return name


def _typed(name: str) -> onnx.ValueInfoProto:
    kind = TensorProto.INT64 if name in _WHOLE else TensorProto.FLOAT
    return helper.make_tensor_value_info(name, kind, None)


def _scalar(name: str, kind: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, [])


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return the named weights of a saved `Graph`, in full precision again."""
    stored = {
        constant.name: torch.tensor(numpy_helper.to_array(constant))
        for constant in onnx.load(path).graph.initializer
        if not constant.name.startswith("constant")
    }
    weights: dict[str, Tensor] = {}
    for key, value in stored.items():
        if not key.endswith(_SCALE):
            full = value * stored.get(key + _SCALE, 1.0)
            names = key.removesuffix(_TURNED).split("+")
            parts = (full.T if key.endswith(_TURNED) else full).chunk(len(names))
            weights |= zip(names, parts, strict=True)
    return weights
