"""What the `eval` commands share: their rows, their cache, and where their reports go."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from safeguard.cli.terminal import print_table, printable, to_json
from safeguard.datafile import Row, read_examples
from safeguard.evaluation.cache import Cache
from safeguard.evaluation.estimates import sampled
from safeguard.evaluation.html import render
from safeguard.evaluation.tables import notes, tables


def read_sample(
    file: Path, column: str | None, sample: int | None, seed: int
) -> tuple[list[Row], dict[str, Any]]:
    """The rows to use, and what the report must say about them."""
    rows = read_examples(file, column)
    if not sample or sample >= len(rows):
        return rows, {}
    return sampled(rows, sample, seed), {"sample": {"of": len(rows), "seed": seed}}


@contextmanager
def cache_in(out: Path) -> Iterator[Cache]:
    out.mkdir(parents=True, exist_ok=True)
    with closing(Cache(out / "cache.db", progress=True)) as cache:
        yield cache


def publish(report: dict[str, Any], out: Path, json: bool) -> None:
    data, page = (out / f"{report['kind']}.{suffix}" for suffix in ("json", "html"))
    data.write_text(to_json(report))
    page.write_text(render(report), encoding="utf-8", errors="replace")
    if json:
        print(to_json(report))
        return
    for table in tables(report):
        print_table(*table)
    print(printable("\n".join([*notes(report), f"Wrote {data} and {page}"])))
