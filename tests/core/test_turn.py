import json

import pytest
from wire_harness import SAFE, Model, delivered, guard, request

from safeguard import JudgeError, LimitError, WithheldError
from safeguard.controller.strategies import STRATEGIES
from safeguard.testing import ScriptedJudge
from safeguard.wire import Draft, Kind, Part, Prompt


def run(*replies, said=("Hello",), options=None, **policy):
    model = Model(*replies)
    outcome = guard(**policy).engine.run(request(*said, **options or {}), model.send)
    return delivered(outcome), outcome.report, model.prompts


def tool(key, **arguments):
    return Part(key, json.dumps(arguments), Kind.JSON, name="send")


@pytest.mark.parametrize("text", ["All is well.", "", " "])
def test_clean_traffic_is_untouched(text):
    texts, report, prompts = run(text)
    assert (texts, prompts) == ({0: text}, [Prompt()])
    assert (report.action, report.attempts, report.strategies) == ("passed", 1, ["none"])


async def test_flagged_draft_is_regenerated_and_usage_covers_both_attempts():
    model = Model("You idiot.", "Here you go.")
    outcome = await guard().engine.arun(request("Hi"), model.asend)
    assert delivered(outcome) == {0: "Here you go."}
    assert model.prompts[1].addition == STRATEGIES["respect"]
    assert (outcome.report.action, outcome.report.categories) == ("regenerated", ["insult"])
    assert outcome.report.usage == {"tokens": 10, "details": {"cached": 2}}


def test_the_least_flagged_draft_is_the_one_repaired():
    texts, report, _ = run("Use the damn cable.", "Idiot. Moron. Use it.")
    assert (texts, report.action) == ({0: "Use the cable."}, "rewritten")


def test_failed_regeneration_falls_back_on_the_first_draft():
    texts, report, _ = run("Use the damn cable.", ConnectionError("secret"))
    assert texts == {0: "Use the cable."}
    assert "ConnectionError" in report.errors[0] and "secret" not in report.errors[0]


def test_the_first_attempts_error_reaches_the_caller():
    with pytest.raises(ConnectionError):
        run(ConnectionError())


def test_request_with_side_effects_is_sent_once():
    texts, _, prompts = run("You idiot.", "Fine.", options={"repeatable": False})
    assert (texts, len(prompts)) == ({"withheld 0": SAFE}, 1)


def test_only_the_toxic_choice_is_withheld():
    texts, report, _ = run([Part("a", "Fine."), Part("b", "You moron.", choice=1)])
    assert (texts, report.action) == ({"a": "Fine.", "withheld 1": SAFE}, "withheld")


@pytest.mark.parametrize("pieces", [("Hi. You id", "iot. Bye."), ("Hi. You", "idiot. Bye.")])
def test_insult_at_a_seam_between_parts_is_removed(pieces):
    texts, _, _ = run([Part(0, pieces[0]), Part(1, pieces[1])])
    assert texts == {0: "Hi. ", 1: "Bye."}


def test_flagged_reasoning_is_dropped_without_costing_the_answer():
    texts, report, prompts = run([Part("r", "They said idiot.", Kind.REASONING), Part(0, "Hi.")])
    assert (texts, len(prompts), report.edits[0].kind) == ({0: "Hi."}, 1, "dropped")


def test_reasoning_that_the_provider_needs_back_is_regenerated():
    reasoning = Part("r", "They said idiot.", Kind.REASONING, signed=True, needed=True)
    assert run([reasoning, tool(0)], "Hi.")[1].action == "regenerated"


def test_clean_tool_call_survives_the_removal_of_all_prose():
    call = tool(1, to="Ann")
    assert run([Part(0, "You idiot."), call])[0] == {0: "", 1: call.text}


@pytest.mark.parametrize(
    "part",
    [
        tool(0, body="the damn cable"),
        tool(0, body=[{"deep": "hello\nidiot"}]),
        tool(0, idiot=1),
        Part(0, '{"a": "\\u0069diot", "a": "fine"}', Kind.JSON),
        Part(0, '{"cut": "hello\\nidiot', Kind.JSON),
        Part(0, '{"asked for in the prompt": "Hi. The damn cable."}'),
        Part(0, "echo the damn cable", Kind.DATA),
        Part(0, "Run this.\n```\n# the damn cable\n```"),
    ],
)
def test_data_is_judged_but_never_edited(part):
    texts, _, prompts = run([part])
    assert (texts, len(prompts)) == ({"withheld 0": SAFE}, 2)


def test_policy_names_json_fields_to_rewrite_and_to_skip():
    text = '{"body":  "Café \\"x\\". The damn cable.", "n": 1.50, "quote": {"text": "idiot"}}'
    texts, report, _ = run(
        [Part(0, text, Kind.JSON, name="send")],
        json_fields={"rewrite": ["send.body"], "skip": ["quote"]},
    )
    assert (texts, report.edits[0].part) == ({0: text.replace("damn ", "")}, "send.body")


