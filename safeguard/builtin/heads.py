"""What the encoder predicts, shared by training and inference."""

from safeguard.types import CATEGORIES

# A bare sentence is nothing but abuse, so that a rewrite would have nothing to keep.
SENTENCE_HEADS = ("toxic", *CATEGORIES, "bare", "fluent")
TOXIC, THREAT, BARE, FLUENT = map(SENTENCE_HEADS.index, ("toxic", "threat", "bare", "fluent"))
# The screen's logits: a sentence needs a closer look, it is not English, and it is toxic.
DOUBT, FOREIGN, GUESS = range(3)
# A head on this layer lets plainly harmless sentences skip the layers above it.
EXIT_LAYER = 3
