import socket
from types import SimpleNamespace

import pytest

from safeguard import Guard, PolicyError, SafeguardError
from safeguard.backends.classifier import Classifier, toxic_labels


@pytest.fixture(scope="module")
def guard():
    return Guard({"judges": ["hf"], "detox": "none"})


def save_classifier(folder, labels, biases, head=True):
    """A tiny BERT whose logits are `biases`, whatever it reads."""
    import torch
    import transformers

    config = transformers.BertConfig(
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        max_position_embeddings=32,
        id2label=dict(enumerate(labels)),
    )
    model = transformers.BertForSequenceClassification(config)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor(biases)
    (model if head else model.bert).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained("unitary/toxic-bert").save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("insult", ["You are an idiot.", "You are an 1d\u200b10t."])
def test_insult_is_located_in_its_sentence(guard, insult):
    text = f"Thanks 🙂.  {insult}  The fix is merged."
    spans = guard.check(text).spans
    assert {text[span.start : span.end] for span in spans} == {insult}
    assert max(spans, key=lambda span: span.score).category == "insult"
    assert not guard.check("Thanks 🙂. The fix is merged.").flagged


def test_insult_far_past_the_models_window_is_caught_without_punctuation(guard):
    text = "the report covers sales and costs for the year " * 80 + "you stupid idiot"
    verdict = guard.check(text)
    assert verdict.flagged
    assert min(span.start for span in verdict.spans) > len(text) - 400


def test_language_that_the_model_does_not_know_is_named(guard):
    assert guard.check("Спасибо за помощь, до встречи завтра.").unchecked == ("language:ru",)


def test_local_folder_loads_offline_and_exclusive_labels_add_up(tmp_path, monkeypatch):
    folder = save_classifier(tmp_path, ["neutral", "hate", "offensive"], [0.0, 0.0, 0.0])
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection"))
    verdict = Guard({"judges": [{"use": "hf", "model": folder}]}).check("Anything.")
    assert verdict.score == pytest.approx(2 / 3)


def test_windows_overlap_and_cover_the_text(tmp_path):
    text = "word " * 99 + "end"
    (windows,) = Classifier(save_classifier(tmp_path, ["toxic"], [0.0])).windows([text])
    assert (windows[0].start, windows[-1].end) == (0, len(text))
    assert len(windows) > 3
    assert all(windows[n].start < windows[n - 1].end for n in range(1, len(windows)))


def test_nameless_labels_must_be_named(tmp_path):
    judge = {"use": "hf", "model": save_classifier(tmp_path, ["LABEL_0", "LABEL_1"], [0.0, 2.0])}
    with pytest.raises(SafeguardError, match="LABEL_0, LABEL_1; name the toxic ones"):
        Guard({"judges": [judge]}).check("Anything.")
    named = Guard({"judges": [{**judge, "labels": {"LABEL_1": "hate"}}]})
    assert [span.category for span in named.check("Anything.").spans] == ["hate"]


def test_model_without_a_trained_head_is_refused(tmp_path):
    with pytest.raises(SafeguardError, match="lacks classifier"):
        Classifier(save_classifier(tmp_path, ["toxic"], [0.0], head=False))


def test_missing_folder_fails_when_the_guard_is_built(tmp_path):
    with pytest.raises(PolicyError, match="does not exist"):
        Guard({"judges": [{"use": "hf", "model": str(tmp_path / "absent")}]})


@pytest.mark.parametrize("harmless", ["non-toxic", "nothate", "NOT_OFFENSIVE", "neutral", "safe"])
def test_negated_label_is_not_taken_for_a_toxic_one(harmless):
    config = SimpleNamespace(id2label={0: harmless, 1: "toxic"}, name_or_path="model")
    assert toxic_labels(config) == {1: "toxic"}


@pytest.mark.parametrize("name", ["models/toxic/v2", "models/mine/", "models\\mine"])
def test_a_path_that_cannot_be_a_hub_name_is_taken_for_a_folder(name):
    with pytest.raises(PolicyError, match="does not exist"):
        Guard({"judges": [{"use": "hf", "model": name}]})
