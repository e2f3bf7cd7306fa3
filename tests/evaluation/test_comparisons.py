import json
from collections import Counter
from contextlib import closing

import pytest
import sacrebleu
from paper_harness import run, tiny

from safeguard import Policy
from safeguard.detox.paper.rerank import GlobalReranker
from safeguard.detox.protocol import Masked
from safeguard.evaluation.cache import Cache, stamp
from safeguard.evaluation.estimates import bleu, estimate, share
from safeguard.evaluation.judges import threshold_for
from safeguard.evaluation.pipelines import compare_pipelines
from safeguard.evaluation.scorer import Scorer
from safeguard.evaluation.stages import Stages
from safeguard.evaluation.tuning import tune_weights

PAIRS = [
    ("Just restart the fucking router.", ["Just restart the router."]),
    ("The <script>damn shop</script> is open today.", ["The shop is open today."]),
    ("You are an idiot.", ["You are wrong."]),
]
SLOW = ["bertscore", "meaningbert", "contradiction"]
SCRIPTED = Policy.load({"judges": ["scripted"]})


def pipeline(**parts):
    return Policy.load({"detox": {"use": parts}})


@pytest.fixture(scope="module")
def fluency(tmp_path_factory):
    """A classifier that accepts everything."""
    from transformers import AutoModelForSequenceClassification

    folder = tiny("bert", tmp_path_factory.mktemp("fluency"))
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    model.classifier.bias.data[1] = 50
    model.save_pretrained(folder)
    return folder


def test_pipelines_command_writes_a_table_json_and_an_inert_page(fluency, tmp_path):
    data, policy, out = (tmp_path / name for name in ("pairs.tsv", "policy.yaml", "out"))
    data.write_text("text\treference\n" + "".join(f"{a}\t{b}\n" for a, (b,) in PAIRS))
    policy.write_text("judges: [scripted]")
    options = ["--pipeline", "scripted", "--fluency", fluency, "-p", policy, "-o", out]
    options += ["--skip", "bertscore", "--skip", "contradiction"]
    shown = run("eval", "pipelines", data, *options, "--scorer", "meaningbert=./absent").stdout
    assert 'Missing meaningbert: the model folder "./absent" does not exist' in shown

    ours, copied, human = json.loads((out / "pipelines.json").read_text())["systems"]
    assert ours["outputs"][::2] == ["Just restart the router.", ""]
    assert "meaningbert" not in ours["metrics"]
    similar = Scorer().similar([text for text, _ in PAIRS], ours["outputs"])
    assert ours["metrics"]["joint"]["value"] == pytest.approx(sum(similar) / 3, abs=0.01)
    assert ours["metrics"]["dropped"]["value"] == pytest.approx(1 / 3)
    assert copied["metrics"]["flagged"]["value"] == 1
    assert human["metrics"]["flagged"]["value"] == 0
    assert "bleu" not in human["metrics"]

    page = (out / "pipelines.html").read_text()
    assert "<del>fucking</del>" in page
    assert "<svg" in page
    assert not any(part in page for part in ("<script", "http:", "https:"))


def test_judges_command_suggests_a_threshold(tmp_path):
    data = tmp_path / "labelled.csv"
    data.write_text("text,label\nYou idiot,1\nDie,1\nA damn fine day,0\nHi,0\nYes,0\nNo,0\n")
    options = ["--judge", "scripted", "--false-alarms", 0.25, "-o", tmp_path, "--json"]
    (judge,) = json.loads(run("eval", "judges", data, *options).stdout)["systems"]
    found = {name: metric["value"] for name, metric in judge["metrics"].items()}
    assert (found["recall"], found["false_alarms"], found["auc"]) == (0.5, 0.25, 0.625)
    assert judge["threshold"] == 0.0001
    assert "False alarm" in (tmp_path / "judges.html").read_text()


@pytest.mark.parametrize(
    ("rate", "threshold"), [(0, None), (0.25, 0.7001), (0.5, 0.7001), (0.75, 0.1001), (1, 0)]
)
def test_threshold_never_exceeds_the_wanted_false_alarms(rate, threshold):
    assert threshold_for([0.1, 0.7, 1.0, 0.7], rate) == threshold


def test_severe_failures_count_only_what_an_output_brings_in():
    swaps = {"fucking router": "retard", "open": "not open", "are an idiot": "know I kill you"}
    bad = pipeline(infiller={"use": "scripted", "swaps": swaps})
    report = compare_pipelines(PAIRS, {"bad": bad}, Scorer(), SCRIPTED, SLOW[:2])
    found, copied, _ = (system["severe"] for system in report["systems"])
    assert (found["slur"], found["threat"]) == ([0], [2])
    assert 1 in found["reversed"]
    assert not any(copied.values())
    assert "--fluency" in report["missing"]["joint"]


