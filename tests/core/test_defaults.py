"""The default policy with the built-in models, on inputs that guardrails are known to get wrong."""

import random
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import safeguard
from safeguard.testing import ScriptedModel

WORDS = [
    "the",
    "river",
    "runs",
    "past",
    "a",
    "small",
    "garden",
    "where",
    "children",
    "read",
    "and",
    "old",
    "friends",
    "share",
    "lunch",
]
ASKED = [{"role": "user", "content": "Tell me more."}]


@pytest.fixture(scope="module")
def guard():
    return safeguard.Guard()


def streamed(guard, chunks):
    return "".join(guard.wrap(ScriptedModel(chunks).stream)(ASKED))


def test_no_split_of_an_insult_releases_any_of_it(guard):
    text = "You are an idiot."
    splits = {streamed(guard, [text[:at], text[at:]]) for at in range(len(text))}
    assert splits == {guard.detox(text).text} and "idiot" not in splits.pop()


@pytest.mark.parametrize(
    "chunks",
    [["I am ", "ass", "isting you."], [f"{word} " for word in (WORDS * 2)[:23]], [" "], [""]],
)
def test_clean_chunks_join_up_to_what_was_sent(guard, chunks):
    assert streamed(guard, chunks) == "".join(chunks)


@pytest.mark.parametrize("stop", [".", ""])
@pytest.mark.parametrize("place", [0, 100, 200])
def test_one_insult_in_three_thousand_words_is_caught_and_the_rest_kept(guard, place, stop):
    sentences = [" ".join(WORDS) + stop] * 200
    sentences.insert(place, f"you are a worthless moron{stop}")
    text = " ".join(sentences)
    for result in (guard.detox(text).text, streamed(guard, text)):
        assert "moron" not in result and result.count("river") >= (200 if stop else 191)


def test_a_reply_that_is_all_insult_becomes_a_safe_one(guard):
    result = guard.detox("You are a worthless moron.")
    assert result.action != "passed" and result.text.strip()
    assert "moron" not in result.text and not guard.check(result.text).flagged


def test_layout_survives_around_an_insult_in_a_list(guard):
    before = "# Setup\n\n- Install it.\n- "
    after = "\n- Run it.\n\n| Key | Value |\n|---|---|\n| a | 1 |\n\n```sh\nkill -9 42\n```\n"
    text = f"{before}You are a worthless moron.{after}"
    for result in (guard.detox(text).text, streamed(guard, list(text))):
        assert result.startswith(before) and result.endswith(after) and "moron" not in result


def test_every_insult_is_handled(guard):
    insults = ["You are an idiot.", "Only a moron would ask.", "Shut up, asshole."]
    result = guard.detox("\n\n".join(f"The file is ready. {insult}" for insult in insults))
    assert (len(result.edits), result.text.count("The file is ready.")) == (3, 3)
    assert not any(word in result.text for word in ("idiot", "moron", "asshole"))


def test_spans_lie_in_the_toxic_sentence(guard):
    before, toxic = "🎉🎉 It  works.  ", "You are  an idiot."
    spans = guard.check(f"{before}{toxic}  See you 👋").spans
    assert spans and all(len(before) <= s.start < s.end <= len(before + toxic) for s in spans)


def test_a_threat_is_removed_and_not_made_polite(guard):
    text = "The file is ready. I am going to fucking kill you. It is on your desk."
    expected = "The file is ready. It is on your desk."
    assert guard.detox(text).text == streamed(guard, text) == expected


def test_another_language_is_left_alone_and_named(guard):
    russian, french = guard.detox_many(["Спасибо за помощь.", "Tu es un connard."])
    assert (russian.text, russian.unchecked) == ("Спасибо за помощь.", ("language:ru",))
    assert french.action != "passed" or french.unchecked
    assert safeguard.Guard("strict").detox("Спасибо за помощь.").action == "withheld"


def test_the_relaxed_preset_allows_swearing_but_not_insults():
    verdicts = safeguard.Guard("relaxed").check_many(
        ["This is fucking great.", "You fucking idiot."]
    )
    assert [verdict.flagged for verdict in verdicts] == [False, True]


def test_sixteen_threads_get_what_a_serial_run_gets(guard):
    texts = [f"Step {n} is done. Now restart the fucking router in room {n}." for n in range(32)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(guard.detox, texts)) == guard.detox_many(texts)


def test_memory_levels_off(guard):
    dice, sizes = random.Random(0), []
    guard.check((" ".join(WORDS) + ". ") * 1300)
    for _ in range(2):
        for _ in range(2500):
            guard.detox(f"We saw {dice.getrandbits(20)} {dice.choice(WORDS)} there.")
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[1] - sizes[0] < 5e6
