import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wire_harness import delivered, guard

from safeguard import LimitError
from safeguard.text.json_strings import opens_json, strings, unescape
from safeguard.wire import Draft, Kind, Part

texts = st.text('ab "\\/\n{}[]:,é🙂\x00') | st.text()
PHRASES = ["Fine.", 'Say "hi" \\ é🙂.', "The damn cable.", "A.\nThe damn 🙂 cable."]
REWRITING = guard(json_fields={"rewrite": ["*"]})


def values(leaves, keys):
    scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | leaves
    return st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(keys, v), max_leaves=10)


def walk(value, path=()):
    if isinstance(value, str):
        yield value, path, False
    for item in value if isinstance(value, list) else ():
        yield from walk(item, path)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield key, (*path, key), True
        yield from walk(item, (*path, key))


@given(values(texts, texts), st.booleans(), st.sampled_from([None, 1, "\t"]))
def test_every_string_is_found_with_its_path(value, only_ascii, indent):
    document = json.dumps(value, ensure_ascii=only_ascii, indent=indent)
    found = strings(document, 50)
    assert [(string.text, string.path, string.key) for string in found] == list(walk(value))
    assert all(json.loads(document[s.start : s.end]) == s.text for s in found)


@given(st.lists(st.sampled_from([*'{}[]:,"\\ 1', '"a"', "\\u00", "\\ud83d", "null"])).map("".join))
def test_anything_else_is_told_from_json(document):
    try:
        json.loads(document, strict=False)
        valid = True
    except ValueError:
        valid = False
    assert (strings(document, 500) is not None) == valid
    assert len(unescape(document)) <= len(document)


@given(values(st.sampled_from(PHRASES), st.sampled_from("abc")), st.booleans())
def test_rewriting_a_field_changes_no_other_byte(value, only_ascii):
    document = json.dumps({"field": value}, ensure_ascii=only_ascii, indent=2)
    parts = [Part(0, document, Kind.JSON)]
    outcome = REWRITING.engine.review(Draft(parts, parts))
    assert delivered(outcome) == {0: document.replace("damn ", "")}


def test_depth_is_limited_exactly():
    assert strings("[" * 200 + "]" * 200, 200) == []
    with pytest.raises(LimitError):
        strings("[" * 201 + "]" * 201, 200)


@given(st.lists(values(st.nothing(), texts)), st.integers(0, 20), st.sampled_from([None, 1]))
def test_json_is_known_whatever_comes_before_its_first_string(before, depth, indent):
    assert opens_json("[" * depth + json.dumps([*before, "text"], indent=indent))


@pytest.mark.parametrize("text", ["", '[1] "A title"', "[a](b)", "[[Page]]", "{name}", '1, "a"'])
def test_prose_with_brackets_is_not_json(text):
    assert not opens_json(text)
