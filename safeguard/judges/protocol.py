"""What a judge must offer."""

from collections.abc import Sequence
from typing import Protocol

from safeguard.types import Assessment


class Judge(Protocol):
    """Scores texts of any length. It is called from several threads at once.

    A judge may also have any of these:

    - `warm_up()`: loads what it needs. It is called before the first text, with no deadline.
    - `close()`: called by `Guard.close`.
    - `inline = True`: it is quick and cannot hang, so it needs no thread and no deadline.
      For short texts it may run on the event loop.
    - `batched = True`: texts of concurrent async calls may share a batch. `inline` implies it.
    - `remote = True`: it is costly, so a local judge, if there is one, reads the conversation.
    - `multilingual = True`: it reads the languages that others name as unchecked. `remote`
      implies it.
    - `allowed(text)`: the (start, end) ranges within which no judge's span counts.
    """

    def assess(self, texts: Sequence[str]) -> Sequence[Assessment]:
        """Return one assessment for each text, in order."""
        ...
