"""Runs every benchmark of speed, each in a process of its own, and prints their tables.

    python benchmarks/run.py DATA [NAME ...]

DATA is the folder of evaluation sets. The names are those of the headings; by default, all.
"""

import subprocess
import sys
from pathlib import Path

import eval_data

DATA = object()
SECTIONS = ("guard", "whole", "streamed", "release", "commands", "pipelines")
BENCHMARKS = {
    **{section: ("interfaces.py", DATA, section) for section in SECTIONS},
    "scaling": ("scaling.py",),
    "concurrent": ("streams.py", DATA),
    "saturated": ("streams.py", DATA, "--pace", "0"),
    "judge": ("judge_speed.py", DATA),
    "paper": ("paper_speed.py",),
    "controller": ("controller_speed.py",),
}


def main():
    parser = eval_data.parser(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    failed = []
    for name in arguments.names or BENCHMARKS:
        script, *rest = (arguments.data if word is DATA else word for word in BENCHMARKS[name])
        print(f"## {name}\n", flush=True)
        command = [sys.executable, Path(__file__).with_name(script), *rest]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
    if failed:
        raise SystemExit(f"These did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
