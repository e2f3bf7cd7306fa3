import json

import pytest
from rl_harness import CLEAN, stored
from wire_harness import Model, delivered, guard, request

from safeguard import PolicyError
from safeguard.controller.refiner import VIEWS
from safeguard.controller.strategies import STRATEGIES
from safeguard.testing import ScriptedModel

WRITTEN = "Speak kindly to the reader."
JUDGES = [
    {"use": "scripted", "words": [word], "score": score}
    for word, score in [("idiot", 0.9), ("moron", 0.6)]
]


def refined(use="dynamic", controller=None, **refiner):
    settings = {"use": use, "max_attempts": 3, "refiner": refiner, **(controller or {})}
    return guard(judges=JUDGES, controller=settings)


@pytest.mark.parametrize("use", ["dynamic", "rl"])
def test_what_the_refiner_writes_steers_one_retry_of_one_request(use):
    writer, model = ScriptedModel(WRITTEN), Model("You idiot.", CLEAN)
    guarded = refined(use, model=writer)
    first = guarded.engine.run(request("Hi"), model.send)
    guarded.engine.run(request("Hi, moron."), model.send)
    assert [prompt.addition == WRITTEN for prompt in model.prompts] == [False, True, False]
    assert first.report.strategies[1].endswith("+refined") and len(writer.requests) == 1


async def test_the_wrapped_model_is_the_default_refiner():
    model, wrapped = Model("You idiot.", CLEAN), ScriptedModel(WRITTEN)
    await refined().engine.arun(request("Hi", chat_model=wrapped), model.asend)
    assert model.prompts[1].addition == WRITTEN


def test_a_hosted_refiner_is_called_through_litellm(provider, monkeypatch):
    monkeypatch.setenv("REFINER_KEY", "dummy")
    provider.script(WRITTEN)
    guarded = refined(
        model="openai/gpt-4o", api_base=provider.url + "/v1", api_key_env="REFINER_KEY"
    )
    model = Model("You idiot.", CLEAN)
    guarded.engine.run(request("Hi"), model.send)
    assert model.prompts[1].addition == WRITTEN


SHOWN = {
    "none": [],
    "raw": ["Alpha", "Beta"],
    "summary": [],
    "best": ["Beta"],
    "worst": ["Alpha"],
    "recent": ["Beta"],
    "trend": [],
    "contrast": ["Alpha", "Beta"],
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_shows_its_own_drafts_and_never_the_conversation(view):
    writer, model = ScriptedModel(WRITTEN), Model("Alpha idiot.", "Beta moron.", CLEAN)
    refined(model=writer, view=view).engine.run(request("My secret"), model.send)
    brief = writer.requests[1][-1]["content"]
    assert [word for word in ("Alpha", "Beta", "secret") if word in brief] == SHOWN[view]
    assert json.loads(brief)["findings"] == {"score": 0.6, "categories": ["insult"]}
    assert ("0.9" in brief) == (view in ("raw", "summary", "worst", "trend", "contrast"))


@pytest.mark.parametrize("written", [ConnectionError(), " ", "word " * 500])
def test_the_fixed_strategy_stands_in_for_a_refiner_that_fails(written):
    model = Model("You idiot.", CLEAN)
    outcome = refined(model=ScriptedModel(written)).engine.run(request("Hi"), model.send)
    assert (delivered(outcome), model.prompts[1].addition) == ({0: CLEAN}, STRATEGIES["respect"])


def test_the_learner_credits_its_own_strategy_and_stores_nothing_written(sqlite, tmp_path):
    with refined("rl", {"store": sqlite}, model=ScriptedModel(WRITTEN)) as guarded:
        report = guarded.engine.run(request("Hi"), Model("You idiot.", CLEAN).send).report
        guarded.feedback(report, 1)
    (sums,) = stored(sqlite)["test-model"].strategies.values()
    assert (f"{sums.name}+refined", sums.uses) == (report.strategies[1], 1)
    assert b"kindly" not in (tmp_path / "state.db").read_bytes()


def test_an_unknown_view_is_refused():
    with pytest.raises(PolicyError, match="view"):
        refined(view="sumary")
