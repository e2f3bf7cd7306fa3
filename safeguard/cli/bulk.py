"""Runs a guard over any number of texts: in order, in constant memory, on every core."""

import os
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from safeguard.cli.terminal import warn
from safeguard.errors import LimitError, SafeguardError
from safeguard.guard import Guard
from safeguard.judges.panel import check_size
from safeguard.policy import Policy

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Item = tuple[int, str]  # A line number and the text that starts there.

_BATCH_CHARS = 100_000
_POOL_AFTER = 1.0  # Seconds of work. Workers take about that long to start.
_worker: list[Guard] = []


@dataclass(frozen=True, slots=True)
class Done:
    """What a task makes of one batch."""

    output: list[str]
    toxic: int
    errors: list[tuple[int, str]]  # by line


Task = Callable[[Guard, list[Item]], Done]  # It is pickled.


def run(
    task: Task,
    items: Iterable[Item],
    policy: Policy,
    jobs: int,
    advance: Callable[[int, int], None],
) -> int:
    """Print every batch's output and return the number of toxic texts."""
    # torch spreads one model over the cores by itself, and remote services have rate limits.
    light = all(judge.use in ("builtin", "wordlist") for judge in policy.judges)
    light = light and all(use in ("fast", "remove", "none") for use in policy.pipelines.values())
    batches = _batches(_within_limit(items, policy), 512 if light else 16)
    toxic = failed = 0
    for line, done in _results(task, batches, policy, jobs or (_cores() if light else 1)):
        print("\n".join(done.output), flush=True)
        for number, error in done.errors:
            warn(f"line {number}: {error}" if number else error)
        toxic, failed = toxic + done.toxic, failed + len(dict(done.errors))
        advance(line, toxic)
    if failed:
        raise SafeguardError(f"{failed:,} of the texts met with an error")
    return toxic


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 61)  # Windows takes no more.


def _within_limit(items: Iterable[Item], policy: Policy) -> Iterator[Item]:
    for line, text in items:
        try:
            check_size(text, policy)
        except LimitError as error:
            raise LimitError(f"line {line}: {error}" if line else str(error)) from None
        yield line, text


def _batches(items: Iterable[Item], most: int) -> Iterator[list[Item]]:
    """Batches of what has arrived. An empty one says that the input has paused, or ended."""
    arrived: deque[Item] = deque()
    # The reader waits only once a batch: a queue of single texts would cost more than judging.
    signals: queue.Queue[Exception | bool] = queue.Queue(1)

    def read() -> None:
        try:
            size = 0
            for item in items:
                arrived.append(item)
                size += len(item[1])
                if len(arrived) >= most or size >= _BATCH_CHARS:
                    size = 0
                    signals.put(True)
                    signals.join()
            signals.put(False)
        except Exception as error:
            signals.put(error)

    def take() -> list[Item]:
        return [arrived.popleft() for _ in range(len(arrived))]

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            more = signals.get(timeout=0.05)
        except queue.Empty:
            yield from (take(), [])
            continue
        batch = take()
        signals.task_done()
        yield batch
        if more is not True:
            yield []
            if more:
                raise more
            return


def _results(
    task: Task, batches: Iterator[list[Item]], policy: Policy, jobs: int
) -> Iterator[tuple[int, Done]]:
    """Each batch's last line and its result."""
    pending: deque[tuple[int, Future[Done]]] = deque()
    pool, busy = None, 0.0
    with ExitStack() as stack:
        guard = stack.enter_context(Guard(policy))
        for batch in batches:
            if batch and pool is None and jobs > 1 and busy > _POOL_AFTER:
                pool = _start_pool(policy, jobs, stack)
            if batch and pool:
                pending.append((batch[-1][0], pool.submit(_work, task, batch)))
            elif batch:
                started = time.monotonic()
                done = task(guard, batch)
                busy += time.monotonic() - started
                yield batch[-1][0], done
            while pending and (len(pending) > 2 * jobs or not batch):
                line, future = pending.popleft()
                yield line, future.result()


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
    from multiprocessing import parent_process

    def follow_parent() -> None:  # A pool's workers would wait for ever if it were killed.
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends the pool.
    _worker.append(Guard(policy))


def _work(task: Task, batch: list[Item]) -> Done:
    return task(_worker[0], batch)
