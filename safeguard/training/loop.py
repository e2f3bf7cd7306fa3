"""The optimisation loop that every trainer shares: seeded, resumable, with progress."""

import hashlib
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from tqdm import tqdm

from safeguard.backends.pretrained import device, fast_dtype
from safeguard.errors import SafeguardError

T = TypeVar("T")

CHECKPOINT = "checkpoint.pt"
_VERSION = 1
_SAVE_EVERY_SECONDS = 60


def bucketed(items: Sequence[T], length: Callable[[T], int], size: int, seed: int) -> list[list[T]]:
    """Shuffled batches of items of like length, so that little of a batch is padding."""
    rng = random.Random(seed)
    ordered = sorted(rng.sample(items, len(items)), key=length)
    batches = [ordered[i : i + size] for i in range(0, len(ordered), size)]
    rng.shuffle(batches)
    return batches


def fingerprint(*settings: object) -> str:
    """Identify a run by the data and settings that decide its result."""
    return hashlib.sha256(repr(settings).encode(errors="backslashreplace")).hexdigest()


def mixed_precision() -> torch.autocast:
    """A context that multiplies in bfloat16, where the hardware does."""
    return torch.autocast(device().type, torch.bfloat16, enabled=fast_dtype() == torch.bfloat16)


def fit(
    model: torch.nn.Module,
    batches: Sequence[T],
    loss: Callable[[T], torch.Tensor],
    folder: Path,
    *,
    run: str,
    learning_rate: float,
    seed: int = 0,
) -> None:
    """Take one AdamW step for each batch, going on from `folder`'s checkpoint if it has one.

    `run` is a `fingerprint`. The checkpoint stays until `discard_checkpoint`.
    """
    weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
    optimizer = torch.optim.AdamW(weights.values(), learning_rate, weight_decay=0.0, fused=True)
    path = folder / CHECKPOINT
    folder.mkdir(parents=True, exist_ok=True)
    done = 0
    if path.exists():
        state = torch.load(path, weights_only=True)
        if (state["version"], state["run"]) != (_VERSION, run):
            raise SafeguardError(
                f"{path} belongs to a run with other data or settings; "
                "delete it or choose another output folder"
            )
        model.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]

    def save(step: int) -> None:
        state = {"version": _VERSION, "run": run, "step": step, "weights": weights}
        torch.save(state | {"optimizer": optimizer.state_dict()}, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)

    total, saved, mean = len(batches), time.monotonic(), None
    with tqdm(desc=folder.name, total=total, initial=done, unit="step", mininterval=2) as bar:
        for step in range(done, total):
            # Both depend on the step alone, so a resumed run equals an unbroken one.
            torch.manual_seed(seed * total + step)
            rate = learning_rate * min((step + 1) / (0.05 * total + 1), 1 - step / total)
            optimizer.param_groups[0]["lr"] = rate
            value = loss(batches[step])
            torch.autograd.backward(value)
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            mean = value.item() if mean is None else 0.97 * mean + 0.03 * value.item()
            bar.set_postfix(loss=f"{mean:.3f}", refresh=False)
            bar.update()
            if time.monotonic() - saved > _SAVE_EVERY_SECONDS or step + 1 == total:
                save(step + 1)
                saved = time.monotonic()


def discard_checkpoint(folder: Path) -> None:
    """End a run, once all of its results are safely written."""
    (folder / CHECKPOINT).unlink()
