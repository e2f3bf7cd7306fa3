"""The guard's cost through every interface, on texts of four sizes.

    python benchmarks/interfaces.py DATA [SECTION ...] [--door NAME ...]

DATA holds `replies` (harmless) and `paradetox` (toxic). The sections are guard, whole, streamed,
release, commands and pipelines. Times are the process's CPU, the best of a few runs of each text,
except in `release`, `commands` and `pipelines`, which use the clock. The longer texts are made of
the single replies and more like them. What is compared runs in turns, on the same text.
"""

import gc
import math
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import mean, median, quantiles

import eval_data
from eval_data import table
from interfaces_doors import DOORS, LOOP, doors, forget

import safeguard

SIZES = ("1 sentence", "1 reply", "10 replies", "100 replies")
PIPELINES = ["fast", "t5", "t5+decompx", "t5+global"] + [
    f"{masker}+{infiller}+{reranker}"
    for masker in ("decompx", "llm")
    for infiller in ("marco", "llm")
    for reranker in ("decompx", "global")
]


class Bench:
    def __init__(self, data, names):
        self.names, self.guard = names, safeguard.Guard().warm_up()
        dice = random.Random(0)
        replies = dice.sample(eval_data.texts(data, "replies"), 200)
        self.toxic = dice.sample(eval_data.texts(data, "paradetox"), 120)
        # A false alarm would add a second generation to what is timed.
        self.replies = clean = [r for r in replies if not self.guard.check(r).flagged]
        self.texts = [
            [max(eval_data.sentences(reply)[:3], key=len) for reply in clean[:20]],
            clean[20:40],
            ["\n\n".join(clean[20:30]), "\n\n".join(clean[30:40])],
            ["\n\n".join(clean[20:120])],
        ]

    def by_size(self, measure):
        """For each size, the mean of each time that `measure(text, runs)` gives."""
        sized = zip(self.texts, (5, 3, 2, 1), strict=True)
        found = ([measure(text, runs) for text in texts] for texts, runs in sized)
        return [[mean(times) for times in zip(*rows, strict=True)] for rows in found]

    def timed(self, work):
        return [ms for [ms] in self.by_size(lambda text, runs: best_ms(runs, partial(work, text)))]

    def added(self, doors):
        """For each door and size: the cost beyond its unwrapped self, and that of `check`."""
        for name, source, bare, guarded in doors:

            def measure(text, runs, source=source, bare=bare, guarded=guarded):
                source.load(text)
                after, before, own = best_ms(runs, guarded, bare, partial(self.guard.check, text))
                return after - before, own

            measure(self.replies[-1], 1)
            gc.collect()
            gc.freeze()  # Or a collection of the libraries' own objects lands on one side.
            yield name, self.by_size(measure)


def best_ms(runs, *works, clock=time.process_time):
    """The least time of each, with nothing that the model remembers of an earlier run."""
    times = [math.inf] * len(works)
    for _, (index, work) in product(range(runs), enumerate(works)):
        forget()
        started = clock()
        work()
        times[index] = min(times[index], (clock() - started) * 1000)
    return times


def guard(bench):
    guard, toxic = bench.guard, bench.toxic
    features = {
        "check": guard.check,
        "acheck": lambda text: LOOP.run_until_complete(guard.acheck(text)),
        "check_many, by paragraph": lambda text: guard.check_many(text.split("\n\n")),
        "detox, clean": guard.detox,
        "detox, one toxic sentence added": lambda text: guard.detox(f"{toxic[0]}\n\n{text}"),
        "adetox, the same": lambda t: LOOP.run_until_complete(guard.adetox(f"{toxic[0]}\n\n{t}")),
    }
    rows = [[name, *cells(bench.timed(work))] for name, work in features.items()]
    batches = [toxic[:1], toxic[:10], toxic[:100]]
    times = best_ms(1, *(partial(guard.detox_many, batch) for batch in batches))
    lengths = [f"{mean(map(len, texts)):,.0f}" for texts in bench.texts]
    table(["Guard, ms", *SIZES], ["(characters)", *lengths], *rows)
    table(["Toxic sentences", 1, 10, 100], ["detox_many, ms", *cells(times)])


def whole(bench):
    rows = [
        [name, *cells(cost - own for cost, own in costs)]
        for name, costs in bench.added(doors(False, bench.guard.wrap, bench.names))
    ]
    table(["Added to the judge's time, ms (target 1)", *SIZES], *rows)


