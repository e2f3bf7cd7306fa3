"""One part of a streamed reply: what has arrived, and how much of it may leave."""

import sys
from collections.abc import Sequence

from safeguard.text.edits import Patch, clip, patched, skip_spaces
from safeguard.text.sentences import MAX_SENTENCE, Sentence, Splitter
from safeguard.wire import Kind, Part


class Lane:
    """Offsets count in the provider's text. `cleared <= decided <= size`."""

    def __init__(self, part: Part, whole: bool, unchecked: Sequence[str] = ()) -> None:
        self.part, self.unchecked = part, unchecked
        # Judged in one piece when it ends, not sentence by sentence.
        self.whole = whole or part.signed or part.kind not in (Kind.PROSE, Kind.REASONING)
        self.streamed = True  # False for a text that an event states whole
        self.open = True  # more text is expected
        self.dropped = False
        self.size = self.decided = 0
        self.cleared = -1  # Below zero, even the empty delta that opens the part waits.
        self.sentences: list[Sentence] = []  # complete, and not yet decided
        self.patches: list[Patch] = []
        self.tail = ""  # the end of the text as decided, for context
        self.resumed = False  # the next sentence may have begun before a break
        self._chunks: list[str] = []
        self._splitter, self._base = Splitter(), 0
        self._buffer, self._origin = "", 0  # the text from `_origin` on
        self._after_removal = False
        self._first_patch = 0

    @property
    def text(self) -> str:
        self._chunks = ["".join(self._chunks)]
        return self._chunks[0]

    @property
    def result(self) -> str:
        """The cleared text, as the caller gets it."""
        cleared = max(self.cleared, 0)
        return patched(self.text[:cleared], clip(self.patches, 0, 0, cleared)[0])

    def add(self, text: str) -> bool:
        """Take more text. True if there is now something to decide."""
        self._chunks.append(text)
        self.size += len(text)
        if self.dropped:
            self.decided = self.cleared = self.size
            return False
        if not self.open:
            self.open, self.resumed = True, True
            self._splitter, self._base = Splitter(), self.size - len(text)
        if self.whole:
            return False
        self._buffer += text
        if found := self._splitter.feed(text):
            self._queue(found)
        return self._base + self._splitter.settled > self.decided

    def end(self) -> None:
        self.open = False
        if not (self.whole or self.dropped):
            self._queue(self._splitter.feed("", final=True))

    def _queue(self, found: list[Sentence]) -> None:
        if base := self._base:
            found = [s._replace(start=base + s.start, end=base + s.end) for s in found]
        self.sentences += found

    def read(self, start: int, end: int) -> str:
        return self._buffer[start - self._origin : end - self._origin]

    def skip_to(self, at: int) -> None:
        """Decide the markers and white space before `at`."""
        gap = self.read(self.decided, at)
        if self._after_removal and (spaces := skip_spaces(gap, 0)):
            self.patches.append((self.decided, self.decided + spaces, ""))
            gap = gap[spaces:]
        self._after_removal &= not gap
        self.tail, self.decided = (self.tail + gap)[-MAX_SENTENCE:], at

    def take(self, end: int, new: str | None = None, removed: bool = False) -> None:
        """Decide the sentence that runs up to `end`: it stays, or `new` replaces it."""
        if new is not None:
            self.patches.append((self.decided, end, new))
        kept = self.read(self.decided, end) if new is None else new
        self.tail, self.decided = (self.tail + kept)[-MAX_SENTENCE:], end
        self._after_removal, self.resumed = removed, False

    def catch_up(self) -> None:
        """Decide what follows the last sentence, and let go of the text that is decided."""
        self.skip_to(self._base + self._splitter.settled)
        self._buffer, self._origin = self.read(self.decided, self.size), self.decided

    def drop(self) -> None:
        self.patches.append((self.decided, sys.maxsize, ""))
        self.dropped, self.decided, self.cleared = True, self.size, self.size

    def render(self, start: int, text: str) -> str:
        """What a cleared delta becomes. Call this in the order of the text."""
        patches, self._first_patch = clip(self.patches, self._first_patch, start, len(text))
        return patched(text, patches) if patches else text
