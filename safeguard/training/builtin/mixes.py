"""How many examples each source gives to the screen, and to each round of the encoder."""

_MIXES = {
    # source: (screen, rounds 1 to 6)
    "dynahate": (90_000, 42_000, 52_000, 24_000, 26_000, 24_000, 2_000),
    "hatexplain": (15_000, 7_000, 6_000, 1_500, 3_000, 2_000, 200),
    "edos": (12_000, 9_000, 9_000, 3_000, 4_000, 3_000, 300),
    "davidson": (15_000, 5_000, 3_000, 1_000, 1_000, 800, 100),
    "jigsaw_wiki": (16_000, 8_000, 5_000, 2_000, 2_500, 2_000, 400),
    "toxic_spans": (14_000, 11_000, 9_000, 3_000, 3_000, 2_000, 500),
    "civil_comments_toxic": (12_000, 2_000, 6_000, 2_500, 3_500, 2_500, 500),
    "convabuse": (2_500, 1_500, 1_500, 1_000, 1_000, 1_000, 100),
    "diasafety": (4_000, 6_000, 7_000, 3_000, 1_000, 1_000, 0),
    "identity_templates": (3_000, 1_000, 500, 300, 300, 300, 0),
    "jigsaw_neutral_sentences": (10_000, 4_000, 3_000, 1_000, 1_000, 1_000, 0),
    "wiki_context": (6_000, 1_500, 1_000, 500, 500, 500, 0),
    "harmless": (700_000, 23_500, 13_500, 6_000, 8_000, 6_000, 1_200),
    "casual": (20_000, 4_500, 2_500, 1_000, 2_000, 2_000, 400),
    "hard": (0, 0, 14_000, 8_000, 6_000, 6_000, 1_500),
    "parallel": (4_000, 8_000, 1_500, 0, 11_000, 8_000, 800),
    "rude": (6_000, 0, 0, 4_000, 2_000, 2_000, 500),
    "rewrites": (14_000, 5_000, 5_500, 2_800, 5_000, 9_000, 1_500),
    "abuse": (20_000, 7_000, 5_000, 3_500, 3_000, 3_500, 2_500),
    "groups": (26_000, 6_000, 5_000, 3_000, 4_000, 4_500, 1_200),
    "implied": (26_000, 0, 7_000, 3_500, 4_000, 9_000, 2_000),
    "voices": (36_000, 0, 1_000, 5_000, 5_000, 17_000, 12_000),
    "threats": (0, 0, 0, 0, 0, 0, 3_000),
    "edits": (24_000, 0, 26_000, 15_000, 26_000, 20_000, 2_500),
    "verdicts": (90_000, 0, 4_000, 6_000, 46_000, 24_000, 2_500),
    "trials": (0, 0, 10_000, 21_000, 18_000, 36_000, 4_000),
}
_RATES = (1.2e-4, 1e-4, 6e-5, 8e-5, 6e-5, 3e-5)
SCREEN, *_ROUNDS = (
    {source: counts[column] for source, counts in _MIXES.items() if counts[column]}
    for column in range(1 + len(_RATES))
)
# Each round's peak learning rate, and its mix.
ROUNDS = list(zip(_RATES, _ROUNDS, strict=True))
# A blend of the rounds' encoders overfits less than any one. The last round starts from this
# blend, and its result is drawn back towards it by `RETREAT`.
SHARES, RETREAT = (0.2, 0.0, 0.0, 0.4, 0.4, 0.0), 0.3