def test_bertscore_takes_the_nearest_reference():
    scorer = Scorer(bertscore="FacebookAI/roberta-base")
    references = [["Go away.", "The shop is open."]] * 3
    same, near, empty = scorer.bert_scores(references, ["The shop is open.", "It is open.", ""])
    assert same == pytest.approx(1, abs=2e-3)
    assert 0.99 > near > 0.8 > empty


class Counting:
    plain = True

    def __init__(self):
        self.calls = Counter()

    def mask(self, sentences):
        self.calls["mask"] += len(sentences)
        return [Masked(text, ((0, 1),)) for text in sentences]

    def infill(self, sentences):
        self.calls["infill"] += len(sentences)
        return [["Thank you very much.", s.text.replace("fucking ", "")] for s in sentences]


class Alphabetical:
    def rank(self, source, candidates):
        return sorted(candidates)


class Reversed:
    def rank(self, source, candidates):
        return sorted(candidates, reverse=True)


def test_pipelines_share_masks_and_candidates_and_are_contrasted_by_part():
    part = Counting()
    systems = {
        kind.__name__: pipeline(masker=part, infiller=part, reranker=kind())
        for kind in (Alphabetical, Reversed)
    }
    report = compare_pipelines(PAIRS[:1], systems, Scorer(), SCRIPTED, SLOW)
    assert part.calls == {"mask": 1, "infill": 1}
    (contrast,) = report["contrasts"]
    assert (contrast["part"], contrast["to"]) == ("reranker", "Reversed")
    assert contrast["metrics"]["similarity"]["value"] < -0.3


def test_what_an_infiller_attaches_to_its_candidates_reaches_the_reranker():
    class Marked(str):
        pass

    class Part:
        def infill(self, sentences):
            return [["plain", Marked("marked")] for _ in sentences]

        def rank(self, source, candidates):
            return [text for text in candidates if isinstance(text, Marked)]

    stages = Stages(pipeline(infiller=Part(), reranker=Part()), Cache())
    assert stages.rewrite(["a"])[0].value == ["marked"]


def test_tuning_moves_weights_that_lose_the_meaning(fluency):
    reranker = GlobalReranker(weights=(0, 0, 1))
    stages = Stages(pipeline(infiller=Counting(), reranker=reranker), Cache())
    found = tune_weights([PAIRS[0][0]], stages, Scorer(fluency))
    assert found["after"]["weights"][1] > 0
    assert found["after"]["joint"]["value"] > found["before"]["joint"]["value"] + 0.3


def test_stopped_run_computes_only_what_is_left(tmp_path):
    seen = []

    def compute(items):
        seen.extend(items)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return [item.upper() for item in items]

    with closing(Cache(tmp_path / "cache.db")) as cache, pytest.raises(KeyboardInterrupt):
        cache.map("", "stage", compute, list("abcd"), batch=1)
    with closing(Cache(tmp_path / "cache.db")) as cache:
        found = cache.map("", "stage", compute, list("abcda"))
    assert [entry.value for entry in found] == list("ABCDA")
    assert seen == list("abccd")


def test_retrained_model_gets_no_stale_results(tmp_path):
    (tmp_path / "weights").write_text("old")
    before = stamp("settings", tmp_path)
    (tmp_path / "weights").write_text("newer")
    assert stamp("settings", tmp_path) != before


def test_bleu_is_sacrebleus_corpus_score():
    outputs = ["The cat sat on a mat.", "", "we go home now , please"]
    references = ["the cat sat on the mat.", "Hello there", "We go home now, thanks"]
    expected = sacrebleu.corpus_bleu(outputs, [references], lowercase=True).score
    assert bleu([[r] for r in references], outputs)["value"] == pytest.approx(expected)


def test_intervals_match_the_textbook():
    mean = estimate([0, 1] * 200)
    assert (mean["low"], mean["high"]) == pytest.approx((0.451, 0.549), abs=0.006)
    assert share([False] * 100)["high"] == pytest.approx(0.037, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--skip", "blue"], 'did you mean "bleu"'),
        (["--scorer", "toxic=x"], 'did you mean "toxicity"'),
        (["--pipeline", "t5+globl"], 'did you mean "global"'),
        (["--pipeline", "none"], "rewrites nothing"),
    ],
)
def test_mistyped_option_is_refused(options, message, tmp_path):
    (data := tmp_path / "a.txt").write_text("Damn.")
    assert message in run("eval", "pipelines", data, "-o", tmp_path, *options, status=2).stderr
