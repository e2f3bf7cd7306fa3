"""The progress bar of commands that go through a file."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path


@contextmanager
def progress_bar(wanted: bool | None, file: Path | None) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with the line reached and the number of toxic texts so far."""
    if wanted is None:  # Results that scroll by in the terminal are their own sign of progress.
        wanted = sys.stderr.isatty() and not sys.stdout.isatty()
    if not wanted:
        yield lambda line, toxic: None
        return
    from tqdm import tqdm

    with tqdm(total=_count_lines(file), unit=" lines", unit_scale=True, delay=0.5) as bar:

        def advance(line: int, toxic: int) -> None:
            bar.set_postfix_str(f"{toxic:,} toxic", refresh=False)
            bar.update(line - bar.n)

        yield advance


def _count_lines(file: Path | None) -> int | None:
    if file is None or file.suffix.lower() == ".gz" or not file.is_file():
        return None
    with file.open("rb") as stream:
        return sum(block.count(b"\n") for block in iter(partial(stream.read, 2**20), b""))
