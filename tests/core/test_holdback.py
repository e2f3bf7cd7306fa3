import asyncio
import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wire_harness import SAFE, Model, guard, released, request

from safeguard import LimitError, WithheldError
from safeguard.text.sentences import MAX_SENTENCE
from safeguard.wire import Drop, Emit, Event, Kind, Part, Stop

ONCE = guard(controller="none")


def stream(*replies, options=None, **policy):
    model = Model(*replies)
    guarded = guard(**policy).engine.stream(request("Hi", **options or {}), model.stream)
    outputs = list(guarded)
    assert model.open == 0 and guarded.report.finished
    return outputs, guarded


def delta(key, text, kind=Kind.PROSE, choice=0, ends=False, **options):
    part = Part(key, text, kind, choice, **options)
    return Event(None, [part], ends=[key] * ends, choice=choice)


@pytest.mark.parametrize("mode", ["sentence", "buffered"])
def test_clean_chunks_come_through_as_they_were(mode):
    chunks = [
        Event(None),
        "",
        "I am ",
        "idiot",
        "ically",
        " fine",
        ".",
        " No",
        " stop",
        Event(None),
    ]
    outputs, guarded = stream(chunks, stream=mode)
    assert [output.texts for output in outputs] == [{}] * len(chunks)
    assert (released(outputs), guarded.report.action) == (
        {0: "I am idiotically fine. No stop"},
        "passed",
    )


@pytest.mark.parametrize("at", range(18))
def test_insult_split_across_chunks_is_never_released(at):
    text = "You are an idiot."
    assert released(stream([text[:at], text[at:]])[0]) == {"withheld 0": SAFE}


@pytest.mark.parametrize("sentence", ["It is fine. ", "一切都好。", "It is fine\n"])
def test_sentence_leaves_as_soon_as_its_end_is_known(sentence):
    model = Model([sentence] * 10)
    first = next(guard().engine.stream(request("Hi"), model.stream))
    assert released([first]) == {0: sentence} and model.sent <= 2


def test_event_is_cut_where_a_cleared_sentence_ends():
    first, rest, *_ = stream(["One. You are an id", "iot."], controller="none")[0]
    assert (first.texts, first.partial, rest.texts) == ({0: "One. "}, True, {0: ""})


def test_unpunctuated_text_is_held_only_up_to_the_stated_length():
    model = Model(["word "] * 1000)
    next(guard().engine.stream(request("Hi"), model.stream))
    assert model.sent * 5 <= MAX_SENTENCE + 5


@pytest.mark.parametrize("padding", range(55, 62))
def test_threat_across_a_cut_is_not_released(padding):
    text = "word " * padding + "so I kill you " + "more " * 80
    output = released(stream(list(text), controller="none")[0])[0]
    assert "kill you" not in output and output.endswith("more ")


def test_insult_across_two_parts_is_not_released():
    outputs, _ = stream([delta("a", "Hi. You id", ends=True), delta("b", "iot. Bye.")])
    assert released(outputs) == {"a": "Hi. You id", "b": "Bye."}


def test_regeneration_hides_the_first_attempt_and_counts_its_usage():
    first = [Event(None, usage={"input": 3}), "- You idiot. ", "More."]
    outputs, guarded = stream(first, ["Hello.", Event(None, usage={"input": 4})])
    assert (released(outputs), len(outputs)) == ({0: "Hello."}, 2)
    report = guarded.report
    assert (report.action, report.usage, guarded.spent) == (
        "regenerated",
        {"input": 7},
        {"input": 3},
    )


def test_after_a_release_prose_is_repaired_and_the_stream_goes_on():
    text = "Hello. You idiot. Use the damn cable. Bye."
    outputs, guarded = stream([text], ["Never asked for."])
    assert released(outputs) == guarded.changes.texts == {0: "Hello. Use the cable. Bye."}
    assert [(edit.kind, text[edit.start : edit.end]) for edit in guarded.report.edits] == [
        *(("removed", "You idiot."), ("rewritten", "Use the damn cable."))
    ]


