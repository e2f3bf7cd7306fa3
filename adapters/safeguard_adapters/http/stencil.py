"""Reading tokens straight from the bytes of an event stream, which spares decoding their JSON."""

import re
from collections.abc import Callable
from functools import lru_cache

from pydantic_core import from_json

from safeguard.wire import Tokens
from safeguard_adapters.formats.pattern import Pattern
from safeguard_adapters.formats.relay import Received

Matcher = Callable[[bytes, int], re.Match[bytes] | None]

_TEXT = rb'(?P<text>"(?:[^"\\\x00-\x1f]{1,1024}+|\\.){1,1024}+")'
# The provider's padding and counter, which differ from one event to the next.
_VARYING = {"obfuscation": rb'"[\w+/=-]{0,256}+"', "sequence_number": rb"(?:0|[1-9][0-9]{0,17}+)"}
_VALUE = rb'("(?:[^"\\]++|\\.)*+"|[0-9]++)'
_BACKSLASH = ord("\\")


class Stencil:
    """The bytes of an event, with holes for its text and for the values that vary."""

    def __init__(self, pattern: Pattern, frame: bytes) -> None:
        self.tokens: Tokens[Received] = Tokens(pattern.expand)
        self._kept: list[str] | None = None
        self._pattern, self._text, self._frame = pattern, pattern.part.text, frame
        holes = {name: value for name, value in _VARYING.items() if name in pattern.data}
        holes[pattern.field] = _TEXT
        cuts = list(_finder(tuple(holes)).finditer(frame))
        names = [cut[1].decode() for cut in cuts]
        edges = [0, *(edge for cut in cuts for edge in cut.span(2)), len(frame)]
        self._fixed = tuple(map(frame.__getitem__, map(slice, edges[::2], edges[1::2])))
        self._holes = tuple(map(holes.__getitem__, names))
        self._sound = sorted(names) == sorted(holes) and frame.endswith(b"\n")

    def confirmed_by(self, earlier: "Stencil") -> bool:
        """Two texts from the same bytes show that the hole is where the translator read."""
        if not self._sound or self._fixed != earlier._fixed or self._text == earlier._text:
            return False
        self._match, self._groups = _matcher(tuple(map(len, self._fixed)), self._holes)
        self.read(self._frame, 0)
        self._kept = self._pattern.kept
        return self.tokens.take().texts == [self._text]

    def read(self, chunk: bytes, at: int) -> int:
        """Add the event at `at` to `tokens` if it fits. Gives where it ends, or else `at`."""
        found = self._match(chunk, at)
        if not found or found.group(*self._groups) != self._fixed:
            return at
        literal = found["text"]
        try:
            text = from_json(literal) if _BACKSLASH in literal else literal[1:-1].decode()
        except ValueError:  # Half a surrogate pair, say. The translator decides what it means.
            return at
        self.tokens.add(text, found[0])
        if self._kept is not None:
            self._kept.append(text)
        return found.end()


@lru_cache(maxsize=64)
def _finder(names: tuple[str, ...]) -> re.Pattern[bytes]:
    escaped = (re.escape(name.encode(errors="replace")) for name in names)
    return re.compile(rb'"(%b)": ?%b' % (b"|".join(escaped), _VALUE))


@lru_cache(maxsize=256)
def _matcher(lengths: tuple[int, ...], holes: tuple[bytes, ...]) -> tuple[Matcher, tuple[int, ...]]:
    """It holds only the lengths of the fixed bytes, so that streams with other ids share it."""
    pieces = (b"(.{%d})%b" % pair for pair in zip(lengths, (*holes, b""), strict=True))
    compiled = re.compile(b"".join(pieces), re.DOTALL)
    groups = set(range(1, compiled.groups + 1)) - {compiled.groupindex["text"]}
    return compiled.match, tuple(sorted(groups))
