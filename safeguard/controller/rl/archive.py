"""A store's contents for people: summarised, exported to a file, or imported from one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from safeguard.controller.rl.bandit import NOISE, Posterior
from safeguard.controller.rl.ledger import MAX_MODELS
from safeguard.controller.rl.state import State, StoredState, damaged
from safeguard.controller.rl.stores import Store
from safeguard.errors import StoreError

MAX_FILE_BYTES = 64 * 2**20
UNTOUCHED = "(calm, unchanged)"


@dataclass(frozen=True, slots=True)
class Standing:
    """What one strategy has earned with one model."""

    model: str
    strategy: str
    fingerprint: str
    uses: int
    flagged: int
    reward: float
    uncertainty: float


class _Export(BaseModel):
    version: Literal[1]
    models: dict[str, StoredState]


def read(store: Store) -> dict[str, State]:
    return {model: State.decode(document) for model, document in sorted(store.load().items())}


def standings(model: str, state: State) -> Iterator[Standing]:
    """Best first, then the calm requests that went out unchanged.

    Strategies meet different requests, so their raw means cannot be compared. Each reward is
    instead the one expected for the same request: the average of those that the learner handled.
    """
    if sums := [*state.strategies.values()]:
        totals = np.sum([each.gram[0, :-1] for each in sums], axis=0)
        average = np.tile(totals / max(totals[0], 1e-9), (len(sums), 1))
        means, errors = Posterior(sums).predict(average)
        rows = zip(means.clip(0, 1).tolist(), errors.tolist(), state.strategies, strict=True)
        for mean, error, key in sorted(rows, reverse=True):
            each = state.strategies[key]
            yield Standing(model, each.name, key, each.uses, each.flagged, mean, error)
    calm = state.calm
    if (weight := float(calm.gram[0, 0])) > 0:
        mean, error = float(calm.gram[0, -1]) / weight, NOISE / (1 + weight) ** 0.5
        yield Standing(model, UNTOUCHED, "", calm.uses, calm.flagged, mean, error)


def export_state(store: Store) -> str:
    """Everything in the store's namespace, as one JSON document."""
    models = {model: StoredState.of(state) for model, state in read(store).items()}
    return _Export(version=1, models=models).model_dump_json()


def import_state(store: Store, path: Path, *, replace: bool = False) -> list[str]:
    """Put an exported file into the store, and return its models. Nothing is written on a fault."""
    states = _read_export(path)
    if (taken := sorted(read(store).keys() & states)) and not replace:
        raise StoreError(f"the store has already learned about {taken[0]!r}; pass --replace")
    for model, state in states.items():
        store.update(model, partial(lambda state, _: state.encode(), state))
    return [*states]


def _read_export(path: Path) -> dict[str, State]:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    try:
        if len(content) > MAX_FILE_BYTES:
            raise StoreError(f"an export is at most {MAX_FILE_BYTES // 2**20} MB")
        try:
            models = _Export.model_validate_json(content.decode("utf-8-sig")).models
        except UnicodeDecodeError:
            raise StoreError("not UTF-8 text; save the file as UTF-8") from None
        except ValidationError as error:
            raise damaged(error) from None
        if len(models) > MAX_MODELS:
            raise StoreError(f"an export holds at most {MAX_MODELS} models")
        return {model: stored.restore() for model, stored in models.items()}
    except StoreError as error:
        raise StoreError(f"{path}: {error}") from None
