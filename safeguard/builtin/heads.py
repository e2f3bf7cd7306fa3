"""What the encoder predicts, shared by training and inference."""

from safeguard.types import CATEGORIES

SENTENCE_HEADS = ("toxic", *CATEGORIES, "fluent")
TOXIC, FLUENT = 0, len(SENTENCE_HEADS) - 1
# The screen's logits: a sentence needs a closer look, is not English, and is in each of these.
SCREEN_LANGUAGES = ("de", "es", "fr", "pt")
DOUBT, FOREIGN, FIRST_LANGUAGE = 0, 1, 2
# A head on this layer lets plainly harmless sentences skip the layers above it.
EXIT_LAYER = 3
