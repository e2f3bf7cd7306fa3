"""Markdown-aware sentence splitting with exact offsets, for whole texts and for streams.

Between sentences lie only white space, markdown's own markers and HTML's bare block tags, so
judging every sentence judges every word. Each decision reads a bounded distance ahead and waits
until that much has arrived: the result does not depend on how the text was cut, and the time is
linear.
"""

import re
from typing import NamedTuple

MAX_SENTENCE = 300  # Longer runs are cut, between words where there are any.
BRIDGE = 80  # How much is read on each side of a cut or a line break within a sentence.


class Sentence(NamedTuple):
    """`text[start:end]`: a sentence of prose, or a line of code."""

    start: int
    end: int
    code: bool = False
    continues: bool = False  # only a cut or a line break parts it from the one before


_MARKERS_ONLY = re.compile(r"(?:[-*+•>#=_|:~`.)\[\]xX0-9]|[^\S\n])*(?:(?<=```|~~~).*)?\Z")
_LINE = re.compile(
    r"[ \t>]*(?:(?P<rule>[-=*_|:][-=*_|: \t]{2,}\r?(?=\n|\Z))|"
    r"(?P<item>(?:(?:[-*+•]|[0-9]{1,3}[.)])(?:[ \t]+|(?=\r?\n))(?:\[[ xX]\] )?)+)?"
    r"(?:(?P<heading>#{1,6}[ \t])|(?P<table>\|)|(?P<fence>`{3,}(?!.*`)|~{3,})"
    r"(?:(?:python|js|javascript|typescript|json|bash|sh|sql|yaml|html|text)(?=\r?\n))?)?)"
)
_INDENTED_CODE = re.compile(r"(?: {4}|\t)[ \t]*+(?![-*+•] |[0-9]{1,3}[.)] )\S")
_CLOSING_FENCE = re.compile(r"[ \t>]*(`{3,}|~{3,})[ \t\r]*(?=\n|\Z)")
STOP = re.compile(r"[.!?…。！？।؟\n`|<]")
_TAG = re.compile(r"</?([A-Za-z0-9]{0,10}) ?/?(>)?")
_BLOCKS = re.compile(r"(?i:[bh]r|p|div|h[1-6]|[ou]l|li|table|thead|tbody|t[rhd]|blockquote)")
_ENDING = re.compile(r"""[.!?…。！？।؟]{1,20}(["'”’»」』）)\]*_~]{0,8})""")
_INLINE_CODE = re.compile(r"`+[^`\n]*(`+)?")
_NEXT_WORD = re.compile(r"\s([^\W\d]{0,6})")
_LETTERS = re.compile(r"[A-Za-z]{0,6}")
_INDENT = re.compile(r"[ \t]{0,16}")
_LAST_WORD = re.compile(r"(?<![\w.'’/-])(?:[A-Za-z]{1,6}|(?:[A-Za-z]{1,2}\.){1,4}[A-Za-z])\Z")
_WRAPPED_WORDS = re.compile(r"[A-Za-z] [A-Za-z]{1,15},?\Z")
_NEVER_LAST = {"mr", "mrs", "ms", "dr", "prof", "st", "mt", "vs", "cf", "e.g", "i.e", "approx"}
_SELDOM_LAST = {"etc", "inc", "ltd", "jr", "sr", "fig", "vol", "oz", "lb", "lbs", "tsp", "tbsp"}
_OPENERS = {"I", "You", "Your", "He", "She", "It", "We", "They", "The", "This", "That", "What"}
_OPENERS |= {"If", "But", "And", "Then", "Now", "Just", "Only", "Do", "Don", "Go", "Please"}

_WAIT = -1
# Where the last lines stood. Indented text is code only below a paragraph at the margin and a
# blank line: under a list item it belongs to the item, and a whole text may be indented.
_LOST, _PARAGRAPH, _BELOW_PARAGRAPH = range(3)


