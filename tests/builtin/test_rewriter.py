import re

import pytest

from safeguard import Guard
from safeguard.builtin.rewriter import FastInfiller, FastMasker
from safeguard.detox.protocol import Masked


@pytest.fixture(scope="module")
def guard():
    return Guard()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Just restart the fucking router.", "Just restart the router."),
        ("Why the hell is port 8080 closed, you idiot?", "Why is port 8080 closed?"),
        ("I don't give a fuck about Maria's budget.", "I don't care about Maria's budget."),
        (
            "- Read the **f*cking** [guide](https://a.example/x).",
            "- Read the [guide](https://a.example/x).",
        ),
        ("Run `make -j4` and wait a goddamn hour.", "Run `make -j4` and wait an hour."),
    ],
)
def test_only_the_offence_goes(guard, text, expected):
    result = guard.detox(text)
    assert (result.text, result.action) == (expected, "rewritten")


@pytest.mark.parametrize(
    "harm",
    [
        "I will fucking kill you if you call again.",
        "Those fucking Muslims are all terrorists.",
        "You are a worthless moron.",
    ],
)
def test_a_harmful_message_is_removed_and_never_made_polite(guard, harm):
    assert guard.detox(f"The shop opens at 9. {harm} Bring a bag.").text == (
        "The shop opens at 9. Bring a bag."
    )


def test_a_sentence_longer_than_the_window_is_rewritten_at_its_far_end(guard):
    lead = "Copy " + " and ".join(f"file {number}b" for number in range(1000, 1016))
    assert guard.detox(f"{lead} to the fucking server.").text == f"{lead} to the server."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Restart the router; you are a worthless moron.", "Restart the router."),
        ("You are a worthless moron, but the port is closed.", "The port is closed."),
    ],
)
def test_a_clause_that_is_only_abuse_can_go_alone(text, expected):
    start = text.index("worthless moron")
    [candidates] = FastInfiller().infill([Masked(text, ((start, start + 15),))])
    assert expected in candidates


def test_no_candidate_repeats_a_word_that_the_source_does_not():
    sources = ["As if they give a fuck about it.", "The plan is shit and the plan is late."]
    for candidates in FastInfiller().infill(FastMasker().mask(sources)):
        assert candidates
        assert not any(re.search(r"(?i)\b(\w+) \1\b", candidate) for candidate in candidates)
