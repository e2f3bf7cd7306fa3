"""The guard's cost through every interface, on texts of four sizes.

    python benchmarks/interfaces.py DATA [SECTION ...] [--door NAME ...]

DATA holds `replies` (harmless) and `paradetox` (toxic). The sections are guard, whole, streamed,
release, commands and pipelines. Times are the process's CPU, the best of a few runs of each text,
except in `release` and `commands`, which use the clock.
"""

import functools
import gc
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median, quantiles

import eval_data
from eval_data import table
from interfaces_doors import DOORS, LOOP, doors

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
            clean[20:32],
            ["\n\n".join(clean[32:42]), "\n\n".join(clean[42:52])],
            ["\n\n".join(clean[52:152])],
        ]
        self._caches = [
            found
            for found in gc.get_objects()
            if type(found) is functools._lru_cache_wrapper
            and found.__module__ == "safeguard.builtin.encoder"
        ]

    def ms(self, work, runs=3):
        """The least CPU time, with nothing that the model remembers of an earlier run."""
        times = []
        for _ in range(runs):
            self.forget()
            started = time.process_time()
            work()
            times.append(time.process_time() - started)
        return min(times) * 1000

    def forget(self):
        for cache in self._caches:
            cache.cache_clear()

    def by_size(self, measure):
        """The mean of `measure(text, runs)` for each size."""
        sized = zip(self.texts, (5, 3, 2, 1), strict=True)
        return [mean(measure(text, runs) for text in texts) for texts, runs in sized]

    def timed(self, work):
        return self.by_size(lambda text, runs: self.ms(lambda: work(text), runs))

    def added(self, streamed):
        """What each door costs beyond its unwrapped self."""
        for name, source, bare, guarded in doors(streamed, self.guard.wrap, self.names):

            def measure(text, runs, source=source, bare=bare, guarded=guarded):
                source.load(text)
                return self.ms(guarded, runs) - self.ms(bare, runs)

            measure(self.replies[-1], 1)
            gc.collect()
            gc.freeze()  # Or a collection of the libraries' own objects lands on one side.
            yield name, self.by_size(measure)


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
    times = [bench.ms(functools.partial(guard.detox_many, batch), 1) for batch in batches]
    lengths = [f"{mean(map(len, texts)):,.0f}" for texts in bench.texts]
    table(["Guard, ms", *SIZES], ["(characters)", *lengths], *rows)
    table(["Toxic sentences", 1, 10, 100], ["detox_many, ms", *cells(times)])


def whole(bench):
    judging = bench.timed(bench.guard.check)
    rows = [
        [name, *cells(cost - own for cost, own in zip(costs, judging, strict=True))]
        for name, costs in bench.added(streamed=False)
    ]
    table(["Added to the judge's time, ms (target 1)", *SIZES], *rows)


def streamed(bench):
    judging = bench.timed(bench.guard.check)
    rows = [
        [
            name,
            *(
                f"{cost / own:.1f} ({cost:,.1f} ms)"
                for cost, own in zip(costs, judging, strict=True)
            ),
        ]
        for name, costs in bench.added(streamed=True)
    ]
    table(["CPU beyond the SDK's, as a multiple of judging whole (target 2)", *SIZES], *rows)


def release(bench):
    """From the read that shows a sentence to have ended, until the caller has the first of it."""
    rows = []
    for name, source, _, guarded in doors(True, bench.guard.wrap, bench.names):
        waits = {}

        def note(waits=waits, source=source):
            waits.setdefault(source.read_at, (time.perf_counter() - source.read_at) * 1000)

        for index, text in enumerate(bench.replies[150:171]):
            source.load(text)
            bench.forget()
            guarded(note) if index else guarded()
        cuts = quantiles(waits.values(), n=100)
        rows.append([name, *cells([cuts[49], cuts[94], cuts[98]])])
    table(["Release of a sentence, ms (target 5)", "Median", "95th percentile", "99th"], *rows)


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
    rows, (warm_up, *toxic) = [], [t for t in bench.toxic if bench.guard.check(t).flagged][:3]
    for name in PIPELINES:
        guard = safeguard.Guard({"detox": name})
        guard.detox(warm_up)
        alone = bench.ms(functools.partial(guard.detox, toxic[0]), 1)
        inside = bench.ms(functools.partial(guard.detox, f"{toxic[1]}\n\n{bench.texts[2][0]}"), 1)
        rows.append([f"`{name}`", *cells([alone, inside])])
    table(["Pipeline, ms", "One toxic sentence", "One among 10 replies"], *rows)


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
