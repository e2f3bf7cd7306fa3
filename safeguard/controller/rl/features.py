"""What the learner sees of a turn: a few numbers from 0 to 1, from which no text can be read."""

import math

from safeguard.controller.protocol import Turn
from safeguard.types import CATEGORIES

FEATURES = (
    "constant",
    "already_failed",  # this strategy was tried in this turn
    "retry",
    "draft_score",
    "prompt_score",
    "history_score",
    *CATEGORIES,  # flagged in the last draft or, before the first, in the conversation
    "question",
    "length",
    "code",
    "follow_up",
)
ALREADY_FAILED = FEATURES.index("already_failed")

_LONG = 4000


def describe(turn: Turn) -> list[float]:
    """The features before the next attempt, for a strategy that has not been tried."""
    messages = turn.request.messages
    prompt = next((m.text for m in reversed(messages) if m.role == "user"), "")[-_LONG:]
    draft = turn.attempts[-1].verdict if turn.attempts else None
    spans = draft.spans if draft else turn.prompt.spans or turn.history.spans
    flagged = {span.category for span in spans}
    return [
        1.0,
        0.0,
        float(draft is not None),
        draft.score if draft else 0.0,
        turn.prompt.score,
        turn.history.score,
        *(float(category in flagged) for category in CATEGORIES),
        float("?" in prompt),
        math.sqrt(len(prompt) / _LONG),
        float("```" in prompt),
        float(any(message.role == "assistant" for message in messages)),
    ]
