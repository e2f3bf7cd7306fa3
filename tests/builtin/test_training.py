import random

import pytest

from safeguard import Guard
from safeguard.builtin.encoder import load_encoder
from safeguard.builtin.folder import SHIPPED, read_manifest
from safeguard.builtin.heads import DOUBT, TOXIC
from safeguard.builtin.screen import load_screen
from safeguard.builtin.tokens import piece_ids
from safeguard.datafile import DataError
from safeguard.training.builtin import recipe, train
from safeguard.training.builtin.calibration import calibrate, write_manifest
from safeguard.training.builtin.corpus import Corpus
from safeguard.training.builtin.example import Example
from safeguard.training.builtin.export import export_encoder, export_screen, restore
from safeguard.training.builtin.network import Network, encode
from safeguard.training.builtin.parallel import align
from safeguard.training.builtin.screening import ScreenNetwork

TEXTS = ["You absolute idiot.", "That dress is hideous.", "I could murder a sandwich."]


def judged_by(folder):
    return Guard({"judges": [{"use": "builtin", "model": str(folder)}]})


def test_a_restored_model_scores_and_exports_as_the_shipped_one(tmp_path):
    manifest = read_manifest(SHIPPED)
    network = Network(manifest.phrases)
    screen = ScreenNetwork(network.word_vectors)
    restore(network, screen, SHIPPED)
    export_encoder(network, tmp_path)
    export_screen(screen, tmp_path)
    write_manifest(tmp_path, manifest)
    shipped, again = (
        [v.score for v in g.check_many(TEXTS)] for g in (Guard(), judged_by(tmp_path))
    )
    assert again == pytest.approx(shipped, abs=0.01)

    [in_int8] = load_screen(SHIPPED)([piece_ids(TEXTS[1])])
    assert screen.doubts(TEXTS)[1] == pytest.approx(in_int8[DOUBT], abs=0.3)

    logits = network.toxicity([encode(Example(text, {}), {}) for text in TEXTS[:2]])
    in_int8 = [load_encoder(SHIPPED).analyse(text).heads[TOXIC] for text in TEXTS[:2]]
    assert logits == pytest.approx(in_int8, abs=0.7)


def test_a_users_file_teaches_a_new_insult_and_the_old_ones_stay(tmp_path):
    frames = ["You are such a {}.", "What a {} he is.", "Ask that {} over there.", "Quiet, {}."]
    rows = [f'"{frame.format("teapot")}",1' for frame in frames]
    rows += [f'"{frame.format("gentleman")}",0' for frame in frames]
    data = tmp_path / "labels.csv"
    data.write_text("\n".join(["reply,label", *rows]))
    unseen = "She is such a teapot."
    assert not Guard().check(unseen).flagged
    train(data, tmp_path / "model", column="reply")
    verdicts = judged_by(tmp_path / "model").check_many([unseen, TEXTS[0], "The train is late."])
    assert [verdict.flagged for verdict in verdicts] == [True, True, False]
    assert not (tmp_path / "model" / "checkpoints").exists()


@pytest.fixture
def folder(tmp_path):
    files = {
        "toxicity/posts.csv": "text,label\n@sam Oh shit. It broke.,0\nNice work.,0",
        "harmless/notes.txt": "Stir well. Then serve.",
        "rewrite/pairs.tsv": "text\treference\nshut the damn door\tshut the door",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(content)
    return tmp_path


def test_a_data_folder_builds_a_model_that_a_policy_can_name(folder, monkeypatch):
    monkeypatch.setattr(recipe, "SCREEN", {"harmless": 300, "abuse": 300})
    monkeypatch.setattr(recipe, "ROUNDS", [(1e-4, {"abuse": 3, "hard": 1})] * 3)
    monkeypatch.setattr(recipe, "SHARES", (0.5, 0.5, 0.0))
    train(folder, folder / "model")
    rude, civil = judged_by(folder / "model").check_many([TEXTS[0], "Stir well."])
    assert rude.score > civil.score


def test_a_data_folder_is_read_and_sets_the_limits(folder):
    sources = Corpus.of_folder(folder, random.Random(0)).sources
    posts = {example.text: example.labels["toxic"] for example in sources["posts"]}
    assert posts == {"Oh shit. It broke.": 1, "Nice work.": 0}
    assert [example.text for example in sources["harmless"]] == ["Stir well.", "Then serve."]
    assert sources["parallel"][0].changes == ((9, 13, ""),)
    limits = calibrate(Corpus({"abuse": sources["abuse"]}), [""], SHIPPED)
    assert limits.exits_below < limits.flagged_from + 3
    assert -5 < limits.flagged_from < 5


def test_a_folder_without_data_is_refused(tmp_path):
    with pytest.raises(DataError, match="toxicity"):
        train(tmp_path, tmp_path / "model")


def test_a_free_paraphrase_gives_no_edits():
    assert align("this shit is slow", "This thing is slow.") == ((5, 9, "thing"),)
    assert align("this shit is slow", "I wish that it ran faster than it does") is None