def test_buffered_stream_regenerates_however_late_the_insult_comes():
    usage = Event(None, usage={"output": 2})
    outputs, guarded = stream(["Hello. ", "Idiot.", usage], ["Hi.", usage], stream="buffered")
    assert (released(outputs), guarded.spent) == ({0: "Hi."}, {"output": 2})


def test_flagged_code_ends_the_stream():
    outputs, guarded = stream(list("Run:\n```\nls\n# damn it\nrm\n```"))
    assert released(outputs) == {0: "Run:\n```\nls\n", "withheld 0": ""}
    assert outputs[-1].last and guarded.report.action == "withheld"


def test_closing_events_wait_when_everything_so_far_was_removed():
    outputs, _ = stream(["Idiot.\n", "\n", Event("finish", choice=0)], controller="none")
    assert outputs == [Stop(0, SAFE, True)]


@pytest.mark.parametrize("mode", ["sentence", "buffered"])
def test_tool_arguments_are_held_whole(mode):
    call = [delta("t", text, Kind.JSON, name="send") for text in ("", '{"a": "Hi. id', 'iot"}')]
    assert stream(call, stream=mode)[0] == [Stop(0, SAFE, True)]
    with pytest.raises(WithheldError):
        stream(call, stream=mode, options={"structured": True})


def test_a_clean_tool_call_does_not_rule_out_regenerating_for_one_that_ends_with_it():
    calls = [delta(key, f'["{key}"]', Kind.JSON, name="send") for key in ("fine", "idiot")]
    closing = Event(None, ends=["fine", "idiot"], more=True)
    outputs, guarded = stream([*calls, closing, Event(None, usage={"output": 2})], ["Hi."])
    assert (released(outputs), guarded.spent) == ({0: "Hi."}, {"output": 2})


def test_threat_across_an_interruption_is_not_released():
    chunks = ["Hi. I will kill", delta("r", "Hm.", Kind.REASONING), " you. Bye."]
    assert released(stream(chunks)[0]) == {0: "Hi. I will kill Bye.", "r": "Hm."}


def test_json_that_arrives_as_prose_is_not_edited():
    outputs, _ = stream(list('{\n "a": "Hi. The damn cable."\n}'))
    assert outputs == [Stop(0, SAFE, True)]


def test_one_choice_stops_while_the_other_goes_on():
    code = delta("b", "idiot", Kind.DATA, choice=1, ends=True)
    chunks = ["One. ", code, Event(None, choice=1), "Two."]
    outputs, _ = stream(chunks, options={"choices": 2})
    assert released(outputs) == {0: "One. Two.", "withheld 1": SAFE}
    assert [output.raw.choice for output in outputs if isinstance(output, Emit)] == [0, 0]


@pytest.mark.parametrize(("signed", "kept"), [(True, {}), (False, {"r": "Hm. "})])
def test_flagged_reasoning_is_dropped(signed, kept):
    thoughts = ("", "Hm. They said ", "idiot. So", " be kind.")
    chunks = [delta("r", text, Kind.REASONING, signed=signed) for text in thoughts]
    outputs, guarded = stream([*chunks, "Hello."])
    assert (released(outputs), guarded.report.attempts) == ({**kept, 0: "Hello."}, 1)
    assert (outputs[0] == Drop("r")) == signed and Drop("r") in outputs


def test_closing_event_repeats_the_released_text_and_news_in_it_is_judged():
    text = "Hi. Use the damn cable."
    closing = Event(None, repeats=[Part(0, text), Part("new", "Bye. You idiot.")])
    outputs, guarded = stream([text, closing, closing])
    assert outputs[-1].texts == {0: "Hi. Use the cable.", "new": "Bye. "}
    assert len(guarded.report.edits) == 2


def test_cut_connection_discards_what_was_held():
    model, outputs = Model(["One. ", "Two is an id", ConnectionError()]), []
    with pytest.raises(ConnectionError):
        outputs.extend(guard().engine.stream(request("Hi"), model.stream))
    assert (released(outputs), model.open) == ({0: "One. "}, 0)


