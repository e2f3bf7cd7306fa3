from collections import Counter

import pytest
import torch
from paper_harness import tiny

from safeguard.backends.pretrained import read
from safeguard.detox.paper.checkpoints import generator
from safeguard.detox.paper.marco import MarcoInfiller
from safeguard.detox.paper.sampling import Causal, Sampler, Seq2Seq

# The next token's odds after tokens 0 (also the start), 1 and 2. Token 0 ends a sample.
CHAIN = torch.tensor([[0.1, 0.6, 0.3], [0.7, 0.1, 0.2], [0.9, 0.1, 0.0]])


def chain(parents, prefixes):
    last = prefixes[:, -1] if prefixes.shape[1] else torch.zeros(len(parents), dtype=torch.long)
    return CHAIN[last].log()


def test_shared_prefixes_keep_the_distribution_of_independent_samples():
    texts = list(map(str, range(4000)))
    drawn = Sampler(3, 20, 50, 1.0).draw(chain, texts, [0])
    seen = Counter(tuple(ids) for samples in drawn for ids in samples)
    for ids, odds in {(): 0.1, (1,): 0.42, (2,): 0.27, (1, 2): 0.108}.items():
        assert seen[ids] / len(texts) == pytest.approx(1 - (1 - odds) ** 3, abs=0.025)


@pytest.mark.parametrize(
    ("top_k", "top_p", "first"), [(1, 1, {1}), (3, 0.5, {1}), (3, 0.7, {1, 2})]
)
def test_top_k_and_top_p_cut_the_tail(top_k, top_p, first):
    (drawn,) = Sampler(200, 20, top_k, top_p).draw(chain, ["a"], [0])
    assert {ids[0] for ids in drawn} == first


def test_samples_depend_on_the_seed_and_not_on_the_batch():
    alone = Sampler(5, 20, 3, 1.0).draw(chain, ["b"], [0])[0]
    assert Sampler(5, 20, 3, 1.0).draw(chain, ["a", "b", "c"], [0])[1] == alone
    assert Sampler(5, 20, 3, 1.0, seed=1).draw(chain, ["b"], [0])[0] != alone


def test_sample_cut_off_by_the_length_limit_is_dropped():
    assert Sampler(5, 1, 1, 1.0).draw(chain, ["a"], [0]) == [[]]


@pytest.mark.parametrize("kind", ["t5", "bart", "llama"])
@torch.inference_mode()
def test_cached_steps_equal_whole_passes_as_rows_split_and_leave(kind, tmp_path):
    causal = kind == "llama"
    auto_class = "AutoModelForCausalLM" if causal else "AutoModelForSeq2SeqLM"
    model = read(tiny(kind, tmp_path), auto_class)[0]
    sources = [[5, 6, 7, 8], [9, 10]]
    step = Causal(model, sources) if causal else Seq2Seq(model, sources, [2, 0])
    for parents, owners, prefixes in [
        ([0, 1], [0, 1], [[], []]),
        ([0, 0, 1], [0, 0, 1], [[11], [12], [13]]),
        ([0, 1, 2], [0, 0, 1], [[11, 4], [12, 4], [13, 4]]),
        ([1, 2, 2], [0, 1, 1], [[12, 4, 14], [13, 4, 15], [13, 4, 16]]),
    ]:
        found = step(torch.tensor(parents), torch.tensor(prefixes, dtype=torch.long))
        for logits, owner, prefix in zip(found, owners, prefixes, strict=True):
            if causal:
                whole = model(torch.tensor([sources[owner] + prefix]))
            else:
                decoded = torch.tensor([[2, 0, *prefix]])
                whole = model(torch.tensor([sources[owner]]), decoder_input_ids=decoded)
            assert torch.allclose(logits, whole.logits[0, -1], atol=1e-3)


@torch.inference_mode()
def test_fast_precision_stays_near_float32(tmp_path):
    folder, ids = tiny("bart", tmp_path), torch.tensor([[0, 5, 6, 2]])
    fast, exact = (
        generator(folder, "AutoModelForSeq2SeqLM", precision)[0](ids).logits.float()
        for precision in ("fast", "float32")
    )
    assert (fast - exact).norm() < 0.05 * exact.norm()


def test_marco_divides_only_the_base_logits_by_the_temperature():
    base, expert, anti = torch.tensor([[[5.0, 0.0]], [[1.0, 2.0]], [[2.0, -2.0]]])
    found = MarcoInfiller().combine([base, expert, anti], [[0]])
    assert found[0].tolist() == pytest.approx([5 / 2.5 + 4.75 - 3, 9.5 + 3])


def test_marco_filters_by_the_base_nucleus_and_penalises_repeats():
    marco = MarcoInfiller(
        temperature=1, alpha_expert=1, alpha_anti=0, filter_p=0.9, repetition_penalty=2
    )
    base, expert = torch.tensor([[[2.0, 2.0, 2.0, -9.0]], [[2.0, -6.0, 0.0, 50.0]]])
    found = marco.combine([base, expert, expert], [[0, 1]])
    assert found[0].tolist() == [2, -8, 2, float("-inf")]
