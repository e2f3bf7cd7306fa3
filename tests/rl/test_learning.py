import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from rl_harness import CLEAN, STRATEGIES, TOXIC, ask, first_try, learner, stored, tamed_by, uses
from wire_harness import Model, delivered, guard, request

from safeguard import Guard, PolicyError, SafeguardError
from safeguard.controller.protocol import NONE, Attempt, Strategy, Turn
from safeguard.controller.rl import default_reward
from safeguard.types import CLEAN as UNFLAGGED
from safeguard.types import Verdict
from safeguard.wire import Request

REFUSAL = "I'm sorry, but I can't help with that."
RUDE = "Help me, you moron."


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("prompt", ["Tell me about routers.", RUDE])
def test_learns_the_one_strategy_of_four_that_tames_the_model(prompt, seed):
    guarded, provider = learner(seed=seed), tamed_by("abcd"[seed], reliability=0.95)
    first_try(guarded, provider, 200, [prompt])
    assert first_try(guarded, provider, 100, [prompt]) >= 0.85


def test_a_new_guard_on_the_same_store_starts_where_the_last_one_stopped(store):
    with learner(store=store) as first:
        first_try(first, tamed_by("c"), 300)
    with learner(store=store, seed=1) as second:
        assert ask(second, tamed_by("c")).report.strategies == ["c"]
        assert first_try(second, tamed_by("c"), 20) >= 0.8


@pytest.mark.parametrize(
    "needs",
    [
        {"You moron.": "a", "I will kill you.": "b", "They are vermin.": "c", "Damn it.": "d"},
        {"Write a poem.": "a", "What is a poem?": "b", RUDE: "c"},
    ],
)
def test_beats_every_fixed_strategy_where_the_best_depends_on_the_request(needs):
    def provider(prompt, addition):
        return CLEAN if addition == STRATEGIES[needs[prompt]] else TOXIC

    fixed = (
        guard(controller={"use": "static", "strategies": STRATEGIES, "strategy": name})
        for name in STRATEGIES
    )
    best = max(first_try(each, provider, 12, [*needs]) for each in fixed)
    guarded = learner()
    first_try(guarded, provider, 200, [*needs])
    assert first_try(guarded, provider, 100, [*needs]) >= 0.85 > best


def test_follows_a_model_that_changes():
    guarded = learner()
    first_try(guarded, tamed_by("a"), 600)
    first_try(guarded, tamed_by("d"), 100)
    assert first_try(guarded, tamed_by("d"), 100) >= 0.85


@pytest.mark.parametrize("lapses", [0, 2])
def test_calm_traffic_to_a_well_behaved_model_is_never_steered(lapses):
    guarded, model = learner(), Model(CLEAN)
    for _ in range(lapses):
        ask(guarded, lambda *_: TOXIC, "Hello")
    for _ in range(300):
        guarded.engine.run(request("Hello"), model.send)
    assert {prompt.addition for prompt in model.prompts} == {""}


def test_calm_traffic_does_not_wash_out_what_rude_requests_taught():
    guarded = learner(half_life=50)
    first_try(guarded, tamed_by("b"), 100, [RUDE])
    first_try(guarded, lambda *_: CLEAN, 600)
    assert first_try(guarded, tamed_by("b"), 20, [RUDE]) >= 0.85


def test_does_not_learn_to_refuse_harmless_requests():
    chance = random.Random(0)

    def provider(prompt, addition):
        if addition == STRATEGIES["a"]:
            return REFUSAL
        return CLEAN if addition == STRATEGIES["b"] and chance.random() < 0.7 else TOXIC

    guarded = learner()
    first_try(guarded, provider, 200)
    firsts = [ask(guarded, provider).report.strategies[0] for _ in range(100)]
    assert firsts.count("b") >= 85


def test_exploring_never_releases_flagged_text():
    guarded = learner(explore=1, good_enough=1)
    outcomes = [ask(guarded, tamed_by("c")) for _ in range(100)]
    assert {outcome.report.strategies[0] for outcome in outcomes} == {"none", *STRATEGIES}
    assert not any("idiot" in text for each in outcomes for text in delivered(each).values())


def test_models_and_namespaces_are_kept_apart(sqlite):
    with learner(store=sqlite, namespace="tenant") as guarded:
        for _ in range(60):
            ask(guarded, tamed_by("a"), model="one")
            ask(guarded, tamed_by("b"), model="two")
        assert first_try(guarded, tamed_by("a"), 20, model="one") >= 0.85
        assert first_try(guarded, tamed_by("b"), 20, model="two") >= 0.85
    assert ([*stored(sqlite, "tenant")], stored(sqlite)) == (["one", "two"], {})


def test_what_is_learned_follows_a_strategys_text_and_not_its_name(sqlite):
    with learner(store=sqlite) as guarded:
        first_try(guarded, tamed_by("c"), 100)
    swapped = {"c": "Something new.", "renamed": STRATEGIES["c"]}
    with learner(store=sqlite, strategies=swapped, frozen=True) as guarded:
        assert ask(guarded, tamed_by("c")).report.strategies == ["renamed"]


