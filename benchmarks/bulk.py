"""`safeguard check` and `detox` on large files: speed, use of the cores, and memory.

    python benchmarks/bulk.py DATA [--lines 10000 100000 1000000]

DATA holds `replies` (harmless) and `paradetox` (toxic). One line in a hundred is toxic, and each
holds its own number, so that no cache has seen it. Memory is the peak of all processes together.
"""

import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import eval_data
import psutil


def write(file, count, harmless, toxic):
    dice = random.Random(0)
    with file.open("w", encoding="utf-8") as lines:
        for number in range(count):
            words = dice.choice(toxic if number % 100 == 99 else harmless).split()
            words.insert(dice.randrange(len(words)), str(number))
            print(*words, file=lines)


def measure(command, file, count):
    program, output = Path(sys.executable).with_name("safeguard"), file.with_suffix(".out")
    started, peak, cpu = time.perf_counter(), 0, {}
    with output.open("w") as sink:
        run = psutil.Popen([program, command, "--file", file, "--json"], stdout=sink)
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [run, *run.children()]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            time.sleep(0.1)
    seconds = time.perf_counter() - started
    with output.open() as lines:
        assert run.returncode in (0, 1) and sum(1 for _ in lines) == count
    rate, cores = count / seconds, sum(cpu.values()) / seconds
    return f"{seconds:.1f}", f"{rate:,.0f}", f"{cores:.1f}", f"{peak / 2**20:.0f}"


def main():
    parser = eval_data.parser(__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[5000, 50_000])
    arguments = parser.parse_args()
    replies = eval_data.texts(arguments.data, "replies")
    harmless = [s for reply in replies for s in eval_data.sentences(reply) if s.strip()]
    toxic, rows = eval_data.texts(arguments.data, "paradetox"), []
    with tempfile.TemporaryDirectory() as folder:
        for count in arguments.lines:
            write(file := Path(folder, "lines.txt"), count, harmless, toxic)
            for command in "check", "detox":
                rows.append([f"`{command}`", f"{count:,}", *measure(command, file, count)])
    eval_data.table(["Command", "Lines", "Seconds", "Lines a second", "Cores busy", "MB"], *rows)


if __name__ == "__main__":
    main()