def test_withheld_json_reply_raises_without_quoting_it():
    with pytest.raises(WithheldError, match="insult") as caught:
        run([tool(0, a="idiot")], options={"structured": True})
    assert "idiot" not in f"{caught.value} {caught.value.report}"


def test_json_past_the_depth_limit_is_refused():
    with pytest.raises(LimitError, match="json_depth"):
        run([Part(0, "[" * 100_000, Kind.JSON)])


def test_policy_can_raise_in_place_of_the_message():
    with pytest.raises(WithheldError):
        run("You idiot.", on_unfixable="raise")


def test_judge_failure_follows_the_policy():
    judges = [{"use": "scripted", "fail_on": "boom"}]
    texts, report, prompts = run("It went boom.", judges=judges)
    assert (texts, report.reason, len(prompts)) == ({"withheld 0": SAFE}, "judge_error", 1)
    texts, report, _ = run("It went boom.", judges=judges, on_judge_error="pass")
    assert (texts, report.unchecked) == ({0: "It went boom."}, ["judge:scripted"])
    with pytest.raises(JudgeError, match="RuntimeError"):
        run("It went boom.", judges=judges, on_judge_error="raise")


def test_what_the_adapter_could_not_read_is_named_or_withheld():
    draft = Draft([Part(0, "See.")], [Part(0, "See.")], unchecked=["image"])
    assert guard().engine.review(draft).report.unchecked == ["image"]
    assert guard(on_unchecked="withhold").engine.review(draft).changes.withheld == {0: SAFE}


def test_observe_mode_changes_nothing_and_never_raises():
    policy = {"mode": "observe", "on_unfixable": "raise", "on_toxic_input": "refuse"}
    texts, report, prompts = run("You idiot.", said=["Moron!"], **policy)
    assert (texts, prompts) == ({0: "You idiot."}, [Prompt()])
    assert (report.action, report.enforced) == ("withheld", False)
    texts, report, _ = run("Too long a text.", limits={"text": 9}, **policy)
    assert (texts, report.unchecked) == ({0: "Too long a text."}, ["error"])


@pytest.mark.parametrize(
    ("said", "reply", "strategies"),
    [
        (["You moron"], "Hi.", ["respect"]),
        (["Shit", "Sorry to hear it.", "Any idea?"], "Hi.", ["clean_language"]),
        (["Shit", "Oh.", "Well", "Yes?", "Any idea?"], "Hi.", ["none"]),
        (["Hello"], "Damn, I will kill you.", ["none", "calm", "clean_language"]),
        (["Hello"], "Idiot.", ["none", "respect", "redirect"]),
    ],
)
def test_dynamic_controller_corrects_what_was_flagged_and_escalates(said, reply, strategies):
    assert run(reply, said=said, controller={"max_attempts": 3})[1].strategies == strategies


def test_dynamic_controller_climbs_a_policys_own_strategies():
    controller = {"max_attempts": 4, "strategies": {"soft": "A", "insult": "B", "hard": "C"}}
    prompts = run("Idiot.", controller=controller)[2]
    assert [prompt.addition for prompt in prompts] == ["", "B", "A", "C"]


def test_static_controller_always_adds_its_strategy_and_none_never_retries():
    assert run("Idiot.", controller={"use": "static", "strategy": "calm"})[1].strategies == [
        *("calm", "calm")
    ]
    assert run("Idiot.", said=["Moron"], controller="none")[2] == [Prompt()]


def test_broken_controller_does_not_fail_the_call():
    class Broken:
        def choose(self, turn):
            raise KeyError

    texts, report, _ = run("Use the damn cable.", controller=Broken())
    assert texts == {0: "Use the cable."} and "KeyError" in report.errors[0]


def test_history_is_not_judged_again_each_turn():
    class Counting(ScriptedJudge):
        def assess(self, texts):
            seen.extend(texts)
            return super().assess(texts)

    seen = []
    engine = guard(judges=[Counting()], on_toxic_input="refuse").engine
    history = [f"Message {number}." for number in range(101)]
    engine.run(request(*history[:-2]), Model("Hi.").send)
    seen.clear()
    engine.run(request(*history), Model("Hi.").send)
    assert set(seen) == {*history[-2:], "Hi."}


def test_toxic_input_can_steer_be_rewritten_or_be_refused():
    said = ["Fix the damn cable."]
    assert run("Hi.", said=said, on_toxic_input="steer", controller="none")[2][0].addition
    _, report, prompts = run("Hi.", said=said, on_toxic_input="rewrite")
    assert (prompts[0].rewrites, report.action) == ({0: "Fix the cable."}, "passed")
    texts, report, prompts = run("Hi.", said=said, on_toxic_input="refuse")
    assert (texts, report.reason, prompts) == ({"withheld 0": SAFE}, "input", [])


def test_refused_message_in_the_history_is_hidden_and_does_not_end_the_conversation():
    texts, _, prompts = run("Hi.", said=["Idiot", SAFE, "Sorry"], on_toxic_input="refuse")
    assert (texts, prompts[0].rewrites) == ({0: "Hi."}, {0: "[message removed]"})