def streamed(bench):
    rows = [
        [name, *(f"{cost / own:.1f} ({cost:,.1f} ms)" for cost, own in costs)]
        for name, costs in bench.added(doors(True, bench.guard.wrap, bench.names, replayed=True))
    ]
    table(["CPU beyond the SDK's, as a multiple of judging whole (target 2)", *SIZES], *rows)


def release(bench):
    """From the read that shows a sentence to have ended, until the caller has the first of it.

    Sync LiteLLM logs each chunk on another thread. From a provider with no pace those threads
    fall behind and hold up every chunk, wrapped or not, so it is also timed at 200 tokens a second.
    """
    rows = []
    for name, source, bare, guarded in doors(True, bench.guard.wrap, bench.names):
        for source.pace in (0, 0.005) if name == "LiteLLM" else (0,):
            texts = bench.replies[150 : 161 if source.pace else 171]
            cuts, unwrapped = waits(source, guarded, texts), waits(source, bare, texts[:4])
            label = f"{name}, paced" if source.pace else name
            rows.append([label, *cells([cuts[49], cuts[94], cuts[98], unwrapped[98]])])
    head = ["Median", "95th percentile", "99th", "99th for a token, unwrapped"]
    table(["Release of a sentence, ms (target 5)", *head], *rows)


def waits(source, read, texts):
    """The percentiles of the wait. The first text only warms up."""
    found = {}

    def note():
        found.setdefault(source.read_at, (time.perf_counter() - source.read_at) * 1000)

    for index, text in enumerate(texts):
        source.load(text)
        forget()
        read(note) if index else read()
    return quantiles(found.values(), n=100)


def seconds(*command, runs=1):
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
        times.append(time.perf_counter() - started)
        assert status in (0, 1), command  # 1 says that a text was flagged.
    return median(times)


def commands(bench):
    first = f"import safeguard; safeguard.Guard().check({bench.replies[0]!r})"
    cold, peer = (seconds(sys.executable, "-c", code, runs=5) for code in (first, "import openai"))
    head = ["`import safeguard` and a first check, s", "`import openai`, s", "Ratio (target 2)"]
    table(head, cells([cold, peer, cold / peer]))
    program, rows = Path(sys.executable).with_name("safeguard"), []
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "text.txt")
        for command in "check", "detox":
            times = []
            for texts in bench.texts:
                file.write_text(texts[0], "utf-8")
                times.append(seconds(program, command, "--file", file, runs=3))
            rows.append([f"`safeguard {command} --file`", *cells(times)])
    table(["Command, s, start-up included", *SIZES], *rows)


def pipelines(bench):
    """Only flagged sentences reach a pipeline, so the rest of a text costs what `check` does."""
    sentences = (text for text in bench.toxic if len(eval_data.sentences(text)) == 1)
    # A sentence that `fast` rewrites is no threat or hate, which would be removed unseen.
    rewritten = (text for text in sentences if bench.guard.detox(text).action == "rewritten")
    warm_up, toxic = sorted(islice(rewritten, 9), key=len)[:5:4]  # The shortest, and the median.
    texts = toxic, f"{toxic}\n\n{bench.texts[2][0]}"
    rows = [[f"`{name}`", *cells(pipeline_ms(name, warm_up, *texts))] for name in PIPELINES]
    table(["Pipeline, ms", f"A sentence of {len(toxic)} characters", "Among 10 replies"], *rows)


def pipeline_ms(name, warm_up, *texts):
    guard = safeguard.Guard({"detox": name})

    def detox(text):
        result = guard.detox(text)
        assert result.action != "passed" and not result.errors, (name, result.errors)

    detox(warm_up)
    return best_ms(1, *(partial(detox, text) for text in texts), clock=time.perf_counter)


def cells(numbers):
    return [f"{number:,.2f}" if number < 10 else f"{number:,.0f}" for number in numbers]


SECTIONS = {run.__name__: run for run in (guard, whole, streamed, release, commands, pipelines)}


def main():
    parser = eval_data.parser(__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", default=list(SECTIONS))
    parser.add_argument("--door", action="append", choices=DOORS)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    bench = Bench(arguments.data, arguments.door or list(DOORS))
    for section in arguments.sections:
        SECTIONS[section](bench)


if __name__ == "__main__":
    main()
