"""Threads for work that may block or hang."""

import atexit
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from safeguard.loading import after_fork

T = TypeVar("T")
_IDLE_SECONDS, _EXIT_SECONDS = 30, 2
_exiting = threading.Event()


class _Resettable(Protocol):
    def reset(self) -> None: ...


_owners: weakref.WeakSet[_Resettable] = weakref.WeakSet()
after_fork(lambda: [owner.reset() for owner in _owners])  # type: ignore[func-returns-value]


def fork_safe(owner: _Resettable) -> None:
    """Call `owner.reset()`, which makes its locks and queues, now and in each forked child."""
    owner.reset()
    _owners.add(owner)


class NeedsThread(BaseException):
    """Not an `Exception`, which would count as the judge's failure."""


on_event_loop: ContextVar[bool] = ContextVar("safeguard_on_event_loop", default=False)


def leave_event_loop() -> None:
    """For an `inline` judge, before slow work: on an event loop, it is asked again on a thread.

    If the program is exiting, the work is given up.
    """
    if on_event_loop.get():
        raise NeedsThread
    if _exiting.is_set():
        raise SystemExit


@atexit.register
def _let_work_end() -> None:
    """A thread that returns from native code while Python shuts down aborts the process."""
    _exiting.set()
    deadline = time.monotonic() + _EXIT_SECONDS
    pools = [owner for owner in _owners if isinstance(owner, Workers)]
    while any(pool.busy for pool in pools) and time.monotonic() < deadline:
        time.sleep(0.005)
    _exiting.clear()  # A later exit handler may still use its guard.


class Workers:
    """A pool of up to `size` threads.

    ThreadPoolExecutor will not do: it waits at exit for a judge that hangs, and in a forked child
    it queues work for threads that no longer exist.
    """

    def __init__(self, size: float = float("inf")) -> None:
        self._size = size
        fork_safe(self)

    def reset(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    @property
    def busy(self) -> bool:
        return self._unfinished > 0

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._threads <= self._unfinished and self._threads < self._size:
                threading.Thread(target=self._serve, name="safeguard", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
        self._jobs.put((future, partial(copy_context().run, work, *arguments)))
        return future

    def _serve(self) -> None:
        while True:
            try:
                self._run(*self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return

    def _run(self, future: Future[T], work: Callable[[], T]) -> None:
        finish: Callable[[], None] | None = None
        if future.set_running_or_notify_cancel():
            try:
                finish = partial(future.set_result, work())
            except BaseException as error:
                finish = partial(future.set_exception, error)
        # Count this thread as free before its caller wakes, or the next job would start another.
        with self._lock:
            self._unfinished -= 1
        if finish:
            finish()
