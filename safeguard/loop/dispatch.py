"""Running async calls' judging and rewriting off the event loop, in batches where that pays."""

import asyncio
import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

from safeguard.errors import LimitError
from safeguard.loop.kit import Kit
from safeguard.loop.steps import BULKY, Judge, Rewrite, Step
from safeguard.text.sentences import STOP
from safeguard.workers import NeedsThread, Workers, fork_safe, on_event_loop

_WAITING_THREADS = 256
# A thread costs more than an inline judge takes for a sentence. So the event loop judges short
# texts itself, until that has taken so many seconds of one of its turns.
_SECONDS_A_TURN = 0.002
_SHORT = 360  # bytes, since an emoji or an ideograph is as much to read as a word
_A_STOP = 40  # more for each mark that may end a sentence, since each is read by itself
_spent: WeakKeyDictionary[asyncio.AbstractEventLoop, float] = WeakKeyDictionary()

_Job = tuple[Judge | Rewrite, asyncio.Future[Any]]
_Result = tuple[asyncio.Future[Any], Sequence[Any] | BaseException]


def _size(step: Judge | Rewrite) -> int:
    return sum(map(len, step.texts))


def _is_short(step: Judge) -> bool:
    if _size(step) > _SHORT:
        return False
    text = "\n".join(step.texts)
    return len(text.encode(errors="replace")) + _A_STOP * len(STOP.findall(text)) <= _SHORT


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
        if isinstance(step, Judge) and self._kit.panel.quick and _is_short(step):
            with contextlib.suppress(NeedsThread):
                return _on_loop(work)
        if not self._slots.acquire(blocking=False):
            raise LimitError(f"more than limits.queue ({self._limit:,}) calls are waiting")
        try:
            return await self._submit(step, work)
        finally:
            self._slots.release()

    def _submit(self, step: Step, work: Callable[[], Any]) -> asyncio.Future[Any]:
        if not isinstance(step, Judge | Rewrite) or not (
            self._judges_batch if isinstance(step, Judge) else self._pipelines_batch[step.using]
        ):
            return asyncio.wrap_future(self._waiting.submit(work))
        if _size(step) > BULKY:  # It goes alone, so that it delays no other.
            return asyncio.wrap_future(self._computing.submit(work))
        future = asyncio.get_running_loop().create_future()
        self._jobs.append((step, future))
        self._batcher.submit(self._run_batches)
        return future

    def _run_batches(self) -> None:
        batches: dict[object, list[_Job]] = {}
        size = 0
        while self._jobs and size < BULKY:
            step, future = self._jobs.popleft()
            if not future.cancelled():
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
                return _hand_over([(jobs[0][1], error)])
        else:
            if len(jobs) == 1 or not any(map(_failed, answers)):
                found = iter(answers)
                return _hand_over(
                    (future, list(islice(found, len(step.texts)))) for step, future in jobs
                )
        for job in jobs:  # One call's text must not fail the others.
            self._waiting.submit(self._run, [job])
        return None


def _on_loop(work: Callable[[], Any]) -> Any:
    loop, started = asyncio.get_running_loop(), perf_counter()
    if (spent := _spent.get(loop, 0.0)) >= _SECONDS_A_TURN:
        raise NeedsThread
    if not spent:
        loop.call_soon(_spent.pop, loop, None)
    token = on_event_loop.set(True)
    try:
        return work()
    finally:
        on_event_loop.reset(token)
        _spent[loop] = spent + perf_counter() - started


def _hand_over(results: Iterable[_Result]) -> None:
    """Wake each event loop once: every waking costs this thread its turn at the interpreter."""
    by_loop: dict[asyncio.AbstractEventLoop, list[_Result]] = {}
    for result in results:
        by_loop.setdefault(result[0].get_loop(), []).append(result)
    for loop, share in by_loop.items():
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(_settle, share)


def _settle(results: list[_Result]) -> None:
    for future, result in results:
        if future.cancelled():
            continue
        if isinstance(result, BaseException):
            future.set_exception(result)
        else:
            future.set_result(result)


def _failed(answer: object) -> bool:
    return isinstance(answer, str) or bool(getattr(answer, "errors", ()))
