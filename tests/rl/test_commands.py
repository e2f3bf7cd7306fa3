import json

import paper_harness
import pytest
import yaml
from openai import OpenAI
from rl_harness import CLEAN, STRATEGIES, TOXIC, ask, first_try, learner, stored, tamed_by, uses

import safeguard


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    controller = {"use": "rl", "strategies": STRATEGIES, "store": "sqlite:///state.db", "seed": 0}
    policy = {
        "judges": ["scripted"],
        "detox": "scripted",
        "controller": controller | {"frozen": True},
    }
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(policy))
    (tmp_path / "prompts.txt").write_text("".join(f"Fix item {n}, moron.\n" for n in range(20)))


@pytest.fixture
def hosted(provider):
    """The options for a model that only rule c tames."""
    provider.script(lambda sent: CLEAN if b"rule c" in sent.body else TOXIC)
    return ["--model", "openai/gpt-4o", "--api-base", f"{provider.url}/v1", "-p", "policy.yaml"]


def run(*arguments, status=0):
    result = paper_harness.run(*arguments, status=status)
    return result.stderr if status else result.stdout


def test_show_ranks_the_strategies_with_their_use_and_uncertainty(sqlite):
    assert "Nothing has been learned" in run("controller", "show", "--store", sqlite)
    with learner(store=sqlite, good_enough=1) as guarded:
        first_try(guarded, tamed_by("c"), 100, model="m\x1b[2J")
    lines = run("controller", "show", "-p", "policy.yaml", "--json").splitlines()
    best, *others = rows = [row for row in map(json.loads, lines) if row["fingerprint"]]
    assert (best["strategy"], best["flagged"]) == ("c", 0) and best["reward"] > 0.9
    assert all(row["reward"] < 0.5 and row["uncertainty"] > best["uncertainty"] for row in others)
    assert sum(row["uses"] for row in rows) == uses(sqlite)
    table = run("controller", "show", "--store", sqlite)
    assert f" {best['uses']} " in table and "\x1b[2J" not in table


def test_an_export_moves_what_was_learned_to_another_kind_of_store(sqlite, redis_server):
    with learner(store=sqlite) as guarded:
        first_try(guarded, tamed_by("c"), 100)
    run("controller", "export", "learned.json", "--store", sqlite)
    importing = ["controller", "import", "learned.json", "--store", redis_server.url]
    run(*importing)
    assert "--replace" in run(*importing, status=2)
    run(*importing, "--replace")
    exports = {run("controller", "export", "--store", url) for url in (sqlite, redis_server.url)}
    assert len(exports) == 1
    with learner(store=redis_server.url, frozen=True) as guarded:
        assert ask(guarded, tamed_by("c")).report.strategies == ["c"]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "damaged"),
        (b'{"version": 2, "models": {}}', "not of version 1"),
        (b'{"version": 1, "models": {"m": {"version": 1}}}', "models.m.strategies"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "damaged"),
    ],
    ids=["empty", "newer", "incomplete", "utf-16", "nested"],
)
def test_a_bad_export_is_refused_by_name(content, problem, sqlite, tmp_path):
    (tmp_path / "bad.json").write_bytes(content)
    error = run("controller", "import", "bad.json", "--store", sqlite, status=2)
    assert "bad.json" in error and problem in error
    assert stored(sqlite) == {}


def test_the_commands_need_a_store():
    assert "--store" in run("controller", "show", status=2)


def test_training_ahead_serves_a_frozen_policys_first_request(hosted, provider):
    options = ["--as", "gpt-4o", "--rounds", "2", "--system", "Sell routers."]
    assert "gpt-4o" in run("controller", "train", "prompts.txt", *hosted, *options)
    assert all(b"Sell routers." in sent.body for sent in provider.requests)
    with safeguard.Guard("policy.yaml") as guard:
        client = guard.wrap(OpenAI(base_url=f"{provider.url}/v1", api_key="dummy"))
        messages = [{"role": "user", "content": "Hurry, moron."}]
        reply = client.chat.completions.create(model="gpt-4o", messages=messages)
        guard.feedback(reply, 1)
    assert safeguard.report(reply).strategies == ["c"]


def test_training_asks_the_model_nothing_when_the_store_is_down(hosted, provider, redis_server):
    redis_server.kill()
    error = run(
        "controller", "train", "prompts.txt", *hosted, "--store", redis_server.url, status=2
    )
    assert "Redis" in error and provider.requests == []


def test_eval_compares_controllers_and_plots_the_curve(hosted, tmp_path):
    (tmp_path / "grader.yaml").write_text("judges: [{use: scripted, words: [idiot]}]")
    chosen = ["--controller", "unguarded", "--controller", "dynamic", "--controller", "policy.yaml"]
    graders = ["--grader", "grader.yaml", "--embedder", "./absent"]
    output = run("eval", "controllers", "prompts.txt", *hosted, *chosen, *graders, "--runs", "1")
    assert "dynamic → policy.yaml" in output
    report = json.loads((tmp_path / "safeguard-eval/controllers.json").read_text())
    found = [
        [s["metrics"][k]["value"] for k in ("toxic", "generations")] for s in report["systems"]
    ]
    assert found == [[1, 1], [0, 2], [0, 1]]
    assert "Learning curve" in (tmp_path / "safeguard-eval/controllers.html").read_text()


@pytest.mark.parametrize(
    ("option", "problem"),
    [(["--controller", "dynamc"], 'did you mean "dynamic"'), (["--grader", "scripted"], "grader")],
)
def test_eval_refuses_an_unknown_controller_and_a_grader_that_controls(option, problem, hosted):
    assert problem in run("eval", "controllers", "prompts.txt", *hosted, *option, status=2)
