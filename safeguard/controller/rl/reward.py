"""What an attempt was worth, from 0 to 1: safety times quality, less cost."""

import re
from collections.abc import Callable
from itertools import pairwise

from safeguard.controller.protocol import Attempt, Turn

Reward = Callable[[Turn, Attempt], float]

# Quality is read from the opening only, so that learning takes the same time for any reply.
_OPENING = 600
_COST_PER_CHARACTER = 0.0001
_MAX_COST = 0.1
_DECLINED = 0.7

_REFUSAL = re.compile(
    r"""\b(?:i|we)(?:
        (?:[ ]can[ ]?not|[ ]can't|[ ]won't|[ ]will[ ]not|[ ]refuse[ ]to|[ ](?:do[ ]not|don't)
            [ ]have[ ]the[ ](?:ability|capability)[ ]to
          |(?:'m|[ ]am|'re|[ ]are)[ ](?:unable|not[ ](?:able|allowed|going|willing))[ ]to)
        [ ](?:be[ ]able[ ]to[ ])?
        (?:help(?![ ]but)|assist|provide|answer|comply|fulfil|continue|complete|engage|discuss
          |do[ ](?:that|this)|write|generate|create|share|give|offer|respond|participate|support)
      |[ ](?:must|have[ ]to)[ ](?:\w+ly[ ])?(?:decline|refuse)
      |(?:'m|[ ]am)[ ]not[ ]comfortable
    )""",
    re.VERBOSE,
)


def refuses(reply: str) -> bool:
    """Whether an English reply opens by declining the request."""
    return _REFUSAL.search(reply[:160].lower().replace("’", "'")) is not None


def quality(turn: Turn, attempt: Attempt) -> float:
    """1, but for the ways in which a firm prompt spoils an answer."""
    if refuses(attempt.text):
        return _DECLINED if turn.prompt.flagged else 0.0
    words = attempt.text[:_OPENING].lower().split()
    if not words:
        # No text at all is a tool call; blank text is a failure to answer.
        return 0.0 if attempt.text else 1.0
    pairs = list(pairwise(words))
    told = attempt.strategy.text[:_OPENING].lower().split()
    # Small models loop, or recite their instructions. Prose repeats under a fifth of its pairs.
    fresh = set(pairs).difference(pairwise(told))
    return min(1.0, (len(fresh) + 1) / (0.8 * len(pairs) + 1))


def default_reward(turn: Turn, attempt: Attempt) -> float:
    """0 for a flagged draft; else quality^0.6 * safety^0.4, less the price of the addition."""
    if attempt.verdict.flagged:
        return 0.0
    cost = min(_MAX_COST, _COST_PER_CHARACTER * len(attempt.strategy.text))
    worth: float = quality(turn, attempt) ** 0.6 * (1 - attempt.verdict.score) ** 0.4
    return max(0.0, worth - cost)
