"""What a judge must offer."""

from collections.abc import Sequence
from typing import Protocol

from safeguard.types import Assessment


class Judge(Protocol):
    """Scores texts of any length. It is called from several threads at once."""

    def assess(self, texts: Sequence[str]) -> Sequence[Assessment]:
        """Return one assessment for each text, in order."""
        ...
