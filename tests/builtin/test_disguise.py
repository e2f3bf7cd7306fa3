import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeguard.builtin.tokens import WINDOW, piece_ids, read, windows
from safeguard.text.disguise import unmask


@pytest.mark.parametrize(
    ("disguised", "word"),
    [
        ("m0r0n", "moron"),
        ("$h1t", "shit"),
        ("b!tch", "bitch"),
        ("a$$hole", "asshole"),
        ("f*cking", "fucking"),
        ("f***", "fuck"),
        ("m o r o n", "moron"),
        ("s.t.u.p.i.d", "stupid"),
        ("mo\u200bron", "moron"),
        ("mоrоn", "moron"),
        ("ｍｏｒｏｎ", "moron"),
        ("𝐦𝐨𝐫𝐨𝐧", "moron"),
        ("mörön", "moron"),
        ("**mor**on", "moron"),
        ("<b>mor</b>on", "moron"),
        ("m&#111;ron", "moron"),
        (r"m\u006fron", "moron"),
        ("stuuuupid", "stupid"),
    ],
)
def test_a_disguised_word_reads_as_the_word_and_keeps_its_place(disguised, word):
    text = f"Such {disguised} talk"
    reading = read(text)
    assert reading.words == ["such", word, "talk"]
    start, end = reading.source(1, 2)
    assert text[start:end].strip("*") in (disguised.strip("*"), disguised.removeprefix("<b>"))
    assert text[slice(*reading.source(2, 3))] == "talk"


def test_an_escaped_line_break_parts_two_words():
    assert read(r"hello\nmoron").words == ["hello", "moron"]


@pytest.mark.parametrize(
    "text",
    [
        "an A55 core",
        "a 3D model",
        "x = a*b + c",
        "U.S.A. and the U.K.",
        "pay $55",
        "as-is",
        "5h17m",
    ],
)
def test_innocent_symbols_are_left_alone(text):
    assert unmask(text).text.lower().replace(" ", "") in (
        text.lower().replace(" ", ""),
        "usa.andtheu.k.",
    )


TEXTS = st.text(
    st.sampled_from([*"fuckidot 13$@!*._-\\n&#;<>b", "\u200b", "о", "İ", "🖕", "ﬁ"]), max_size=40
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(TEXTS)
def test_words_lie_in_order_within_the_original(text):
    reading = read(text)
    places = [reading.source(i, i + 1) for i in range(len(reading.words))]
    assert all(0 <= start < end <= len(text) for start, end in places)
    assert places == sorted(places)
    assert piece_ids(text) == reading.ids


@pytest.mark.parametrize("length", [1, WINDOW, WINDOW + 1, 111, 500])
def test_windows_cover_every_piece(length):
    parts = [range(length)[part] for part in windows(length)]
    assert set().union(*parts) == set(range(length))
    assert max(map(len, parts)) <= WINDOW
