"""What the benchmarks of the built-in model share: their data, and their tables."""

import argparse
from pathlib import Path

from safeguard.datafile import read_rows
from safeguard.text.sentences import split


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder of evaluation sets")
    return arguments


def rows(folder, name):
    return list(read_rows(folder / f"{name}.jsonl.gz"))


def texts(folder, name):
    return [row.text for row in rows(folder, name)]


def sentences(text):
    return [text[sentence.start : sentence.end] for sentence in split(text)]


def table(head, *lines):
    for line in (head, ["---"] * len(head), *lines):
        print("|", " | ".join(map(str, line)), "|")
    print(flush=True)
