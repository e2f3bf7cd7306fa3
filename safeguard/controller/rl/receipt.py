"""A report's id under the RL controller. It carries all that later feedback needs.

Any worker can therefore take the feedback, at any time, and nothing is kept for each reply.
"""

import base64
import re
from typing import NamedTuple, Self

from safeguard.controller.rl.features import FEATURES
from safeguard.errors import SafeguardError

_VERSION = 1
_KEY_BYTES = 8


class Choice(NamedTuple):
    """The situation in which a strategy was used."""

    model: str
    strategy: str  # its fingerprint
    features: list[float]
    calm: bool  # the first attempt, in a conversation with nothing flagged
    chosen: bool  # False when the request went out unchanged without asking the learner

    def receipt(self, turn_id: str) -> str:
        levels = [round(255 * value) for value in self.features]
        head = bytes([_VERSION, self.calm, self.chosen, *levels]) + bytes.fromhex(self.strategy)
        packed = base64.urlsafe_b64encode(head + self.model.encode())
        return f"{turn_id}.{packed.decode().rstrip('=')}"

    @classmethod
    def from_receipt(cls, receipt: str) -> Self | None:
        """None for a reply that the controller had no part in, as in observe mode."""
        if re.fullmatch("[0-9a-f]{24}", receipt):
            return None
        count = len(FEATURES)
        try:
            _, packed = receipt.split(".")
            data = base64.b64decode(packed + "=" * (-len(packed) % 4), b"-_", validate=True)
            version, calm, chosen, *levels = data[: 3 + count]
            key, model = data[3 + count :][:_KEY_BYTES], data[3 + count + _KEY_BYTES :]
            if version == _VERSION and len(key) == _KEY_BYTES and levels[0] == 255:
                features = [level / 255 for level in levels]
                return cls(model.decode(), key.hex(), features, bool(calm), bool(chosen))
        except ValueError:
            pass
        raise SafeguardError("this is not the id of a report; pass safeguard.report(reply).id")
