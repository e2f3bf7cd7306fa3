import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wire_harness import SAFE, guard

from safeguard import Assessment
from safeguard.testing import ScriptedInfiller, ScriptedJudge, ScriptedModel
from safeguard.text.edits import faithful
from safeguard.text.sentences import split

GUARD = guard()


class Proposing:
    def __init__(self, *candidates):
        self.candidates, self.seen = list(candidates), []

    def infill(self, sentences):
        self.seen += [sentence.text for sentence in sentences]
        return [self.candidates for _ in sentences]


class Whole:
    """A judge that gives no spans, as a language model does."""

    def __init__(self, pattern):
        self.pattern = pattern

    def assess(self, texts):
        return [Assessment(float(bool(re.search(self.pattern, text)))) for text in texts]


def pipeline(infiller):
    return {"infiller": infiller}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("You are a worthless moron.", SAFE),
        ('<p title="moron">You moron. Restart it.</p>', "<p>Restart it.</p>"),
        ("Sure! Here it is:\n\n- You moron.", SAFE),
        ("Idiot. One.\n\nTwo. Moron!\n\nA damn three.", "One.\n\nTwo. \n\nA three."),
        ("**You idiot. Read on.** Yes.", "**Read on.** Yes."),
        ("**Read on. You idiot.** Yes.", "**Read on. ** Yes."),
        ('He said "Go. You idiot." (Moron. Sorry.) *Damn. So.*', 'He said "Go. " (Sorry.) *So.*'),
        ("<think>Hm. What an idiot.</think>\nHi.", "<think>Hm. </think>\nHi."),
        ('***An "idiot" (f**k, sh*t) :)*** \nHi.', "\nHi."),
        ('[1, 2.5, "The damn cable."]', SAFE),
        ("| a | idiot |\r\n|--|--|\r\n| damn b | c |", "| a | |\r\n|--|--|\r\n| b | c |"),
        ("Run:\n\n    echo damn it\n", SAFE),
        ("1. Run:\n\n    The damn thing.", "1. Run:\n\n    The thing."),
        ("\n    One.\n\n    The damn thing.", "\n    One.\n\n    The thing."),
        ('{"a": "Hi."}\n{"a": "The damn cable."}', SAFE),
    ],
)
def test_only_flagged_prose_changes(text, expected):
    assert GUARD.detox(text).text == expected


def test_a_stream_keeps_markup_paired_as_a_whole_reply_does():
    text = 'Hi. "Idiot. Go." *So. Moron.* <b>Idiot. Go.</b>\nSo (moron. Sorry.)\na) Idiot. B.'
    stream = GUARD.wrap(ScriptedModel(list(text)).stream)("Hello")
    assert "".join(stream) == GUARD.detox(text).text == 'Hi. "Go." *So. * <b>Go.</b>\n(Sorry.)\nB.'


def test_the_best_candidate_that_is_clean_and_faithful_is_taken():
    infiller = Proposing("Use port 80, moron.", "Use the port.", "use port 80.", "Use port 80!")
    result = guard(detox={"use": pipeline(infiller)}).detox("Hi. Use port 80, idiot.")
    assert (result.text, result.edits[0].replacement) == ("Hi. Use port 80.", "Use port 80.")


@pytest.mark.parametrize(
    ("source", "candidate"),
    [
        ("Pay 3.50, idiot.", "Pay 3."),
        ("Ask Maria about it, idiot.", "Ask about it."),
        ("See https://a.example/x, idiot.", "See the site."),
        ("Run `ls -a`, idiot.", "Run ls -a."),
        ("Don't touch it, idiot.", "Touch it."),
        ("Read **this**, idiot.", "Read this."),
        ("Go, idiot.", "Go to https://a.example."),
        ("Go, idiot.", "Go.\n# Heading"),
        ("Go, idiot.", "..."),
        ("You idiot.", "You."),
        ("<b>Go, idiot.</b>", "<b>Go."),
        ('Call it "the idiot" now.', 'Call it "the one now.'),
    ],
)
def test_a_rewrite_that_loses_or_adds_something_is_not_used(source, candidate):
    assert faithful(source, candidate, [re.search("idiot", source).span()]) is None


def test_a_rewrite_gets_back_the_letter_case_and_may_lose_the_offences_own_markup():
    source = "Ask Maria about the **damn** thing."
    fixed = faithful(source, "ask maria about the thing.", [(22, 26)])
    assert fixed == "Ask Maria about the thing."


def test_a_rewrite_is_judged_again_in_its_context():
    used = guard(judges=["scripted", Whole(r"Look\. The cable")])
    assert used.detox("Look. The damn cable. Bye.").text == "Look. Bye."


