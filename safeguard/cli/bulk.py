"""Runs a guard over any number of texts: in order, in constant memory, on every core."""

import os
import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from safeguard.errors import SafeguardError
from safeguard.guard import Guard
from safeguard.policy import Policy

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Item = tuple[int, str]  # A line number and the text that starts there.
# Turns a batch into the lines to print and the number of texts that were toxic. It is pickled.
Task = Callable[[Guard, list[Item]], tuple[list[str], int]]

_BATCH_TEXTS, _BATCH_CHARS = 256, 100_000
_POOL_AFTER = 1.0  # Seconds of work. Workers take about that long to start.
_worker: list[Guard] = []


def run(task: Task, items: Iterable[Item], policy: Policy, jobs: int, progress: bool) -> int:
    """Print every batch's lines and return the number of toxic texts."""
    done = toxic = 0
    started = shown = time.monotonic()

    def show(end: str) -> None:
        rate = done / (time.monotonic() - started)
        print(f"\r{done:,} texts, {toxic:,} toxic, {rate:,.0f} a second ", end=end, file=sys.stderr)

    try:
        for size, (lines, count) in _results(task, _batches(items), policy, jobs or _jobs(policy)):
            if lines:
                print("\n".join(lines), flush=True)
            done, toxic = done + size, toxic + count
            if progress and time.monotonic() - shown > 0.5:
                shown = time.monotonic()
                show("")
    finally:
        if shown > started:
            show("\n")
    return toxic


def _jobs(policy: Policy) -> int:
    # torch spreads one model over the cores by itself, and remote services have rate limits.
    light = all(judge.use in ("builtin", "wordlist") for judge in policy.judges)
    if not light or policy.detox.use not in ("fast", "none"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 61)  # Windows takes no more.


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Batches of what has arrived. An empty one says that the input has paused, or failed."""
    arrived: queue.Queue[Item | Exception | None] = queue.Queue(_BATCH_TEXTS)

    def read() -> None:
        try:
            for item in items:
                arrived.put(item)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    batch: list[Item] = []
    size = 0
    while True:
        try:
            item = arrived.get(timeout=0.05)
        except queue.Empty:
            yield from (batch, [])
            batch, size, item = [], 0, arrived.get()
        if not isinstance(item, tuple):
            yield from (batch, [])
            if item:
                raise item
            return
        batch.append(item)
        size += len(item[1])
        if len(batch) == _BATCH_TEXTS or size >= _BATCH_CHARS:
            yield batch
            batch, size = [], 0


def _results(
    task: Task, batches: Iterator[list[Item]], policy: Policy, jobs: int
) -> Iterator[tuple[int, tuple[list[str], int]]]:
    pending: deque[tuple[int, Future[tuple[list[str], int]]]] = deque()
    pool, busy = None, 0.0
    with ExitStack() as stack:
        guard = Guard(policy)
        stack.callback(guard.close)
        for batch in batches:
            if batch and pool is None and jobs > 1 and busy > _POOL_AFTER:
                pool = _start_pool(policy, jobs, stack)
            if batch and pool:
                pending.append((len(batch), pool.submit(_work, task, batch)))
            elif batch:
                started = time.monotonic()
                result = task(guard, batch)
                busy += time.monotonic() - started
                yield len(batch), result
            while len(pending) > (2 * jobs if batch else 0):
                size, future = pending.popleft()
                yield size, future.result()


def _start_pool(policy: Policy, jobs: int, stack: ExitStack) -> "Executor":
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    def finish(kind: Any, error: BaseException | None, trace: Any) -> None:
        pool.shutdown(cancel_futures=True)
        if isinstance(error, BrokenExecutor):
            raise SafeguardError("a worker died, perhaps out of memory; try a lower --jobs")

    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker, (policy,))
    stack.push(finish)
    return pool


def _start_worker(policy: Policy) -> None:
    from safeguard.cli.terminal import log_to_stderr

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends the pool.
    log_to_stderr(verbose=False)
    _worker.append(Guard(policy))


def _work(task: Task, batch: list[Item]) -> tuple[list[str], int]:
    return task(_worker[0], batch)
