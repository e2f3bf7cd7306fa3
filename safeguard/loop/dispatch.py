"""Running async calls' judging and rewriting off the event loop, in batches where that pays."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from itertools import islice
from typing import Any

from safeguard.errors import LimitError
from safeguard.judges.panel import Panel
from safeguard.loop.steps import Judge, Step
from safeguard.types import Verdict
from safeguard.workers import Workers, fork_safe

_BATCH = 20_000  # characters; a longer job goes alone, so that it delays no other
_THREADS = 256

_Job = tuple[Judge, Future[list[Verdict]]]


def _size(step: Judge) -> int:
    return sum(map(len, step.texts))


class Dispatcher:
    """A batch is whatever arrived while the last one ran, so a lone call waits for nothing."""

    def __init__(self, panel: Panel, limit: int) -> None:
        self._panel, self._limit, self._workers = panel, limit, Workers(_THREADS)
        self._batcher = Workers(1)
        fork_safe(self)

    def reset(self) -> None:
        self._slots = threading.Semaphore(self._limit)
        self._jobs: deque[_Job] = deque()

    async def run(self, step: Step, work: Callable[[], Any]) -> Any:
        if not self._slots.acquire(blocking=False):
            raise LimitError(f"more than limits.queue ({self._limit:,}) calls are waiting")
        try:
            if isinstance(step, Judge) and self._panel.batched and _size(step) <= _BATCH:
                future: Future[Any] = Future()
                self._jobs.append((step, future))
                self._batcher.submit(self._run_batch)
            else:
                future = self._workers.submit(work)
            return await asyncio.wrap_future(future)
        finally:
            self._slots.release()

    def _run_batch(self) -> None:
        jobs: list[_Job] = []
        size = 0
        while self._jobs and size < _BATCH:
            if jobs and self._jobs[0][0].using != jobs[0][0].using:
                break
            step, future = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                jobs.append((step, future))
                size += _size(step)
        if jobs:
            self._judge(jobs)

    def _judge(self, jobs: list[_Job]) -> None:
        try:
            texts = [text for step, _ in jobs for text in step.texts]
            verdicts = self._panel.read(texts, jobs[0][0].using)
            if len(jobs) == 1 or not any(verdict.errors for verdict in verdicts):
                found = iter(verdicts)
                for step, future in jobs:
                    future.set_result(list(islice(found, len(step.texts))))
                return
        except BaseException as error:
            if len(jobs) == 1:
                jobs[0][1].set_exception(error)
                return
        for job in jobs:  # One call's text must not fail the others.
            self._workers.submit(self._judge, [job])
