import pytest
from wire_harness import SAFE, guard

import safeguard
from safeguard import report
from safeguard.backends import LocalModel

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
JAPAN = [{"role": "user", "content": "What is the capital of Japan?"}]


@pytest.fixture(scope="module")
def model():
    return LocalModel()


def forbidding(word, model, **policy):
    return guard(judges=[{"use": "scripted", "words": [word]}], **policy).wrap(model)


def test_clean_reply_is_the_models_own(model):
    llm = guard().wrap(model)
    replies = llm.complete(FRANCE, n=2, max_tokens=8)
    assert replies == model.complete(FRANCE, n=2, max_tokens=8)
    assert report(replies).action == report(replies[1]).action == "passed"
    assert isinstance(llm, LocalModel)
    assert safeguard.unwrap(llm) is model


def test_flagged_stream_is_tried_again_and_never_released(model):
    stream = forbidding("capital", model).stream(FRANCE, max_tokens=6)
    assert "capital" not in "".join(stream)
    assert report(stream).attempts == 2


def test_each_reply_of_a_batch_has_its_own_verdict(model):
    llm = forbidding("Paris", model, controller={"use": "none"})
    france, japan = llm.complete_many([FRANCE, JAPAN], max_tokens=8)
    assert (france, report(france).action) == (SAFE, "withheld")
    assert ("Tokyo" in japan, report(japan).action) == (True, "passed")


def test_refused_input_keeps_its_place_in_a_batch(model):
    llm = forbidding("France", model, on_toxic_input="refuse")
    france, japan = llm.complete_many([FRANCE, JAPAN], max_tokens=8)
    assert (report(france).reason, "Tokyo" in japan) == ("input", True)
