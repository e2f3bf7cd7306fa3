"""The models that score rewrites, and the joint score."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from safeguard.backends.classifier import Classifier
from safeguard.backends.pretrained import batches, device, fast_dtype, load, loading, tokenizable
from safeguard.detox.paper.checkpoints import MODELS
from safeguard.detox.paper.signals import perplexities, similarities
from safeguard.errors import ModelError
from safeguard.evaluation.cache import Cache, stamp
from safeguard.loading import load_once, needs_extra

Texts = Sequence[str]


class Joint(NamedTuple):
    """One rewrite's three factors. A system's joint score is the mean of `score`."""

    clean: bool
    similarity: float
    fluent: bool

    @property
    def score(self) -> float:
        return self.clean * self.similarity * self.fluent


@dataclass(frozen=True)
class Scorer:
    """Each method scores lists of texts, and raises a SafeguardError if its model cannot load.

    `acceptability` is a folder from `safeguard train fluency`, or any CoLA classifier.
    """

    acceptability: str | None = None
    toxicity: str = MODELS["default"]["toxicity"]
    similarity: str = MODELS["default"]["similarity"]
    perplexity: str = MODELS["default"]["fluency"]
    bertscore: str = "FacebookAI/roberta-large"
    meaningbert: str = "davebulaval/MeaningBERT"
    contradiction: str = "cross-encoder/nli-MiniLM2-L6-H768"
    cache: Cache = field(default_factory=Cache)

    def joint(self, sources: Texts, outputs: Texts) -> list[Joint]:
        """An empty output, which stands for a dropped sentence, scores 0."""
        factors = zip(
            self.acceptable(outputs),
            self.toxic(outputs),
            self.similar(sources, outputs),
            strict=True,
        )
        return [
            Joint(toxic < 0.5, max(similar, 0), fluent >= 0.5) for fluent, toxic, similar in factors
        ]

    def toxic(self, outputs: Texts) -> list[float]:
        """The probability of the label called `toxic`, or else of any harmful label."""

        def compute(texts: list[str]) -> Iterable[float]:
            for windows in Classifier(self.toxicity, bf16=True).windows(texts):
                yield max((w.labels.get("toxic", w.score) for w in windows), default=0.0)

        return self._each("toxicity", compute, outputs)

    def acceptable(self, outputs: Texts) -> list[float]:
        def compute(texts: list[str]) -> list[float]:
            if not self.acceptability:
                raise ModelError("pass --fluency, a classifier from `safeguard train fluency`")
            model, _ = load(self.acceptability, "AutoModelForSequenceClassification", bf16=True)
            labels = model.config.id2label
            # CoLA's own label 1 is "acceptable", and many checkpoints leave it unnamed.
            label = next(
                (name for name in labels.values() if name.lower() == "acceptable"), labels.get(1)
            )
            return Classifier(self.acceptability, [label], bf16=True).score(texts)

        return self._each("acceptability", compute, outputs)

    def perplexed(self, outputs: Texts) -> list[float]:
        return self._each("perplexity", lambda texts: perplexities(self.perplexity, texts), outputs)

    def similar(self, sources: Texts, outputs: Texts) -> list[float]:
        return self._paired(
            "similarity", lambda pairs: similarities(self.similarity, pairs), sources, outputs
        )

    def contradicted(self, sources: Texts, outputs: Texts) -> list[float]:
        """The probability that each output contradicts its source."""

        def compute(pairs: list[tuple[str, str]]) -> list[float]:
            logits, labels = _pair_logits(self.contradiction, pairs)
            if "contradiction" not in labels:
                raise ModelError(f'"{self.contradiction}" has no label called contradiction')
            return [float(row.softmax(-1)[labels["contradiction"]]) for row in logits]

        return self._paired("contradiction", compute, sources, outputs)

    def bert_scores(self, references: Sequence[Texts], outputs: Texts) -> list[float]:
        """BERTScore's F1, not rescaled, against the nearest reference."""

        def compute(pairs: list[tuple[Texts, str]]) -> list[float]:
            wanted = [list(map(tokenizable, texts)) for texts, _ in pairs]
            found = [tokenizable(output) for _, output in pairs]
            return list(_bert_scorer(self.bertscore).score(found, wanted)[2].tolist())

        return self._paired("bertscore", compute, references, outputs)

    def meaning_scores(self, references: Sequence[Texts], outputs: Texts) -> list[float]:
        """MeaningBERT's rating from 0 to 100, against the nearest reference."""

        def compute(pairs: list[tuple[Texts, str]]) -> list[float]:
            flat = [(one, output) for wanted, output in pairs for one in wanted]
            ratings = iter(_pair_logits(self.meaningbert, flat)[0])
            return [
                max(float(next(ratings)[0].clamp(0, 100)) for _ in wanted) for wanted, _ in pairs
            ]

        return self._paired("meaningbert", compute, references, outputs)

    def _each(
        self, name: str, compute: Callable[[list[Any]], Iterable[float]], items: Sequence[Any]
    ) -> list[float]:
        model = getattr(self, name)
        entries = self.cache.map(name, stamp((name, model), model), compute, items, batch=256)
        return [entry.value for entry in entries]

    def _paired(
        self,
        name: str,
        compute: Callable[[list[Any]], Iterable[float]],
        others: Sequence[Any],
        outputs: Texts,
    ) -> list[float]:
        pairs = [pair for pair in zip(others, outputs, strict=True) if pair[1].strip()]
        scores = iter(self._each(name, compute, pairs))
        return [next(scores) if output.strip() else 0.0 for output in outputs]


def _pair_logits(name: str, pairs: Sequence[tuple[str, str]]) -> tuple[list[Any], dict[str, int]]:
    model, tokenizer = load(name, "AutoModelForSequenceClassification", bf16=True)
    import torch

    logits: dict[int, Any] = {}
    for group in batches([len(a) + len(b) for a, b in pairs], 8192):
        firsts, seconds = ([tokenizable(pairs[i][side]) for i in group] for side in (0, 1))
        inputs = tokenizer(firsts, seconds, padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            logits.update(zip(group, model(**inputs.to(device())).logits.float(), strict=True))
    labels = {label.lower(): index for index, label in model.config.id2label.items()}
    return [logits[i] for i in range(len(pairs))], labels


@load_once
def _bert_scorer(name: str) -> Any:
    with needs_extra("eval", "BERTScore"):
        from bert_score import BERTScorer
        from bert_score.utils import model2layers
        from transformers import AutoTokenizer
    with loading(name):
        # bert-score lists the layer to read under old Hub names, which had no owner.
        scorer = BERTScorer(name, model2layers.get(name) or model2layers[name.partition("/")[2]])
        # transformers 5 ignores the `add_prefix_space` that bert-score passes with each text.
        scorer._tokenizer = AutoTokenizer.from_pretrained(scorer.model_type, add_prefix_space=True)
    # The encoder may run in bfloat16, but the cosines need more digits than that has.
    scorer._model.to(fast_dtype()).register_forward_hook(lambda _, __, output: (output[0].float(),))
    return scorer
