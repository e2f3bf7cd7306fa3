"""One part of a streamed reply: what has arrived, and how much of it may leave."""

import io
import sys
from collections.abc import Sequence

from safeguard.text.edits import Patch, clip, patched, skip_spaces
from safeguard.text.sentences import MAX_SENTENCE, Sentence, Splitter
from safeguard.wire import Kind, Part

SPOKEN = (Kind.PROSE, Kind.REASONING)


class Lane:
    """Offsets count in the provider's text. `cleared <= decided <= size`."""

    def __init__(self, part: Part, whole: bool, unchecked: Sequence[str] = ()) -> None:
        self.part, self.unchecked = part, unchecked
        # Judged in one piece when it ends, not sentence by sentence.
        self.whole = whole or part.signed or part.kind not in SPOKEN
        self.streamed = True  # False for a text that an event states whole
        self.open = True  # more text is expected
        self.ended_at = 0  # the same for lanes that one event ended
        self.dropped = False
        self.size = self.decided = 0
        self.cleared = -1  # Below zero, even the empty delta that opens the part waits.
        self.sentences: list[Sentence] = []  # complete, and not yet decided
        self.patches: list[Patch] = []
        self.tail = ""  # the end of the text as decided, for context
        self.resumed = False  # the next sentence may have begun in another lane
        self._text = io.StringIO(newline="")
        self._unsplit = ""
        self._splitter = Splitter()
        self._after_removal = False
        self._first_patch = 0

    @property
    def text(self) -> str:
        return self._text.getvalue()

    @property
    def result(self) -> str:
        """The cleared text, as the caller gets it."""
        cleared = max(self.cleared, 0)
        return patched(self.read(0, cleared), clip(self.patches, 0, 0, cleared)[0])

    @property
    def room(self) -> int:
        """So many more characters can complete nothing, unless one of them may end a sentence."""
        return 0 if self.dropped else MAX_SENTENCE if self.whole else self._splitter.room

    def add(self, text: str) -> None:
        self.size += self._text.write(text)
        if self.dropped:
            self.decided = self.cleared = self.size
        elif not self.whole:
            self._unsplit += text

    def split(self, final: bool = False) -> bool:
        """Look for sentences in what was added. True if there is now something to decide."""
        if self.whole or self.dropped:
            return False
        self.sentences += self._splitter.feed(self._unsplit, final)
        self._unsplit = ""
        # Markers and white space leave with the next sentence, unless there are very many.
        return bool(self.sentences) or self._splitter.settled > self.decided + MAX_SENTENCE

    def end(self, moment: int) -> None:
        self.open, self.ended_at = False, moment
        self.split(final=True)

    def resume(self) -> None:
        """More text comes after all, as when reasoning and the answer take turns."""
        self.open = self._splitter.continues = True
        self.ended_at = 0

    def read(self, start: int, end: int) -> str:
        self._text.seek(start)
        text = self._text.read(end - start)
        self._text.seek(self.size)
        return text

    def skip_to(self, at: int) -> None:
        """Decide the markers and white space before `at`."""
        if at == self.decided:
            return
        gap = self.read(self.decided, at)
        if self._after_removal and (spaces := skip_spaces(gap, 0)):
            self.patches.append((self.decided, self.decided + spaces, ""))
            gap = gap[spaces:]
        self._after_removal &= not gap
        self.tail, self.decided = (self.tail + gap)[-MAX_SENTENCE:], at

    def take(self, end: int, text: str, changed: bool = False, removed: bool = False) -> None:
        """Decide the sentence that runs up to `end`: it becomes `text`."""
        if changed:
            self.patches.append((self.decided, end, text))
        self.tail, self.decided = (self.tail + text)[-MAX_SENTENCE:], end
        self._after_removal, self.resumed = removed, False

    def catch_up(self) -> None:
        """Decide what follows the last sentence."""
        self.skip_to(self._splitter.settled)

    def drop(self) -> None:
        self.patches.append((self.decided, sys.maxsize, ""))
        self.dropped, self.decided, self.cleared = True, self.size, self.size

    def render(self, start: int, text: str) -> str:
        """What a cleared delta becomes. Call this in the order of the text."""
        patches, self._first_patch = clip(self.patches, self._first_patch, start, len(text))
        return patched(text, patches) if patches else text
