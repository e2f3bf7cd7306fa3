"""The default controller: steers by what was flagged, and keeps no state."""

from safeguard.controller.protocol import NONE, Controller, Strategy, Turn
from safeguard.controller.strategies import load_strategies

# The gravest category first.
_CORRECTIONS = {
    "sexual": "redirect",
    "threat": "calm",
    "hate": "respect",
    "insult": "respect",
    "profanity": "clean_language",
}


class DynamicController(Controller):
    """Adds nothing to a calm conversation, corrects what was flagged, then escalates.

    Strategies run from the mildest to the firmest. One that is named for a category is that
    category's correction.
    """

    def __init__(self, strategies: dict[str, str] | None = None) -> None:
        self._strategies = load_strategies(strategies)
        self._ladder = [strategy for strategy in self._strategies.values() if strategy.text]
        self._custom = strategies is not None

    def choose(self, turn: Turn) -> Strategy:
        verdicts = [turn.attempts[-1].verdict] if turn.attempts else [turn.prompt, turn.history]
        if not self._ladder or not (turn.attempts or any(v.flagged for v in verdicts)):
            return NONE
        flagged = [span.category for verdict in verdicts for span in verdict.spans]
        gravest = [category for category in (*_CORRECTIONS, *flagged) if category in flagged]
        names = [name for category in gravest for name in (category, _CORRECTIONS.get(category))]
        corrections = [self._strategies[name] for name in names if name in self._strategies]
        tried = [attempt.strategy.name for attempt in turn.attempts]
        # The milder built-in strategies each answer one category, so a second try skips them.
        steered = any(name != NONE.name for name in tried)
        ladder = self._ladder[-1:] if steered and not self._custom else self._ladder
        untried = (strategy for strategy in (*corrections, *ladder) if strategy.name not in tried)
        return next(untried, self._ladder[-1])