def test_failing_judge_ends_the_stream():
    outputs, guarded = stream(
        ["One. ", "Boom. ", "Three."], judges=[{"use": "scripted", "fail_on": "Boom"}]
    )
    assert (released(outputs), guarded.report.reason) == (
        {0: "One. ", "withheld 0": ""},
        "judge_error",
    )


@pytest.mark.parametrize("mode", ["sentence", "buffered"])
def test_closing_before_the_first_read_closes_the_upstream(mode):
    model = Model(["One."])
    guarded = guard(stream=mode).engine.stream(request("Hi"), model.stream)
    assert model.open == 1
    guarded.close()
    assert (model.open, list(guarded), guarded.report.finished) == (0, [], True)


async def test_cancelling_closes_the_upstream():
    model = Model(["One. ", "Two."])
    slow = guard(judges=[{"use": "scripted", "delay": 5}], controller="none")
    guarded = await slow.engine.astream(request("Hi"), model.astream)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(guarded), 0.02)
    assert (model.open, [output async for output in guarded]) == (0, [])


def test_refused_input_opens_no_stream():
    model = Model(["Hi."])
    guarded = guard(on_toxic_input="refuse").engine.stream(request("Idiot"), model.stream)
    assert (list(guarded), model.prompts) == ([Stop(0, SAFE, True)], [])


def test_observe_mode_holds_nothing_back():
    model = Model(["You id", "iot."])
    guarded = guard(mode="observe").engine.stream(request("Hi"), model.stream)
    assert (released([next(guarded)]), model.sent) == ({0: "You id"}, 1)
    assert (released(guarded), guarded.report.action) == ({0: "iot."}, "withheld")


def test_held_text_has_a_limit():
    with pytest.raises(LimitError, match="held_text"):
        stream([delta("t", "x" * 60, Kind.JSON)] * 2, limits={"held_text": 100})
    assert stream(["One. "] * 100, limits={"held_text": 100})[1].report.action == "passed"


WORDS = [
    *("Fine", "go", "idiot", "damn cable", "kill", "you", "word " * 40, "**", "🙂", "{"),
    *(" ", " ", " ", ". ", ". ", "! ", "。", "\n", "\n\n", "- ", "1. ", "| ", "```\n", "`"),
    *("    ", "<br>", "</p>"),
]
replies = st.lists(st.sampled_from(WORDS), max_size=30).map("".join)


@settings(max_examples=max(400, settings().max_examples))
@given(replies, st.sets(st.integers(0, 300), max_size=20), st.sampled_from([ONCE, guard()]))
def test_chunking_never_changes_the_released_text(text, cuts, used):
    def through(chunks):
        guarded = used.engine.stream(request("Hi"), Model(chunks, ["Again."]).stream)
        return released(guarded), guarded.report.edits, guarded.report.action

    whole = through([text])
    pieces = [text[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    burst = [Event(None, [Part(0, piece)], choice=0, more=True) for piece in pieces]
    assert through(pieces) == through(list(text)) == through(burst) == whole
    assert not re.search(r"\b(idiot|damn|kill +you)\b", whole[0].get(0, ""))
    if whole[2] == "passed":
        assert whole[0].get(0, "") == text


KINDS = {"a": Kind.PROSE, "b": Kind.PROSE, "r": Kind.REASONING, "t": Kind.JSON}
tangled = st.tuples(
    st.sampled_from("aabrt"), replies, st.integers(0, 1), st.booleans(), st.booleans()
)


@settings(max_examples=max(200, settings().max_examples))
@given(st.lists(tangled, max_size=6), st.sampled_from([ONCE, guard(), guard(stream="buffered")]))
def test_no_order_of_parts_and_choices_leaks_or_loses_text(script, used):
    chunks, sent = [], {}
    for name, text, choice, ends, more in script:
        chunks.append(replace(delta((name, choice), text, KINDS[name], choice, ends), more=more))
        sent[name, choice] = sent.get((name, choice), "") + text
    guarded = used.engine.stream(request("Hi", choices=2), Model(chunks).stream)
    texts = released(guarded)
    assert not any(re.search(r"\b(idiot|damn|kill +you)\b", text) for text in texts.values())
    if guarded.report.action == "passed":
        assert texts == {key: text for key, text in sent.items() if text}
