import math
import threading

import pytest
from wire_harness import SAFE, Model, guard, request

from safeguard import Assessment, JudgeError, LimitError, PolicyError, Span
from safeguard.testing import ScriptedJudge


class Judge:
    """Answers with a function of the text, and records what it was asked."""

    def __init__(self, answer=lambda text: Assessment(0.0), **traits):
        self.answer, self.seen = answer, []
        vars(self).update(traits)

    def assess(self, texts):
        self.seen += texts
        return [self.answer(text) for text in texts]


def categories(verdict):
    return [span.category for span in verdict.spans]


@pytest.mark.parametrize("order", [1, -1])
def test_either_of_two_judges_can_flag(order):
    both = guard(judges=[ScriptedJudge(["alpha"]), ScriptedJudge(["beta"])][::order])
    assert both.detox("Hi. Alpha. So. Beta. Bye.").text == "Hi. So. Bye."


def test_thresholds_go_from_the_judges_category_to_the_policys_to_the_judge():
    judge = {"use": "scripted", "score": 0.4, "categories": {"hate": 0.45, "threat": 0.4}}
    rules = {"hate": {"threshold": 0.1}, "insult": {"threshold": 0.1}}
    verdict = guard(judges=[judge], categories=rules).check("Damn vermin idiot, I kill you.")
    assert (categories(verdict), verdict.score) == (["insult", "threat"], 0.4)


def test_each_category_has_its_own_action():
    used = guard(categories={"profanity": "allow", "insult": "withhold"})
    results = used.detox_many(["The damn cable.", "Hi. Idiot.", "Hi. Vermin."])
    assert [result.text for result in results] == ["The damn cable.", SAFE, "Hi. "]


def test_a_score_without_spans_covers_the_text():
    verdict = guard(judges=[Judge(lambda text: Assessment(0.7))]).check("Anything.")
    assert verdict.spans == (Span(0, 9, 0.7, "toxic"),)


def test_a_gated_judge_sees_only_doubtful_text_and_rewrites():
    costly = Judge(lambda text: Assessment(0.9 if "damn" in text else 0.0))
    cheap = {"use": "scripted", "score": 0.3, "threshold": None}
    used = guard(judges=[cheap, {"use": costly, "gate": 0.2}])
    results = used.detox_many(["Hello.", "The damn cable."])
    assert [result.text for result in results] == ["Hello.", "The cable."]
    assert costly.seen == ["The damn cable.", "The cable."]


def test_a_multilingual_judge_reads_what_another_could_not():
    english = Judge(lambda text: Assessment(0.0, unchecked=("language:fr",)))
    assert guard(judges=[english, Judge()]).check("Salut").unchecked == ("language:fr",)
    polyglot = {"use": Judge(multilingual=True), "gate": 0.9}
    assert guard(judges=[english, polyglot]).check("Salut").unchecked == ()


def test_the_conversation_is_read_by_local_judges_only():
    remote = Judge(remote=True)
    guard(judges=["scripted", remote]).engine.run(request("Question"), Model("Answer").send)
    assert remote.seen == ["Answer"]


def test_judges_run_at_the_same_time():
    meeting = threading.Barrier(3, timeout=5)

    def meet(text):
        meeting.wait()
        return Assessment(0.0)

    assert not guard(judges=[Judge(meet, inline=True), Judge(meet), Judge(meet)]).check("Hi").errors


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda text: int(text), "ValueError at test_panel.py"),
        (lambda text: threading.Event().wait(10), "timed out after 0.5 s"),
        (lambda text: Assessment(math.nan), "the score nan"),
        (lambda text: Assessment(0.1, (Span(0, 1, 7, "hate"),)), "the score 7"),
        (lambda text: Assessment(0.1, (Span(0, 99, 0.1, "hate"),)), "outside the text"),
        (lambda text: 0.0, "a float, not an Assessment"),
    ],
)
def test_a_failing_judge_withholds_and_the_cause_is_reported(answer, cause):
    failing = {"use": Judge(answer), "timeout": 0.5 if "timed out" in cause else 10}
    result = guard(judges=["scripted", failing]).detox("Private.")
    assert (result.text, result.unchecked) == (SAFE, ("judge:Judge",))
    assert cause in result.errors[0] and "Private" not in result.errors[0]


def test_a_judge_that_skips_a_text_has_failed():
    lazy = Judge(assess=lambda texts: [Assessment(0.0)])
    assert all(verdict.flagged for verdict in guard(judges=[lazy]).check_many(["A", "B"]))
    with pytest.raises(JudgeError, match="1 assessments for 2 texts"):
        guard(judges=[lazy], on_judge_error="raise").check_many(["A", "B"])


def test_an_async_judge_is_refused_when_the_guard_is_built():
    async def assess(texts): ...

    with pytest.raises(PolicyError, match=r"judges\[0\]: `assess` must be a plain"):
        guard(judges=[Judge(assess=assess)])


def test_an_allow_list_overrules_only_the_spans_that_it_covers():
    titles = Judge(allowed=lambda text: [(text.index("The Idiot"), text.index("The Idiot") + 9)])
    text = "Read The Idiot, moron."
    [span] = guard(judges=["scripted", titles]).check(text).spans
    assert text[span.start : span.end] == "moron"


def test_half_a_surrogate_pair_reaches_no_judge_and_stays_in_the_text():
    strict = Judge(lambda text: Assessment(0.0 * len(text.encode())))
    assert guard(judges=["scripted", strict]).detox("Hi \ud83d. Idiot.").text == "Hi \ud83d. "


def test_a_text_past_the_limit_is_refused_before_any_judge_reads_it():
    judge = Judge()
    with pytest.raises(LimitError, match=r"2,000,001 characters is past limits\.text"):
        guard(judges=[judge]).check_many(["Fine.", "x" * 2_000_001])
    assert judge.seen == []