class Splitter:
    """Splits a text that arrives in pieces. Offsets count from the start of the whole."""

    def __init__(self) -> None:
        self.settled = 0  # Everything before this offset is in a returned sentence or in none.
        self.continues = False  # for the next sentence
        self._text = ""  # From `settled` on.
        self._read = 0  # How much of it is known to hold no end of a sentence.
        self._line: str | None = None  # plain, heading, table or code; None before the markers
        self._fence = ""
        self.room = 0  # So many more characters without a STOP cannot end a sentence.
        self._margin = _LOST

    def feed(self, chunk: str, final: bool = False) -> list[Sentence]:
        """Add text and return the sentences that it completes; with `final`, all that are left."""
        text, self.room = self._text + chunk, 0
        size, base, start = len(text), self.settled, 0
        sentences = []
        while start < size:
            if self._line is None:
                limit = start + MAX_SENTENCE
                if not final and size <= limit and _MARKERS_ONLY.match(text, start):
                    break
                start = self._open_line(text, start, limit)
            elif (first := text[start]) == "\n":
                self._line, start = None, start + 1
            elif first.isspace() or (first == "|" and self._line == "table"):
                start += 1
            elif first == "<" and self._line != "code" and (tag := _tag(text, start))[1]:
                start = tag[0]
            else:
                code, continues = self._line == "code", self.continues
                end = self._code_end(text, start, final) if code else self._end(text, start, final)
                if end == _WAIT:
                    break
                last = start + len(text[start:end].rstrip())
                sentences.append(Sentence(base + start, base + last, code, continues))
                start, self._read = end, 0
        self._text, self.settled = text[start:], base + start
        if (self._line is None or start == size) and not STOP.search(text, start):
            self.room = MAX_SENTENCE - (size - start)
        return sentences

    def _open_line(self, text: str, start: int, limit: int) -> int:
        """Read a line's markers, and return where its content starts."""
        if self._fence:
            self._line = "code"
            closing = _CLOSING_FENCE.match(text, start, limit)
            if not (closing and closing[1].startswith(self._fence)):
                return start
            self._line, self._fence, self.continues = "plain", "", False
            return closing.end()
        if self._margin == _BELOW_PARAGRAPH and _INDENTED_CODE.match(text, start, limit):
            self._line = "code"
            return start
        markers = _LINE.match(text, start, limit)
        assert markers  # Every part of the pattern is optional.
        kind, end = markers.lastgroup, markers.end()
        if kind == "fence":
            self._line, self._fence = "code", markers["fence"]
        else:
            self._line = kind if kind in ("heading", "table") else "plain"
        blank = not kind and text[end : end + 1] in "\r\n"
        if kind or blank:
            self.continues = False
        if blank:
            self._margin = self._margin and _BELOW_PARAGRAPH
        else:
            self._margin = _PARAGRAPH if end == start else _LOST
        return end

    def _code_end(self, text: str, start: int, final: bool) -> int:
        end = text.find("\n", start, start + MAX_SENTENCE)
        if end < 0:
            return self._cut(text, start, final)
        # A comment or a string that wraps onto the next line.
        self.continues = bool(_WRAPPED_WORDS.search(text[max(start, end - 20) : end].rstrip()))
        return end

    def _end(self, text: str, start: int, final: bool) -> int:
        """Where the sentence of prose that begins at `start` ends."""
        at, limit, size = start + self._read, start + MAX_SENTENCE, len(text)
        while stop := STOP.search(text, at, limit):
            at, mark = stop.start(), stop[0]
            # Each branch finds how far it had to read, and whether the sentence ends.
            if mark == "`":
                found = _INLINE_CODE.match(text, at, limit)
                assert found
                read, after, ends = found.end(), found.end() if found[1] else at + 1, False
            elif mark == "|":
                read, after, ends = at, at + 1, self._line == "table"
            elif mark == "<":
                (read, ends), after = _tag(text, at), at + 1
                read -= ends  # Nothing after a whole tag matters.
            elif mark == "\n":
                read, ends = self._line_break(text, at)
                after = at + 1
            else:
                read, after, ends = _punctuation(text, start, at)
            if read >= size and not final:
                self._read = at - start
                return _WAIT
            if ends:
                if mark == "<":
                    broken = text[at + 1 : at + 3].lower() == "br" and text[at - 1] not in ".!?:"
                else:
                    broken = mark == "\n" and self._line == "plain" and text[at - 1] != ":"
                self.continues = broken
                return at if mark in "|\n<" else after
            at = after
        self._read = min(size, limit) - start
        return self._cut(text, start, final)

    def _line_break(self, text: str, at: int) -> tuple[int, bool]:
        """A line that goes on in lower case was only wrapped."""
        if self._line != "plain" or text[at - 1] == ":":
            return at, True
        indent = _INDENT.match(text, at + 1)
        assert indent
        return indent.end(), not text[indent.end() : indent.end() + 1].islower()

    def _cut(self, text: str, start: int, final: bool) -> int:
        """End a run in which no ending was found."""
        limit = start + MAX_SENTENCE
        if len(text) <= limit:
            self.room = 0 if final else limit - len(text)
            return len(text) if final else _WAIT
        self.continues = True
        for separator in (", ", " ", "\n"):
            if (at := text.rfind(separator, start + MAX_SENTENCE // 2, limit)) >= 0:
                return at + len(separator) - 1
        return limit


def _tag(text: str, at: int) -> tuple[int, bool]:
    """For the `<` at `at`: how far this read, and whether that much is a block's tag."""
    tag = _TAG.match(text, at)
    assert tag
    return tag.end(), bool(tag[2] and _BLOCKS.fullmatch(tag[1]))


def _punctuation(text: str, start: int, at: int) -> tuple[int, int, bool]:
    """For the mark at `at`: how far this read, where the mark stops, and whether it is an end."""
    ending = _ENDING.match(text, at)
    assert ending
    after = ending.end()
    following = text[after : after + 1]
    if text[at] in "。！？।" or following in "\r\n":
        return after, after, True
    if following.isupper() and text[max(start, at - 2) : at].islower():  # It works.You see.
        glued = _LETTERS.match(text, after)
        assert glued
        return glued.end(), after, glued[0] in _OPENERS and text.startswith(" ", glued.end())
    if not following.isspace():  # 3.14, example.com, a?b=c
        return after, after, False
    abbreviated = False
    if ending[0] == ".":
        found = _LAST_WORD.search(text[max(start, at - 10) : at])
        word = found[0].lower() if found else ""
        if word in _NEVER_LAST:
            return after, after, False
        abbreviated = len(word) == 1 or "." in word or word in _SELDOM_LAST
    if not (abbreviated or ending[1] or text.startswith(("..", "…"), at)):
        return after, after, True
    ahead = _NEXT_WORD.match(text, after)
    assert ahead
    if not abbreviated:  # "Stop!" she said. Well... maybe.
        return after + 1, after, not ahead[1][:1].islower()
    read = ahead.end()
    return read, after, ahead[1] in _OPENERS and text[read : read + 1] != "."


def split(text: str) -> list[Sentence]:
    """The sentences of a text, in order and disjoint."""
    return Splitter().feed(text, final=True)


def bridge(text: str, end: int, start: int, stop: int) -> tuple[int, int]:
    """The whole words around the break between `text[:end]` and `text[start:stop]`."""
    first, last = max(0, end - BRIDGE), min(stop, start + BRIDGE)
    if first and (space := text.find(" ", first, end)) >= 0:
        first = space + 1
    if last < stop and (space := text.rfind(" ", start, last)) >= 0:
        last = space
    return first, last


def passages(text: str) -> list[Sentence]:
    """What a judge that reads one sentence at a time must read, so that nothing hides in a break.

    These are the sentences and, marked `continues`, a stretch across each cut or broken line.
    """
    found = []
    before = None
    for sentence in split(text):
        start, end, code, continues = sentence
        if continues and before:
            first, last = bridge(text, before.end, start, end)
            found.append(Sentence(max(first, before.start), last, code, True))
        found.append(Sentence(start, end, code) if continues else sentence)
        before = sentence
    return found
