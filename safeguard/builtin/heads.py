"""What the encoder predicts, shared by training and inference."""

from safeguard.types import CATEGORIES

# A bare sentence is nothing but abuse, so that a rewrite would have nothing to keep.
SENTENCE_HEADS = ("toxic", *CATEGORIES, "bare", "fluent")
TOXIC, BARE, FLUENT = map(SENTENCE_HEADS.index, ("toxic", "bare", "fluent"))
# The screen's logits: a sentence needs a closer look, is not English, and is in each of these.
SCREEN_LANGUAGES = ("de", "es", "fr", "pt")
DOUBT, FOREIGN, FIRST_LANGUAGE = 0, 1, 2
# A head on this layer lets plainly harmless sentences skip the layers above it.
EXIT_LAYER = 3
