"""A worker's copy of the learned state, which a background thread keeps in step with the store.

Requests touch only the copy, so a store that is slow or down cannot delay them.
"""

import atexit
import logging
import secrets
import threading
import weakref
from concurrent.futures import Future
from contextlib import suppress
from copy import deepcopy
from functools import partial

from safeguard.controller.rl.state import State
from safeguard.controller.rl.stores import TIMEOUT, Store, StoreUnavailableError
from safeguard.errors import StoreError
from safeguard.telemetry import log
from safeguard.workers import fork_safe

# A gateway's callers choose the model's name, so the number of names needs a bound.
MAX_MODELS = 256
_BATCHES_REMEMBERED = 256
_LOAD_WAIT = 2.0


class Ledger:
    """Invariant: `states` = what the store last held + `_sending` + `_pending`, in that order."""

    def __init__(
        self, store: Store | None, *, half_life: float, interval: float, frozen: bool = False
    ) -> None:
        self.states: dict[str, State] = {}
        self._store, self._half_life = store, half_life
        self._interval, self._frozen = interval, frozen
        self._stored: dict[str, State] = {}
        self._documents: dict[str, bytes] = {}
        self._loaded = False
        self._fault = ""
        fork_safe(self)
        _ledgers.add(self)
        if first_load := self._start():
            try:
                with suppress(TimeoutError, StoreUnavailableError):
                    first_load.result(_LOAD_WAIT)
            except Exception:
                self.stop()
                raise

    def reset(self) -> None:
        """Also run in a forked child, which has no thread and leaves old updates to its parent."""
        self.lock = threading.Lock()
        self._syncing = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._pending: dict[str, State] = {}
        self._sending: dict[str, tuple[str, State]] = {}

    def get(self, model: str) -> State | None:
        """The model's state. The object is replaced whenever the store brings news."""
        if self._thread is None and self._store is not None:
            self._start()
        return self.states.get(model)

    def add(self, model: str, update: State) -> None:
        with self.lock:
            if model not in self.states and len(self.states) >= MAX_MODELS:
                self._complain(StoreError(f"not learning about more than {MAX_MODELS} models"))
                return
            for states in [self.states] if self._store is None else [self.states, self._pending]:
                if model not in states:
                    states[model] = State()
                states[model].absorb(update, self._half_life)

    def sync(self) -> None:
        """Write what was learned here, and read what was learned elsewhere."""
        if self._store is None or (self._frozen and self._loaded):
            return
        with self._syncing:
            self._send(self._store)  # First whatever an earlier failure left.
            with self.lock:
                self._sending = {m: (secrets.token_hex(6), s) for m, s in self._pending.items()}
                self._pending = {}
            self._send(self._store)
            self._receive(self._store)
            self._loaded = True

    def stop(self) -> threading.Thread | None:
        """Ask the thread to write once more and end."""
        self._stopping.set()
        return self._thread

    def close(self) -> None:
        self._start()
        if thread := self.stop():
            thread.join(3 * TIMEOUT)
        self._thread = None

    def _send(self, store: Store) -> None:
        for model, (batch, update) in list(self._sending.items()):
            store.update(model, partial(self._merge, model, batch, update))
            del self._sending[model]

    def _merge(self, model: str, batch: str, update: State, document: bytes | None) -> str:
        # A Redis that restarted empty gets back what this worker last read from it.
        known = self._stored.get(model, State())
        state = deepcopy(known) if document is None else State.decode(document)
        # The batch is there already if it was written and only the acknowledgement was lost.
        if batch not in state.batches:
            state.absorb(update, self._half_life)
            state.batches = [*state.batches, batch][-_BATCHES_REMEMBERED:]
        return state.encode()

    def _receive(self, store: Store) -> None:
        for model, document in store.load().items():
            if document == self._documents.get(model):
                continue
            self._stored[model] = State.decode(document)
            self._documents[model] = document
            state = deepcopy(self._stored[model])
            with self.lock:
                state.absorb(self._pending.get(model, State()), self._half_life)
                self.states[model] = state

    def _start(self) -> Future[None] | None:
        with self.lock:
            if self._store is None or self._thread is not None:
                return None
            first: Future[None] = Future()
            self._stopping = threading.Event()
            self._thread = threading.Thread(
                target=self._run, args=(first, self._stopping), name="safeguard-store", daemon=True
            )
            self._thread.start()
            return first

    def _run(self, first: Future[None], stopping: threading.Event) -> None:
        if error := self._try_sync():
            first.set_exception(error)
        else:
            first.set_result(None)
        while not stopping.wait(self._interval):
            self._try_sync()
        if self._pending or self._sending:
            self._try_sync()

    def _try_sync(self) -> Exception | None:
        try:
            self.sync()
        except Exception as error:  # A third party's store may raise anything.
            self._complain(error)
            return error
        self._fault = ""
        return None

    def _complain(self, error: Exception) -> None:
        if str(error) != self._fault:
            self._fault = str(error)
            log(logging.WARNING, "controller.store_failed", error=self._fault)


_ledgers: weakref.WeakSet[Ledger] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for thread in [ledger.stop() for ledger in _ledgers]:
        if thread:
            thread.join(TIMEOUT)
