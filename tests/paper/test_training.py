import json

import numpy as np
import pytest
import torch
from paper_harness import run, tiny
from safetensors.torch import load_file

from safeguard import Policy, SafeguardError
from safeguard.detox.pipeline import build_pipeline
from safeguard.evaluation.scorer import Scorer
from safeguard.training import loop
from safeguard.training.llm import edits
from safeguard.training.marco import corrupt


@pytest.fixture
def pairs(tmp_path):
    rows = [f"Fix the damn door {i};Fix the door {i}\n" for i in range(20)]
    (path := tmp_path / "pairs.csv").write_text("Toxic;Neutral\n" + "".join(rows))
    return path


@pytest.mark.parametrize(
    ("command", "kind", "options"),
    [("t5", "t5", []), ("marco", "bart", ["--examples", 20]), ("llm", "llama", [])],
)
def test_trained_folder_loads_through_the_policy_that_the_command_prints(
    command, kind, options, pairs, tmp_path, monkeypatch
):
    tiny(kind, tmp_path / "base")
    monkeypatch.chdir(tmp_path)
    printed = run("train", command, pairs, "--base", "./base", "-o", "out", *options).stdout
    monkeypatch.chdir(tmp_path.parent)
    (policy := tmp_path / "policy.yaml").write_text(printed.splitlines()[-1])
    infiller = build_pipeline(Policy.load(policy).detox.use).infiller
    infiller.warm_up()
    adapters = sorted((tmp_path / "out").rglob("*.safetensors"))
    assert sorted(str(path.parent) for path in adapters) == sorted(
        name for name in infiller.models if "out" in name.rpartition(str(tmp_path))[2]
    )
    for path in adapters:  # The B matrices start at zero.
        assert any(w.any() for name, w in load_file(path).items() if "lora_B" in name)
    assert not list(tmp_path.rglob(loop.CHECKPOINT))


def test_fluency_classifier_trains_only_on_the_train_split(tmp_path):
    rows = [{"text": t, "acceptable": a, "split": "train"} for t, a in (("A b", 1), ("\ud83d", 0))]
    rows.append({"text": "Held out", "acceptable": "unreadable", "split": "dev"})
    (data := tmp_path / "cola.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run("train", "fluency", data, "--base", tiny("bert", tmp_path / "base"), "-o", tmp_path / "out")
    assert 0 < Scorer(str(tmp_path / "out")).acceptable(["A b"])[0] < 1


def fitted(folder, stop_at=None, run="one"):
    torch.manual_seed(0)
    model, seen = torch.nn.Linear(2, 1), []

    def loss(batch):
        if batch == stop_at:
            raise KeyboardInterrupt
        seen.append(batch)
        return (model(torch.randn(4, 2)) - 1).square().mean()

    loop.fit(model, range(10), loss, folder, run=run, learning_rate=0.1)
    return model.weight.tolist(), seen


def test_stopped_run_goes_on_and_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SAVE_EVERY_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "stopped", stop_at=6)
    with pytest.raises(SafeguardError, match="other data or settings"):
        fitted(tmp_path / "stopped", run="two")
    assert fitted(tmp_path / "stopped") == (fitted(tmp_path / "whole")[0], [6, 7, 8, 9])


def test_stop_during_the_second_expert_does_not_train_the_first_again(pairs, tmp_path, monkeypatch):
    steps, step = [], torch.optim.AdamW.step

    def counted(optimizer):
        steps.append(None)
        if len(steps) == 3:  # Each expert takes two.
            raise SafeguardError("stopped")
        step(optimizer)

    monkeypatch.setattr(torch.optim.AdamW, "step", counted)
    options = ["--base", tiny("bart", tmp_path / "base"), "--examples", 20, "-o", tmp_path / "out"]
    run("train", "marco", pairs, *options, status=2)
    run("train", "marco", pairs, *options)
    assert len(steps) == 5


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        ("t5", "text,reference\na,b\nc,\n", "line 3: no rewrite"),
        ("t5", f"text,reference\n{'a' * 1001},b\n", "line 2: over 1,000 characters"),
        ("t5", "text,reference\n", "no rows"),
        ("t5", "text,reference\na,b\n", 'folder "./absent" does not exist'),
        ("marco", "text,label\na,1\n", "both toxic and clean"),
        ("marco", "text,label\na,1\nb,maybe\n", "line 3: label is 'maybe'"),
        ("llm", "text,reference\na,a\n", "no masks to learn from"),
        ("fluency", "text,label\na,1\n", "both acceptable and unacceptable"),
        ("fluency", "text,label\na,1\nb,0\n", 'folder "./absent" does not exist'),
    ],
)
def test_bad_input_is_refused_with_its_cause(command, content, message, tmp_path):
    (data := tmp_path / "data.csv").write_text(content)
    result = run("train", command, data, "-o", tmp_path / "out", "--base", "./absent", status=2)
    assert message in result.stderr


@pytest.mark.parametrize("length", [1, 2, 10, 30])
def test_corruption_masks_three_words_in_ten_and_merges_neighbours(length):
    words = list(map(str, range(length)))
    for seed in range(20):
        holed = corrupt(" ".join(words), np.random.default_rng(seed))
        kept = [word for word in holed.split() if word != "<mask>"]
        assert kept == sorted(kept, key=int)
        assert len(kept) == length - max(1, round(0.3 * length))
        assert "<mask> <mask>" not in holed


def test_llm_learns_from_local_edits_and_not_from_paraphrases():
    assert edits("it 's a damn stupid plan , moron", "it 's a poor plan.") == [
        ("damn stupid", "poor"),
        ("moron", ""),
    ]
    assert edits("get the hell out of my face", "Please leave now.") == []
