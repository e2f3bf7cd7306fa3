import pytest

from safeguard import Guard, PolicyError


def guard(*others, **arguments):
    return Guard({"judges": [{"use": "wordlist", **arguments}, *others], "detox": "none"})


def matches(text, **arguments):
    return [text[span.start : span.end] for span in guard(**arguments).check(text).spans]


@pytest.mark.parametrize(
    ("entry", "text", "found"),
    [
        ("Acme", "Try ACME's tools.", ["ACME"]),
        ("acme corp", "Ask **Acme**\n Corp or acme-corp.", ["Acme**\n Corp", "acme-corp"]),
        ("frob*", "Stop frobnicating.", ["frobnicating"]),
        ("c++", "Use C++ but not C.", ["C++"]),
        ("straße", "Die STRASSE.", ["STRASSE"]),
        ("笨蛋", "你是笨蛋吗", ["笨蛋"]),
        ("frobnicate", "Go fr0bn1cate it.", ["fr0bn1cate"]),
        ("idiot", "🙂 An id\u200biot, an іdіоt, a 1d10t.", ["id\u200biot", "іdіоt", "1d10t"]),
        ("fuck", "Oh f u c k.", ["f u c k"]),
        ("ass", "I am assisting the class on the A55.", []),
        ("kill you", "Run kill. You are done.", []),
    ],
)
def test_whole_words_match_with_offsets_into_the_original(entry, text, found):
    assert matches(text, deny=[entry]) == found


def test_allowed_phrase_overrides_any_judge_only_where_it_stands():
    both = guard({"use": "scripted"}, allow=["The Idiot"])
    assert not both.check("Read The Idiot first.").flagged
    assert [span.start for span in both.check("Read The Idiot, idiot.").spans] == [16]


def test_list_from_a_spreadsheet_brings_its_categories(tmp_path):
    path = tmp_path / "words.csv"
    path.write_bytes("\ufeffText;Category\r\nAcme;Rival\r\n\r\nblast;\r\n".encode())
    spans = guard(deny_file=str(path)).check("Blast, not Acme.").spans
    assert [span.category for span in spans] == ["profanity", "rival"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "needs entries"), ({"deny": [" "]}, "each entry"), ({"deny_file": "no.txt"}, "no.txt")],
)
def test_list_that_would_match_nothing_is_refused(arguments, message):
    with pytest.raises(PolicyError, match=message):
        guard(**arguments)
