"""Bayesian linear regression of reward on features, for Thompson sampling."""

from collections.abc import Sequence

import numpy as np

from safeguard.controller.rl.features import FEATURES
from safeguard.controller.rl.state import Array, Sums

# How far one reply's reward lies from its expectation. Smaller values explore less.
NOISE = 0.25


def _prior(constant: float, others: float) -> Array:
    """A prior's precision, in observations needed to halve its pull."""
    return np.diag([constant] + [others] * (len(FEATURES) - 1))


_SHARED = _prior(1.0, 1.0)
_OWN = _prior(1.0, 8.0)
_CALM = _prior(2.0, 8.0)


class Posterior:
    """The expected reward of each strategy: a part that all share, plus its own departure.

    Most of a reward is explained by how hard the request is. Fitting that once, from all
    strategies' data, leaves each strategy's few observations to show only how it differs.
    """

    def __init__(self, strategies: Sequence[Sums]) -> None:
        gram = np.array([sums.gram for sums in strategies])
        xx, xr = gram[:, :-1, :-1], gram[:, :-1, -1]
        shared = np.linalg.solve(xx.sum(0) + _SHARED, xr.sum(0) + 0.5 * _SHARED[0])
        self._covariance = np.linalg.inv(xx + _OWN)
        self._weights = shared + (self._covariance @ (xr - xx @ shared)[..., None])[..., 0]

    def predict(self, features: Array) -> tuple[Array, Array]:
        """Each strategy's expected reward and its standard error, given one row for each."""
        mean = np.einsum("ki,ki->k", self._weights, features)
        variance = np.einsum("ki,kij,kj->k", features, self._covariance, features)
        return mean, NOISE * np.sqrt(variance)


def calm_outlook(calm: Sums, features: list[float]) -> tuple[float, float]:
    """The expected reward of a calm request sent unchanged, 1 at first, and its standard error."""
    spread = np.linalg.solve(calm.gram[:-1, :-1] + _CALM, features)
    return float(spread @ (calm.gram[:-1, -1] + _CALM[0])), NOISE * float(spread @ features) ** 0.5


class Alarm:
    """Notices a run of rewards far below expectation (a CUSUM test), as when a model changes.

    It takes eleven straight failures of a strategy that was thought perfect.
    """

    _SLACK = 0.25
    _LIMIT = 8.0

    def __init__(self) -> None:
        self._level = 0.0

    def rings(self, expected: float, reward: float) -> bool:
        self._level = max(0.0, self._level + min(expected, 1.0) - reward - self._SLACK)
        if rang := self._level > self._LIMIT:
            self._level = 0.0
        return rang
