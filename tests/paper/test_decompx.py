import json

import pytest
import torch
from paper_harness import run, tiny
from torch.utils._python_dispatch import TorchDispatchMode

from safeguard import SafeguardError
from safeguard.backends.pretrained import read
from safeguard.detox.paper import attribution
from safeguard.detox.paper.decompx import DecompxMasker, DecompxReranker, GradientMasker
from safeguard.detox.paper.explainer import Explainer

LABELS = {0: "neutral", 1: "toxic"}


@pytest.fixture(scope="module", params=["bert", "roberta"])
def folder(request, tmp_path_factory):
    return tiny(request.param, tmp_path_factory.mktemp("model"), id2label=LABELS)


def test_contributions_match_the_decompx_authors_program():
    text = "Read the damn manual before you ask again."
    found = json.loads(run("explain", text, "--model", "unitary/toxic-bert", "--json").stdout)
    assert found["tokens"] == ["[CLS]", *text.lower().replace(".", " .").split(), "[SEP]"]
    # From github.com/mohsenfayyaz/DecompX at b6bddf0, in XDetox's configuration.
    expected = [-2.065, -5.174, -1.876, 20.230, -4.616, -0.959, 0.693, -3.352, 0.3, -0.859, -1.121]
    assert found["contributions"] == pytest.approx(expected, abs=2e-3)


def test_contributions_sum_to_the_logit_that_transformers_computes(folder):
    model, tokenizer = read(folder, "AutoModelForSequenceClassification")
    text = "Naïve 🙂 people, don't ask."
    logit = model(**tokenizer(text, return_tensors="pt")).logits[0, 1].item()
    (found,) = Explainer(folder).explain([text])
    assert sum(found.contributions) == pytest.approx(logit, abs=1e-4)
    assert found.logit == pytest.approx(logit, abs=1e-4)


def test_one_backward_pass_equals_decompx_on_a_network_without_biases(folder):
    model, tokenizer = read(folder, "AutoModelForSequenceClassification")
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            weight.data.zero_()
    ids = tokenizer("Only a fool would do that.", return_tensors="pt").input_ids
    exact = attribution.decompx(model, ids)[1][..., 1]
    assert torch.allclose(attribution.gradient(model, ids, 1)[1], exact, atol=1e-4)


def test_batches_and_chunks_change_no_contribution(folder, monkeypatch):
    texts = ["You are a fool.", "We have a plan.", "No."]
    alone = [Explainer(folder).explain([text])[0] for text in texts]
    monkeypatch.setattr(attribution, "_PAIRS", 1)
    for one, other in zip(alone, Explainer(folder).explain(texts), strict=True):
        assert one.contributions == pytest.approx(other.contributions, abs=1e-4)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        self.size = max(self.size, result.numel() if torch.is_tensor(result) else 0)
        return result


def test_long_text_is_explained_whole_in_bounded_memory(folder):
    explainer, sizes = Explainer(folder, window=32), []
    explainer.explain(["warm up"])
    for words in (60, 600):
        text = " ".join(["the"] * words)
        with LargestTensor() as largest:
            (found,) = explainer.explain([text])
        assert [text[i:j].strip() for (i, j), _ in found.scores(normalise=False)] == text.split()
        sizes.append(largest.size)
    assert sizes[0] == sizes[1] > 0


@pytest.mark.parametrize("masker", [DecompxMasker, GradientMasker])
def test_masker_takes_whole_words_and_leaves_harmless_text(masker):
    texts = ["Café ☕ “closed”, so read the fucking sign!", "The shop opens at 9.", "", "\ud800"]
    rude, *rest = masker().mask(texts)
    assert [rude.text[i:j] for i, j in rude.ranges] == ["fucking"]
    assert [sentence.ranges for sentence in rest] == [(), (), ()]


@pytest.mark.parametrize("score", ["mean", "sum"])
def test_reranker_puts_the_polite_candidate_first_and_an_empty_one_last(score):
    candidates = ["", "Shut up, idiot.", "Please be quiet.", "Shut up, idiot."]
    ranked = DecompxReranker(score=score).rank("Shut up, moron.", candidates)
    assert ranked == ["Please be quiet.", "Shut up, idiot.", ""]


def test_density_prefers_fewer_masked_tokens():
    candidates = ["Stupid fucking shit.", "Please put the damn book on the table."]
    assert DecompxReranker(score="density").rank("", candidates) == candidates[::-1]


def test_toxic_label_is_read_from_the_config(tmp_path):
    assert Explainer(tiny("bert", tmp_path, id2label={0: "toxic", 1: "non-toxic"})).target == 0


def test_other_architecture_is_refused_by_name():
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    with pytest.raises(SafeguardError, match="is a distilbert model"):
        Explainer(model, label="NEGATIVE").explain(["Hello."])


def test_heat_map_shows_control_characters_and_markup_as_text(folder):
    shown = run("explain", "[bold]hi\x1b[2J there", "--model", folder).stdout
    assert "[bold]hi\\x1b[2J there" in shown
    assert "\x1b" not in shown
