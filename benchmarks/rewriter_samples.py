"""What `guard.detox` does to toxic sentences: each action's count, and a seeded sample to read."""

import random
from collections import Counter

import eval_data

from safeguard import Guard


def main():
    arguments = eval_data.parser(__doc__)
    arguments.add_argument("--set", default="paradetox")
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()
    sources = eval_data.texts(options.data, options.set)
    results = list(zip(sources, Guard().detox_many(sources), strict=True))
    counts = Counter(result.action for _, result in results)
    eval_data.table(["Action", "Texts"], *sorted(counts.items()))
    rewritten = [(source, result) for source, result in results if result.action == "rewritten"]
    for source, result in random.Random(options.seed).sample(rewritten, 100):
        print(f"- {source!r}\n  {result.text!r}")


if __name__ == "__main__":
    main()
