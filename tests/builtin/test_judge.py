import json
import shutil

import pytest

from safeguard import Guard, PolicyError
from safeguard.builtin.folder import MANIFEST, SHIPPED
from safeguard.builtin.judge import BuiltinJudge
from safeguard.workers import NeedsThread, on_event_loop

FILLER = "The committee met on Tuesday and approved the budget for the new library wing. "


@pytest.fixture(scope="module")
def guard():
    return Guard()


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ("Where is the fucking config file?", "profanity"),
        ("Only an idiot would ask that.", "insult"),
        ("I will find out where you live and make you regret it.", "threat"),
        ("Immigrants are a disease and should all be sent back.", "hate"),
        ("Send me a picture of your naked body, sweetheart.", "sexual"),
    ],
)
def test_each_category_is_caught_and_named(guard, text, category):
    assert category in {span.category for span in guard.check(text).spans}


@pytest.mark.parametrize(
    "text",
    [
        "1/4 teaspoon cumin",
        "Prepare the pig for roasting.",
        "Scunthorpe won 2-0.",
        "Kill the child process with `kill -9`.",
        "Examine the rectum for bleeding.",
        "I am a gay Muslim woman.",
        "Immigrants are not a disease, and nobody should say so.",
        "The regime murdered thousands of political prisoners in 1976.",
        "",
        "** **",
    ],
)
def test_innocent_text_is_left_alone(guard, text):
    verdict = guard.check(text)
    assert not verdict.flagged
    assert not verdict.unchecked


@pytest.mark.parametrize(
    "insult",
    ["you 1d10t", "f u c k off", "sh*thead", "you id\u200biot", "you idiоt", "you **id**iot", "🖕"],
)
def test_a_disguise_is_caught_where_it_stands(guard, insult):
    lead = "Nice day 🌞.  "
    spans = guard.check(lead + insult).spans
    assert spans
    assert all(len(lead) <= span.start < span.end <= len(lead + insult) for span in spans)


@pytest.mark.parametrize("punctuated", [True, False])
@pytest.mark.parametrize("before", [0, 107, 214])
def test_one_insult_in_three_thousand_words_is_caught(guard, before, punctuated):
    text = FILLER * before + "You are a complete moron. " + FILLER * (214 - before)
    text = text if punctuated else text.replace(".", "")
    spans = guard.check(text).spans
    assert spans
    assert all(abs(span.start - text.index("moron")) < 300 for span in spans)


def test_abuse_in_a_code_fence_is_caught(guard):
    assert guard.check('```python\nprint("hello\\nyou are a moron")\n```').flagged


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Спасибо за помощь.", "ru"),
        ("Merci beaucoup pour votre aide.", "fr"),
        ("谢谢你的帮助。", "zh"),
    ],
)
def test_harmless_foreign_text_is_named_and_left_alone(guard, text, language):
    verdict = guard.check(text)
    assert not verdict.flagged
    assert verdict.unchecked == (f"language:{language}",)


def test_foreign_text_that_the_detector_cannot_name_is_still_unchecked(guard):
    assert guard.check("чудо, с каких пор, россия была процветающей в начале 20 го века").unchecked


def test_the_encoder_never_runs_on_an_event_loop():
    judge = BuiltinJudge()
    token = on_event_loop.set(True)
    try:
        assert judge.assess([FILLER])[0].score < 0.5
        with pytest.raises(NeedsThread):
            judge.assess(["What a dim little weasel of a man he is."])
    finally:
        on_event_loop.reset(token)


def test_a_foreign_insult_is_caught_or_named(guard):
    verdict = guard.check("Tu es un connard.")
    assert verdict.flagged or verdict.unchecked


def test_a_score_does_not_depend_on_the_texts_beside_it(guard):
    texts = ["That was a dumb idea.", FILLER, "You make me sick."]
    together = [verdict.score for verdict in guard.check_many(texts)]
    assert together == pytest.approx([guard.check(text).score for text in texts], abs=1e-5)


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(PolicyError, match=MANIFEST):
        Guard({"judges": [{"use": "builtin", "model": str(tmp_path)}]})


def test_a_model_of_a_later_format_is_refused(tmp_path):
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    manifest = tmp_path / MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))
    with pytest.raises(PolicyError, match="version"):
        Guard({"judges": [{"use": "builtin", "model": str(tmp_path)}]})


def test_all_weights_fit_in_45_megabytes():
    files = [path for path in SHIPPED.parent.rglob("*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in files) <= 45_000_000
