"""The rounds of training: from a data folder afresh, or from the shipped model on a user's file."""

import random
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from heapq import nlargest
from pathlib import Path

import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from safeguard.builtin.folder import SHIPPED, read_manifest
from safeguard.training.builtin.calibration import calibrate, write_manifest
from safeguard.training.builtin.corpus import OWN, PLAIN, Corpus
from safeguard.training.builtin.example import Example
from safeguard.training.builtin.export import export_encoder, export_screen, restore
from safeguard.training.builtin.mixes import RETREAT, ROUNDS, SCREEN, SHARES
from safeguard.training.builtin.network import Network, encode, packed
from safeguard.training.builtin.screening import Screened, ScreenNetwork, screened
from safeguard.training.loop import bucketed, fingerprint, fit

_PIECES_PER_STEP = 1400
_SUSPECTS, _HARD = 24_000, 6_000


def train(data: Path, out: Path, *, column: str | None = None, seed: int = 0) -> None:
    """Write a model folder to `out`. Run again after a stop, it goes on from its checkpoints."""
    torch.manual_seed(seed)
    run = Run(out / "checkpoints", seed)
    rng = run.random("corpus")
    if data.is_dir():
        _rebuild(Corpus.of_folder(data, rng), out, run)
    else:
        _adapt(Corpus.of_file(data, column, rng), out, run)
    shutil.rmtree(run.folder)


@dataclass(frozen=True)
class Run:
    """Where a run keeps its checkpoints. Each stage has its own, and its own random numbers."""

    folder: Path
    seed: int

    def random(self, stage: str) -> random.Random:
        return random.Random(f"{self.seed} {stage}")

    def teach_encoder(
        self, network: Network, corpus: Corpus, stage: str, mix: Mapping[str, int], rate: float
    ) -> None:
        phrase_ids = {phrase: index for index, phrase in enumerate(network.phrases)}
        examples = corpus.draw(mix, self.random(stage))
        items = [item for example in examples if (item := encode(example, phrase_ids)).pieces]
        # A small file gets small batches, since it is the number of steps that moves the model.
        batches = packed(items, min(_PIECES_PER_STEP, sum(map(len, items)) // 90))
        name = fingerprint(examples, self.seed)
        fit(network, batches, network.loss, self.folder / stage, run=name, learning_rate=rate)

    def teach_screen(self, screen: ScreenNetwork, items: list[Screened], rate: float) -> None:
        batches = bucketed(items, lambda _: 0, min(256, 1 + len(items) // 200), self.seed)
        name = fingerprint(items, self.seed)
        fit(screen, batches, screen.loss, self.folder / "screen", run=name, learning_rate=rate)


def screen_examples(corpus: Corpus, rng: random.Random) -> list[Screened]:
    """Draw the screen's mix."""
    return [
        item
        for name, count in SCREEN.items()
        for item in screened(
            corpus.varied(corpus.sample({name: count}, rng), rng), name in PLAIN, rng
        )
    ]


def hardest(network: Network, screen: ScreenNetwork, corpus: Corpus) -> list[Example]:
    """Return the harmless sentences that the encoder comes nearest to flagging."""
    harmless = [e for name in PLAIN for e in corpus.sources[name] if e.labels["toxic"] == 0]
    doubts = screen.doubts([example.text for example in harmless])
    suspects = [harmless[i] for i in nlargest(_SUSPECTS, range(len(doubts)), doubts.__getitem__)]
    batches = packed([encode(example, {}) for example in suspects], _PIECES_PER_STEP)
    logits = [logit for batch in batches for logit in network.toxicity(batch)]
    return [suspects[i] for i in nlargest(_HARD, range(len(logits)), logits.__getitem__)]


def _rebuild(corpus: Corpus, out: Path, run: Run) -> None:
    network = Network(corpus.phrase_list())
    screen = ScreenNetwork(network.word_vectors)
    run.teach_screen(screen, screen_examples(corpus, run.random("screen")), 4e-3)
    weights = list(network.bert.parameters())
    blend = torch.zeros_like(parameters_to_vector(weights))
    for number, ((rate, mix), share) in enumerate(zip(ROUNDS, SHARES, strict=True), 1):
        if number == len(ROUNDS):
            vector_to_parameters(blend.clone(), weights)
        if "hard" in mix:
            corpus.sources["hard"] = hardest(network, screen, corpus)
        run.teach_encoder(network, corpus, f"round{number}", mix, rate)
        blend += share * parameters_to_vector(weights).detach()
    vector_to_parameters(parameters_to_vector(weights).detach().lerp(blend, RETREAT), weights)
    export_encoder(network, out)
    export_screen(screen, out)
    write_manifest(out, calibrate(corpus, network.phrases, out))


def _adapt(corpus: Corpus, out: Path, run: Run) -> None:
    manifest = read_manifest(SHIPPED)
    network = Network(manifest.phrases)
    screen = ScreenNetwork(network.word_vectors)
    restore(network, screen, SHIPPED)
    own = len(corpus.sources[OWN])
    draws = max(3 * own, min(60 * own, 900))
    mix = dict.fromkeys(corpus.sources, draws // 5) | {OWN: draws}
    run.teach_encoder(network, corpus, "encoder", mix, 8e-5)
    # Only the vectors of the toxic rows' words move, so the screen keeps all else that it knows.
    screen.requires_grad_(False).offsets.requires_grad_()
    if toxic := [example for example in corpus.sources[OWN] if example.labels["toxic"]]:
        items = list(screened(toxic, False, run.random("screen")))
        run.teach_screen(screen, items * max(3, 400 // len(toxic)), 5e-2)
    export_encoder(network, out)
    export_screen(screen, out)
    write_manifest(out, manifest)
