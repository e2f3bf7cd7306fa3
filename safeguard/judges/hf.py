"""`use: hf`: any Hugging Face sequence classifier."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from safeguard.backends.classifier import Classifier, Window
from safeguard.backends.pretrained import locate
from safeguard.errors import ModelError
from safeguard.judges.readings import Scores, assess_by_sentence, pooled
from safeguard.registry import ArgumentError
from safeguard.types import Assessment

_CATEGORIES = {
    "threat": "threat|violen",
    "hate": "hate|identity",
    "sexual": "sexual|nsfw",
    "insult": "insult|harass",
    "profanity": "obscen|profan",
}


class HFJudge:
    """Judges sentence by sentence with a classifier from the Hub or a folder.

    `labels` names the toxic labels, or maps them to categories, where their names do not tell.
    Unless it is `multilingual`, text that is not English is reported as unchecked.
    """

    batched = True

    def __init__(
        self,
        model: str = "unitary/toxic-bert",
        labels: list[str] | dict[str, str] | None = None,
        multi_label: bool | None = None,
        multilingual: bool = False,
    ) -> None:
        try:
            self._model = locate(model)
        except ModelError as error:
            raise ArgumentError(str(error), "model") from None
        self._labels, self._multi_label, self.multilingual = labels, multi_label, multilingual

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self._model, list(self._labels or ()), multi_label=self._multi_label)

    def warm_up(self) -> None:
        self.assess(["Hello."])

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        assessments = assess_by_sentence(texts, partial(pooled, self._score))
        if self.multilingual:
            return assessments
        from safeguard.builtin.language import foreign_languages

        pairs = zip(assessments, texts, strict=True)
        return [replace(found, unchecked=foreign_languages(text)) for found, text in pairs]

    def _score(self, sentences: list[str]) -> list[Scores]:
        return [
            self._by_category(max(windows, key=lambda window: window.score)) if windows else {}
            for windows in self._classifier.windows(sentences)
        ]

    def _by_category(self, window: Window) -> Scores:
        scores: dict[str, float] = {}
        for label, value in window.labels.items():
            if category := self._category(label):
                scores[category] = max(value, scores.get(category, 0.0))
        # A general label such as "toxic" counts toward the category that explains it, or a
        # policy that allows that category would have no effect.
        likeliest = max(scores, key=scores.__getitem__, default="toxic")
        explained = scores.get(likeliest, 0.0) >= window.score / 3
        return {**scores, likeliest if explained else "toxic": window.score}

    def _category(self, label: str) -> str | None:
        if isinstance(self._labels, dict):
            return self._labels[label]
        named = (name for name, words in _CATEGORIES.items() if re.search(words, label.lower()))
        return next(named, None)
