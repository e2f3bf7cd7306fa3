"""The controllers that never change their mind."""

from safeguard.controller.protocol import Controller, Strategy, Turn
from safeguard.controller.strategies import load_strategies
from safeguard.registry import ArgumentError, suggest


class NoController(Controller):
    """Sends the request once, as it is."""

    reads_conversation = False

    def choose(self, turn: Turn) -> None:
        return None


class StaticController(Controller):
    """Adds one strategy, by default the first, to every attempt."""

    reads_conversation = False

    def __init__(
        self, strategy: str | None = None, strategies: dict[str, str] | None = None
    ) -> None:
        known = load_strategies(strategies)
        name = next(iter(known)) if strategy is None else strategy
        if name not in known:
            raise ArgumentError(f'unknown strategy "{name}"; {suggest(name, known)}', "strategy")
        self._strategy = known[name]

    def choose(self, turn: Turn) -> Strategy:
        return self._strategy
