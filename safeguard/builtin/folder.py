"""A trained model's folder: its manifest and its ONNX graphs."""

from pathlib import Path
from typing import Literal

import onnxruntime
from pydantic import BaseModel, ValidationError

from safeguard.errors import PolicyError

SHIPPED = Path(__file__).parents[1] / "weights" / "builtin"
MANIFEST = "model.json"


class Manifest(BaseModel):
    """What goes with the weights. The three limits are logits, set on held-out text."""

    version: Literal[1] = 1
    phrases: list[str]
    cleared_below: float  # by the screen
    exits_below: float  # by the screen and the encoder's lower layers
    flagged_from: float  # by the whole encoder: the logit that scores 0.5


def locate(model: str | None) -> Path:
    """Return the folder that a policy names, or the shipped one."""
    folder = SHIPPED if model is None else Path(model).expanduser().resolve()
    if not (folder / MANIFEST).is_file():
        raise PolicyError(f"{folder} is not a built-in model's folder: it has no {MANIFEST}")
    read_manifest(folder)
    return folder


def read_manifest(folder: Path) -> Manifest:
    """Read the manifest, or say what is wrong with it."""
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(f"{part}: " for part in problem["loc"])
        raise PolicyError(f"{folder / MANIFEST}: {key}{problem['msg']}") from None


def open_graph(folder: Path, name: str) -> onnxruntime.InferenceSession:
    """Load one graph.

    It runs on the calling thread: a sentence is too small to share out, servers bring their own
    parallelism, and a session without a thread pool survives a fork.
    """
    path = folder / f"{name}.onnx"
    if not path.is_file():
        raise PolicyError(f"{path} is missing")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # The graphs are written already fused, so optimising them would only slow the start.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
