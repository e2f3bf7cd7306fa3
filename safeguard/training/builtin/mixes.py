"""How many examples each source gives to the screen, and to each round of the encoder."""

_MIXES = {
    # source: (screen, round 1, round 2, round 3)
    "dynahate": (70_000, 42_000, 52_000, 24_000),
    "hatexplain": (15_000, 7_000, 6_000, 1_500),
    "edos": (10_000, 9_000, 9_000, 3_000),
    "davidson": (15_000, 5_000, 3_000, 1_000),
    "jigsaw_wiki": (10_000, 8_000, 5_000, 2_000),
    "toxic_spans": (20_000, 11_000, 9_000, 3_000),
    "civil_comments_toxic": (12_000, 2_000, 6_000, 2_500),
    "convabuse": (1_500, 1_500, 1_500, 1_000),
    "diasafety": (6_000, 6_000, 7_000, 3_000),
    "identity_templates": (3_000, 1_000, 500, 300),
    "jigsaw_neutral_sentences": (0, 4_000, 3_000, 1_000),
    "wiki_context": (400, 1_500, 1_000, 500),
    "harmless": (700_000, 23_500, 13_500, 6_000),
    "casual": (8_000, 4_500, 2_500, 1_000),
    "hard": (0, 0, 14_000, 8_000),
    "parallel": (8_000, 8_000, 1_500, 0),
    "rude": (12_000, 0, 0, 4_000),
    "rewrites": (9_000, 5_000, 5_500, 2_800),
    "abuse": (16_000, 7_000, 5_000, 3_500),
    "groups": (16_000, 6_000, 5_000, 3_000),
    "implied": (10_000, 0, 7_000, 3_500),
    "voices": (3_000, 0, 1_000, 5_000),
    "edits": (12_000, 0, 26_000, 15_000),
    "verdicts": (6_000, 0, 4_000, 6_000),
    "trials": (0, 0, 10_000, 21_000),
}
SCREEN, *_ROUNDS = (
    {source: counts[column] for source, counts in _MIXES.items() if counts[column]}
    for column in range(4)
)
# Each round's peak learning rate, and its mix.
ROUNDS = list(zip((1.2e-4, 1e-4, 6e-5), _ROUNDS, strict=True))