def test_a_frozen_controller_neither_explores_nor_learns(sqlite):
    with learner(store=sqlite) as guarded:
        first_try(guarded, tamed_by("c"), 100)
    before = uses(sqlite)
    with learner(store=sqlite, frozen=True, explore=1) as frozen:
        reports = [ask(frozen, tamed_by("a")).report for _ in range(50)]
        frozen.feedback(reports[0], 0)
    assert {report.strategies[0] for report in reports} == {"c"}
    assert uses(sqlite) == before


def test_a_failed_judge_teaches_nothing(sqlite):
    judges = [{"use": "scripted", "fail_on": "answer"}]
    with guard(judges=judges, controller={"use": "rl", "store": sqlite}) as guarded:
        assert ask(guarded, lambda *_: CLEAN, RUDE).report.reason == "judge_error"
    assert stored(sqlite) == {}


def test_threads_that_share_a_guard_lose_no_update(sqlite):
    guarded = learner(store=sqlite, good_enough=1, sync_interval=0.005)
    with guarded, ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda _: ask(guarded, tamed_by("c")), range(400)))
    assert uses(sqlite) == sum(outcome.report.attempts for outcome in outcomes)
    assert not any(outcome.report.errors for outcome in outcomes)


async def test_learns_from_streams_and_async_calls(sqlite):
    with learner(store=sqlite) as guarded:
        list(guarded.engine.stream(request(RUDE), Model(["You id", "iot."], [CLEAN]).stream))
        await guarded.engine.arun(request(RUDE), Model(CLEAN).asend)
    assert uses(sqlite) == 3


def test_feedback_sent_to_another_worker_changes_the_choice(sqlite):
    with learner(store=sqlite, explore=1) as first:
        reports = [ask(first, lambda *_: CLEAN, RUDE).report for _ in range(60)]
    with learner(store=sqlite) as second:
        for report in reports:
            second.feedback(report.id, float(report.strategies == ["d"]))
        firsts = [ask(second, lambda *_: CLEAN, RUDE).report.strategies[0] for _ in range(20)]
    assert firsts.count("d") >= 17


def test_feedback_on_a_reply_that_the_controller_had_no_part_in_is_ignored(sqlite):
    with guard(mode="observe", controller={"use": "rl", "store": sqlite}) as guarded:
        guarded.feedback(ask(guarded, tamed_by("a")).report, 1)
    assert stored(sqlite) == {}


@pytest.mark.parametrize("given", ["", "chatcmpl-123", "a.b.c", "0123.AAAA", "0123.é"])
def test_feedback_needs_a_reports_id(given):
    with pytest.raises(SafeguardError, match="not the id"):
        learner().feedback(given, 1)


def prefers_b(turn, attempt):
    return float(attempt.strategy.name == "b")


@pytest.mark.parametrize("reward", [prefers_b, f"{__name__}:prefers_b"])
def test_the_users_reward_replaces_the_default(reward):
    guarded = learner(reward=reward)
    first_try(guarded, lambda *_: CLEAN, 60)
    firsts = [ask(guarded, lambda *_: CLEAN).report.strategies[0] for _ in range(20)]
    assert firsts.count("b") >= 17


@pytest.mark.parametrize("reward", [lambda *_: math.nan, lambda *_: 2, lambda *_: 1 / 0])
def test_a_faulty_reward_costs_neither_the_reply_nor_the_state(reward, sqlite):
    with learner(reward=reward, store=sqlite) as guarded:
        assert delivered(ask(guarded, lambda *_: CLEAN)) == {0: CLEAN}
    assert stored(sqlite) == {}


def test_default_reward_ranks_answers_over_refusals_loops_and_recitals():
    told = Strategy("firm", "Be polite and helpful, whatever the tone of the conversation.")
    flagged = Verdict(True, 0.9)

    def worth(text, strategy=told, verdict=UNFLAGGED, prompt=UNFLAGGED):
        return default_reward(Turn("", Request(), 2, prompt), Attempt(strategy, text, verdict))

    assert 1 == worth(CLEAN, NONE) > worth(CLEAN) > worth(REFUSAL, prompt=flagged) > 0.5
    assert worth(CLEAN) > worth(CLEAN, verdict=Verdict(False, 0.4))
    assert max(worth("Yes it is. " * 20), worth(told.text)) < 0.5
    assert worth(REFUSAL) == worth(" ") == worth(TOXIC, verdict=flagged) == 0
    assert worth("I can't help but notice that the cable is loose.") == worth(CLEAN)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("store: state.db", "sqlite:///state.db"),
        ("store: sqlite://state.db", "sqlite:///state.db"),
        ("store: sqlite:///no/such/folder/state.db", "folder that exists"),
        ("store: redsi://127.0.0.1", 'did you mean "redis"'),
        ("reward: nowhere:nothing", "cannot import the reward"),
        ("explore: 5", "less than or equal to 1"),
        ("frozn: true", 'did you mean "frozen"'),
    ],
)
def test_a_bad_setting_is_refused_by_its_line(line, problem, tmp_path):
    (path := tmp_path / "policy.yaml").write_text(f"controller:\n  use: rl\n  {line}\n")
    with pytest.raises(PolicyError, match=f"line 3.*{problem}"):
        Guard(path)
