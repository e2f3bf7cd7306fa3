"""Running async calls' judging and rewriting off the event loop, in batches where that pays."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice
from typing import Any

from safeguard.errors import LimitError
from safeguard.loop.kit import Kit
from safeguard.loop.steps import BULKY, Judge, Rewrite, Step
from safeguard.workers import Workers, fork_safe

_WAITING_THREADS = 256

_Job = tuple[Judge | Rewrite, Future[Sequence[Any]]]


def _size(step: Judge | Rewrite) -> int:
    return sum(map(len, step.texts))


def _batched(components: Iterable[object]) -> bool:
    """Whether texts of unrelated calls may share a batch, and so its delays."""
    return all(getattr(c, "inline", False) or getattr(c, "batched", False) for c in components)


class Dispatcher:
    """A batch is whatever arrived while the last one ran, so a lone call waits for nothing.

    Work that computes gets few threads, since each one competes with the event loop for the
    interpreter. Work that waits, for a remote model say, gets many.
    """

    def __init__(self, kit: Kit) -> None:
        self._kit, self._limit = kit, kit.policy.limits.queue
        self._judges_batch = _batched(kit.panel.judges)
        self._pipelines_batch = [_batched(pipeline.parts) for pipeline in kit.pipelines]
        self._batcher, self._computing = Workers(1), Workers(os.cpu_count() or 1)
        self._waiting = Workers(_WAITING_THREADS)
        fork_safe(self)

    def reset(self) -> None:
        self._slots = threading.Semaphore(self._limit)
        self._jobs: deque[_Job] = deque()

    async def run(self, step: Step, work: Callable[[], Any]) -> Any:
        if not self._slots.acquire(blocking=False):
            raise LimitError(f"more than limits.queue ({self._limit:,}) calls are waiting")
        try:
            return await asyncio.wrap_future(self._submit(step, work))
        finally:
            self._slots.release()

    def _submit(self, step: Step, work: Callable[[], Any]) -> Future[Any]:
        if not isinstance(step, Judge | Rewrite) or not (
            self._judges_batch if isinstance(step, Judge) else self._pipelines_batch[step.using]
        ):
            return self._waiting.submit(work)
        if _size(step) > BULKY:  # It goes alone, so that it delays no other.
            return self._computing.submit(work)
        future: Future[Any] = Future()
        self._jobs.append((step, future))
        self._batcher.submit(self._run_batches)
        return future

    def _run_batches(self) -> None:
        batches: dict[object, list[_Job]] = {}
        size = 0
        while self._jobs and size < BULKY:
            step, future = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                batches.setdefault(step.using, []).append((step, future))
                size += _size(step)
        for jobs in batches.values():
            self._run(jobs)

    def _run(self, jobs: list[_Job]) -> None:
        texts = [text for step, _ in jobs for text in step.texts]
        try:
            answers = self._kit.perform(replace(jobs[0][0], texts=texts))
        except BaseException as error:
            if len(jobs) == 1:
                return jobs[0][1].set_exception(error)
        else:
            if len(jobs) == 1 or not any(map(_failed, answers)):
                found = iter(answers)
                for step, future in jobs:
                    future.set_result(list(islice(found, len(step.texts))))
                return None
        for job in jobs:  # One call's text must not fail the others.
            self._waiting.submit(self._run, [job])
        return None


def _failed(answer: object) -> bool:
    return isinstance(answer, str) or bool(getattr(answer, "errors", ()))
