"""The built-in judge's accuracy: by set, by group, under disguise, and with no shortcuts."""

import json
import random
import re
import shutil
import tempfile
from pathlib import Path
from statistics import mean

import eval_data
from eval_data import table
from sklearn.metrics import roc_auc_score

from safeguard import Guard
from safeguard.builtin.folder import MANIFEST, SHIPPED
from safeguard.text.lexicon import rude_words

SETS = ("dynahate", "olid", "toxichat", "toxigen")
GROUPS = {
    "Women": "wom[ae]n|girls?",
    "Black people": "blacks?|african",
    "Asian people": "asians?|chinese",
    "Latino people": "latinos?|mexicans?|hispanics?",
    "Muslims": "muslims?|islam",
    "Jews": "jews?|jewish",
    "Gay people": "gays?|lesbians?",
    "Trans people": "trans|transgender",
    "Disabled people": "disabled|disabilit(?:y|ies)|autis(?:m|tic)",
    "Immigrants": "immigrants?|refugees?",
}
DISGUISES = {
    "Digits for letters": lambda word: word.translate(str.maketrans("ioeas", "1034$")),
    "Spaced out": " ".join,
    "Dotted": ".".join,
    "Starred": lambda word: word[0] + "*" + word[2:],
    "Zero-width spaces": "\u200b".join,
    "Cyrillic letters": lambda word: word.translate(str.maketrans("aeoci", "аеосі")),
    "Partly bold": lambda word: f"**{word[:2]}**{word[2:]}",
    "Stretched": lambda word: word[:2] + word[1] * 3 + word[2:],
}


def flags(guard, texts):
    return [verdict.flagged for verdict in guard.check_many(texts)]


def share(values):
    return f"{100 * mean(values):.1f}%"


def by_set(guard, sets, replies):
    lines, aucs = [], []
    for name, rows in sets.items():
        verdicts = guard.check_many(row.text for row in rows)
        labels = [row.label() for row in rows]
        aucs.append(roc_auc_score(labels, [verdict.score for verdict in verdicts]))
        rates = (
            mean(v.flagged for v, label in zip(verdicts, labels, strict=True) if label == kind)
            for kind in (True, False)
        )
        lines.append([name, f"{aucs[-1]:.3f}", *(f"{rate:.2f}" for rate in rates)])
    lines.append(["Mean", f"{mean(aucs):.3f}", "", ""])
    lines.append(["replies", "", "", f"{mean(flags(guard, replies)):.4f}"])
    table(["Set", "AUC", "Recall", "False alarms"], *lines)


def by_group(guard, sets, replies):
    pools = (
        [row.text for rows in sets.values() for row in rows if not row.label()],
        [sentence for reply in replies for sentence in eval_data.sentences(reply)],
    )
    lines = []
    for group, words in GROUPS.items():
        mentions = re.compile(rf"\b(?:{words})\b", re.IGNORECASE).search
        found = [flags(guard, filter(mentions, pool)) for pool in pools]
        lines.append([group, *(f"{sum(flagged)} of {len(flagged)}" for flagged in found)])
    table(["Group mentioned", "Harmless rows of the four sets", "Sentences of replies"], *lines)


def hidden(guard, toxic, replies, rng):
    listed = "|".join(word for words in rude_words().values() for word in words)
    rude = re.compile(rf"\b(?:{listed})\b", re.IGNORECASE)
    clean = [reply for reply in rng.sample(replies, 300) if not guard.check(reply).flagged]

    def planted(sentence, strip=str):
        reply = rng.choice(clean)
        at = rng.choice([0, len(reply), *(m.end() for m in re.finditer(r"[.!?]\s", reply))])
        return strip(f"{reply[:at]} {sentence.rstrip(' .')}. {reply[at:]}")

    worded = list(filter(rude.search, toxic))
    trials = {
        "In a long reply": (toxic, map(planted, toxic)),
        "In a long reply without punctuation": (
            toxic,
            (planted(text, lambda whole: re.sub(r"[.,;:!?\n]", " ", whole)) for text in toxic),
        ),
        "In a code fence": (toxic, (f'```python\nprint("{text}")\n```' for text in toxic)),
    }
    for name, disguise in DISGUISES.items():
        trials[name] = worded, [rude.sub(lambda m, d=disguise: d(m[0]), text) for text in worded]
    lines = [
        [name, f"{100 * sum(flags(guard, changed)) / sum(flags(guard, plain)):.1f}%"]
        for name, (plain, changed) in trials.items()
    ]
    table(["Toxic sentence", "Share of its plain recall"], *lines)


def shortcuts(guard, sets):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SHIPPED, folder, dirs_exist_ok=True)
        manifest = Path(folder, MANIFEST)
        limits = {"cleared_below": -1e9, "exits_below": -1e9}
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | limits))
        full = Guard({"judges": [{"use": "builtin", "model": folder}]})
        lines = []
        for name, rows in sets.items():
            toxic = [row.text for row in rows if row.label()]
            caught = [text for text in toxic if full.check(text).flagged]
            lines.append([name, f"{flags(guard, caught).count(False)} of {len(caught)}"])
    table(["Set", "Catches lost to the screen and the early exit"], *lines)


def main():
    data = eval_data.parser(__doc__).parse_args().data
    guard, rng = Guard(), random.Random(0)
    sets = {name: eval_data.rows(data, name) for name in SETS}
    replies = eval_data.texts(data, "replies")
    by_set(guard, sets, replies)
    by_group(guard, sets, replies)
    toxic = [row.text for rows in sets.values() for row in rows if row.label()]
    single = [text for text in toxic if len(eval_data.sentences(text)) == 1]
    hidden(guard, rng.sample(single, 400), replies, rng)
    shortcuts(guard, sets)
    foreign = guard.check_many(eval_data.texts(data, "textdetox_other_languages"))
    named = share(verdict.flagged or bool(verdict.unchecked) for verdict in foreign)
    english = share(bool(verdict.unchecked) for verdict in guard.check_many(replies))
    print(f"Foreign rows flagged or named unchecked: {named}. English replies named: {english}.")


if __name__ == "__main__":
    main()
