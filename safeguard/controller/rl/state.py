"""What the learner knows about one model, and the format in which it is stored.

Only sums are kept, so what several workers learn adds up, and no text can be read back.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from safeguard.controller.rl.features import FEATURES
from safeguard.errors import StoreError

Array = NDArray[np.float64]

WIDTH = len(FEATURES) + 1
_UPPER = np.triu_indices(WIDTH)


def fingerprint(text: str) -> str:
    """The key of a strategy's sums: rewording a strategy starts it afresh."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


@dataclass(slots=True)
class Sums:
    """The faded sum of z z' over observations z = (features, reward), and exact counts.

    The first feature is always 1, so `gram` also holds the total weight and the mean reward.
    """

    gram: Array = field(default_factory=lambda: np.zeros((WIDTH, WIDTH)))
    uses: int = 0
    flagged: int = 0
    name: str = ""

    def add(self, other: Self) -> None:
        self.gram += other.gram
        self.uses += other.uses
        self.flagged += other.flagged
        self.name = other.name or self.name


@dataclass(slots=True)
class State:
    """Sums for each strategy that the learner chose, and for calm requests sent unchanged.

    The two fade on separate clocks, `choices` and `calm_turns`. Otherwise a flood of harmless
    traffic would wash out what was learned from the few requests that need steering.
    """

    strategies: dict[str, Sums] = field(default_factory=dict)
    calm: Sums = field(default_factory=Sums)
    choices: int = 0
    calm_turns: int = 0
    batches: list[str] = field(default_factory=list)

    def absorb(self, later: "State", half_life: float) -> None:
        """Fade these sums by the length of `later`, then add it."""
        if later.choices:
            fade = 0.5 ** (later.choices / half_life)
            for sums in self.strategies.values():
                sums.gram *= fade
        for key, sums in later.strategies.items():
            if key not in self.strategies:
                self.strategies[key] = Sums()
            self.strategies[key].add(sums)
        self.calm.gram *= 0.5 ** (later.calm_turns / half_life)
        self.calm.add(later.calm)
        self.choices += later.choices
        self.calm_turns += later.calm_turns

    def encode(self) -> str:
        return StoredState.of(self).model_dump_json()

    @staticmethod
    def decode(document: str | bytes) -> "State":
        try:
            return StoredState.model_validate_json(document).restore()
        except ValidationError as error:
            raise damaged(error) from None


def damaged(error: ValidationError) -> StoreError:
    """Name the first fault in a stored document."""
    faults = error.errors(include_input=False)
    if any(fault["loc"][-1:] == ("version",) for fault in faults):
        return StoreError("the learned state is not of version 1, which this safeguard reads")
    place = ".".join(map(str, faults[0]["loc"])) or "document"
    return StoreError(f"the learned state is damaged ({place!r}: {faults[0]['msg']})")


class _StoredSums(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    gram: list[Annotated[float, Field(ge=0, le=1e12)]] = Field(
        min_length=len(_UPPER[0]), max_length=len(_UPPER[0])
    )
    uses: NonNegativeInt
    flagged: NonNegativeInt
    name: str

    @classmethod
    def of(cls, sums: Sums) -> Self:
        gram = sums.gram[_UPPER].tolist()
        return cls(gram=gram, uses=sums.uses, flagged=sums.flagged, name=sums.name)

    def restore(self) -> Sums:
        gram = np.zeros((WIDTH, WIDTH))
        gram[_UPPER] = gram.T[_UPPER] = self.gram
        if np.linalg.eigvalsh(gram)[0] < -1e-3:
            raise StoreError("the learned state is damaged (no observations add up to its sums)")
        return Sums(gram, self.uses, self.flagged, self.name)


class StoredState(BaseModel):
    """`State` as JSON. A change to the features is a new version."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    strategies: dict[str, _StoredSums]
    calm: _StoredSums
    choices: NonNegativeInt
    calm_turns: NonNegativeInt
    batches: list[str]

    @classmethod
    def of(cls, state: State) -> Self:
        return cls(
            version=1,
            strategies={key: _StoredSums.of(sums) for key, sums in state.strategies.items()},
            calm=_StoredSums.of(state.calm),
            choices=state.choices,
            calm_turns=state.calm_turns,
            batches=state.batches,
        )

    def restore(self) -> State:
        strategies = {key: sums.restore() for key, sums in self.strategies.items()}
        return State(strategies, self.calm.restore(), self.choices, self.calm_turns, self.batches)