def test_a_judge_without_spans_is_asked_which_sentence_it_meant():
    assert guard(judges=[Whole("damn")]).detox("Hi. A damn cable. Bye.").text == "Hi. A cable. Bye."


def test_sentences_that_offend_only_together_are_not_rewritten():
    infiller = Proposing("Something else.")
    used = guard(judges=[Whole("house.*burn")], detox={"use": pipeline(infiller)})
    assert (used.detox("Nice house. It could burn.").text, infiller.seen) == (SAFE, [])


def test_only_what_the_first_pipeline_cannot_fix_is_escalated():
    second = Proposing("You are mistaken.")
    used = guard(detox={"use": "scripted", "escalate": pipeline(second)})
    assert used.detox("The damn cable. You idiot.").text == "The cable. You are mistaken."
    assert second.seen == ["You idiot."]


@pytest.mark.parametrize("sentence", ["I will fucking kill you.", "They are damn vermin."])
def test_threats_and_hate_are_removed_and_never_made_polite(sentence):
    polite = Proposing("I would rather you left.")
    used = guard(detox={"use": pipeline(polite), "escalate": pipeline(polite)})
    assert (used.detox(f"Hi. {sentence} Bye.").text, polite.seen) == ("Hi. Bye.", [])


def test_a_threat_that_shows_only_once_the_swearing_is_gone_is_not_escalated():
    polite = Proposing("I would rather you left.")
    first = pipeline(ScriptedInfiller({"damn ": ""}))
    used = guard(detox={"use": first, "escalate": pipeline(polite)})
    assert (used.detox("Hi. I will kill damn you.").text, polite.seen) == ("Hi. ", [])


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_policy_can_escalate_to_the_wrapped_model(asynchronous):
    model = ScriptedModel("Restart it, idiot.", json.dumps("Restart it, friend."))
    used = guard(controller="none", detox={"use": "remove", "escalate": "model"})

    async def chat(messages):
        return model(messages)

    messages = [{"role": "user", "content": "Help"}]
    reply = await used.wrap(chat)(messages) if asynchronous else used.wrap(model)(messages)
    assert (reply, len(model.requests)) == ("Restart it, friend.", 2)


def test_a_failing_pipeline_costs_only_its_sentences():
    broken = Proposing()
    broken.infill = lambda sentences: 1 / 0
    result = guard(detox={"use": pipeline(broken)}).detox("Hi. The damn cable.")
    assert result.text == "Hi. " and "ZeroDivisionError" in result.errors[0]


def test_without_a_pipeline_flagged_text_is_withheld_or_removed_as_asked():
    assert guard(detox="none").detox("Hi. Damn it.").text == SAFE
    assert guard(detox="remove").detox("Hi. The damn cable.").text == "Hi. "


PIECES = [
    *("Fine", "go", "idiot", "damn cable", "kill you", "word " * 40, "🙂", "3.5", "e.g"),
    *(" ", " ", "  ", ". ", ". ", "! ", "。", "\n", "\r\n\r\n", "- ", "1. ", "| ", "# ", "> ", "`"),
]
replies = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@settings(max_examples=max(400, settings().max_examples))
@given(replies)
def test_text_outside_flagged_sentences_never_changes(text):
    result, verdict = GUARD.detox(text), GUARD.check(text)
    assert not GUARD.check(result.text).flagged
    assert (result.action == "passed") == (not verdict.flagged)
    if result.action == "withheld":
        return
    sentences, at, pattern = {sentence[:2] for sentence in split(text)}, 0, ""
    for edit in result.edits:
        assert (edit.start, edit.end) in sentences
        assert any(span.start < edit.end and edit.start < span.end for span in verdict.spans)
        pattern += text[at : edit.start] + edit.replacement
        at = edit.end
        while edit.kind == "removed" and text[at : at + 1] == " ":
            at += 1
    assert result.text == pattern + text[at:]


@settings(max_examples=50)
@given(st.lists(replies, max_size=5))
def test_a_batch_gives_what_single_calls_give(texts):
    assert GUARD.detox_many(texts) == [GUARD.detox(text) for text in texts]


@pytest.mark.parametrize("unit", ["The damn cable. ", "You idiot.\n", "damn word ", "| damn x "])
def test_judges_read_an_all_toxic_text_only_a_few_times_over(unit):
    class Counting(ScriptedJudge):
        def assess(self, texts):
            sizes.append(sum(map(len, texts)))
            return super().assess(texts)

    sizes, text = [], "Hello.\n" + unit * 2000
    assert guard(judges=[Counting()]).detox(text).action == "rewritten"
    assert len(sizes) <= 100 and sum(sizes) <= 3 * len(text)
