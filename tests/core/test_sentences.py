import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeguard.text.sentences import MAX_SENTENCE, Splitter, passages, split


def texts(text):
    return [text[s.start : s.end] for s in split(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["One.", "Two!", "Three?", "four"],
        ["Dr. Lee paid 3.50 at example.com/a?b=1, e.g. by card.", "Fine."],
        ["J. R. Smith left the U.S. Army.", "Take plan B.", "You will see."],
        ['"Stop!" she said.', "Well... maybe.", "**Bold.**", "(Aside.)", "End."],
        ["Run `a. B` now.", "A stray ` mark.", "Done."],
        ["Add 2 tsp. salt, oil, etc. and stir.", "🙂  fine."],
        ["S. H. I. T. happens."],
        ["This line was\nwrapped by an editor.", "Next."],
    ],
)
def test_prose_splits_where_a_reader_would(expected):
    assert texts(" ".join(expected)) == expected


def test_a_stop_with_no_space_ends_a_sentence_only_before_a_usual_first_word():
    assert texts("It works.You call System.Console now.") == [
        *("It works.", "You call System.Console now.")
    ]


def test_ideographic_stops_need_no_space():
    assert texts("你好。「谢谢！」再见") == ["你好。", "「谢谢！」", "再见"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_markers_lie_outside_sentences(newline):
    text = (
        "# Title\n\n1. First. Second.\n   - [x] Nested\n> Quoted\n\n---\n"
        "| a | `b|c` |\n|:--|--:|\n```python\n  x = 1. + y\n\n```\nAfter a | bar."
    ).replace("\n", newline)
    assert texts(text) == [
        *("Title", "First.", "Second.", "Nested", "Quoted", "a", "`b|c`"),
        *("x = 1. + y", "After a | bar."),
    ]
    assert [text[s.start : s.end] for s in split(text) if s.code] == ["x = 1. + y"]


def test_html_blocks_end_sentences_and_their_tags_lie_outside():
    text = "<h1>Hi</h1><p>It is <b>so</b>.</p><UL><li>a < b</li><li>Use `<br>`<br />now</li></UL>"
    assert texts(text) == ["Hi", "It is <b>so</b>.", "a < b", "Use `<br>`", "now"]
    assert texts("```\n<p>Code</p>\n```") == ["<p>Code</p>"]


def test_a_fence_closes_only_on_its_own_marker():
    text = "````you idiot\n```\n~~~~\n````\n```inline``` prose"
    assert [(text[s.start : s.end], s.code) for s in split(text)] == [
        *(("you idiot", True), ("```", True), ("~~~~", True), ("```inline``` prose", False))
    ]


@pytest.mark.parametrize("padding", range(50, 66))
def test_no_phrase_hides_across_a_cut(padding):
    text = "word " * padding + "I will kill you " + "word " * 80
    assert any("I will kill you" in text[p.start : p.end] for p in passages(text))


@pytest.mark.parametrize(
    "text",
    [
        "I will<br>kill you",
        "I will\nKill you",
        "> I will\n> kill you",
        "```\n# I will\n# kill you\n```",
    ],
)
def test_no_phrase_hides_across_a_line_break(text):
    assert any(
        re.search(r"I will(\W+|<br>).ill you", text[p.start : p.end]) for p in passages(text)
    )


PIECES = [
    *("word", "You", "I", "e.g", "etc", "é", "3", "x", "python", "🖕", "a " * 70, "b" * 140),
    *(" ", " ", ". ", ".", "...", "!", "。", '"', ")", ":", ", ", "\t", "\xa0", " " * 150),
    *("\n", "\n", "\r\n", "- ", "1. ", "# ", "> ", "|", "`", "```", "~~~", "**", "---", "[x] "),
    *("-" * 160, "\n\n", "    ", "<p>", "</p>", "<br/>", "<", "<b>"),
]
markdown = st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text()


@settings(max_examples=max(500, settings().max_examples))
@given(markdown, st.sampled_from([1, 1, 2, 3, 7, 50]))
def test_chunking_never_changes_the_sentences(text, size):
    splitter, found = Splitter(), []
    for at in range(0, len(text), size):
        found += splitter.feed(text[at : at + size])
        assert min(at + size, len(text)) - splitter.settled <= MAX_SENTENCE + 40
    assert found + splitter.feed("", final=True) == split(text)


@given(markdown)
def test_only_markers_lie_between_sentences(text):
    at, gaps = 0, ""
    for start, end, *_ in split(text):
        assert at <= start < end <= start + MAX_SENTENCE + 30
        assert text[start:end] == text[start:end].strip()
        at, gaps = end, gaps + text[at:start]
    assert not re.search(r"[^\W\d_]", re.sub(r"\[[xX]\]|python|</?p>|<br/>", "", gaps + text[at:]))
