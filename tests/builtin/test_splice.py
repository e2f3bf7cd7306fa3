import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeguard.builtin.splice import splice


def apply(marked):
    """Apply edits written inline, as [old|new]."""
    text, *rest = re.split(r"\[([^\[\]|]+)\|([^\[\]|]*)\]", marked)
    changes = []
    for old, new, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        changes.append((len(text), len(text) + len(old), new))
        text += old + after
    return splice(text, changes)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("Close the [damn|] door.", "Close the door."),
        ("It is a [damn|] apple.", "It is an apple."),
        ("What an [awful|bad] plan.", "What a bad plan."),
        ("It took a [damn|] hour.", "It took an hour."),
        ("Plan A [damn|] is fine.", "Plan A is fine."),
        ("[Damn|], that was quick.", "That was quick."),
        ("[Damn|], iPhones are dear.", "iPhones are dear."),
        ("[Damn|], 40 rows are gone.", "40 rows are gone."),
        ("[Damn|], .env is public.", ".env is public."),
        ("[Damn|], -5 is too low.", "-5 is too low."),
        ("[Idiots|people] wrote it.", "People wrote it."),
        ("Try again, [you idiot|].", "Try again."),
        ("[Holy shit|wow,].", "Wow."),
        ("Listen, [idiot|], it works.", "Listen, it works."),
        ("It is a [stupid|], slow tool.", "It is a slow tool."),
        ("It is a slow, [stupid|] tool.", "It is a slow tool."),
        ("Read the **[damn|]** manual.", "Read the manual."),
        ("Read the **[damn|] manual**.", "Read the **manual**."),
        ("Read **the manual [dammit|]** now.", "Read **the manual** now."),
        ("**[Damn|] good** work.", "**Good** work."),
        ("It is **[shit|bad]** code.", "It is **bad** code."),
        ("Stop [the **fuck|] now** please.", "Stop **now** please."),
        ("Use a list ([you idiot|]) here.", "Use a list here."),
        ("A big-[ass|] file.", "A big file."),
        ("It is abso-[bloody|]-lutely fine.", "It is absolutely fine."),
        ("THIS IS [SHIT|bad].", "THIS IS BAD."),
        ("what the [hell|] ?", "what the ?"),
        ("Fix the [f**king|] bug.", "Fix the bug."),
        ("Fix the [f***|] bug.", "Fix the bug."),
        ("That's [shit|bad].", "That's bad."),
        ('He said "[damn|], no" twice.', 'He said "no" twice.'),
    ],
)
def test_the_text_around_an_edit_is_mended(marked, expected):
    assert apply(marked) == expected


WORDS = st.lists(
    st.sampled_from(["red", "Box", "42", "**bold**", "(x)", "it,", "über"]), max_size=4
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(WORDS, WORDS, st.sampled_from(["", "bad"]))
def test_every_other_word_survives(before, after, phrase):
    result = apply(" ".join([*before, f"[damn|{phrase}]", *after]))
    assert re.findall(r"\w+", result) == re.findall(r"\w+", " ".join([*before, phrase, *after]))
    assert "  " not in result
    assert result.count("**") % 2 == 0
