import json
import multiprocessing
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import pytest
import rl_harness
from rl_harness import CLEAN, ask, first_try, learner, stored, tamed_by, uses
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed
from wire_harness import delivered

from safeguard.controller.rl.ledger import MAX_MODELS
from safeguard.controller.rl.stores import SQLiteStore, StoreUnavailableError, open_store
from safeguard.errors import StoreError
from safeguard.registry import register

COUNTED = {"max_attempts": 1, "good_enough": 1}  # so that each turn is one use
eventually = Retrying(
    retry=retry_if_result(lambda met: not met), stop=stop_after_delay(30), wait=wait_fixed(0.02)
)


def sync(guarded):
    guarded.engine.kit.controller.ledger.sync()


def test_eight_processes_lose_no_update(store):
    command = [sys.executable, rl_harness.__file__, store, "50"]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        workers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(8)]
        assert [worker.stdout.readline() for worker in workers] == [b"ready\n"] * 8
        for worker in workers:
            worker.stdin.close()
        for worker in workers:
            worker.stdout.read()
    assert [worker.returncode for worker in workers] == [0] * 8
    assert uses(store) == stored(store)["test-model"].choices == 8 * 50


# SQLite spills a write of this size into the file itself, well before the commit.
DIES_WRITING = """
import os, signal, sqlite3, sys
from safeguard.controller.rl.stores import open_store

def connect(*args, real=sqlite3.connect, **options):
    db = real(*args, **options)
    db.set_trace_callback(lambda sql: sql == "COMMIT" and os.kill(os.getpid(), signal.SIGKILL))
    return db

sqlite3.connect = connect
open_store(sys.argv[1]).update("test-model", lambda _: "x" * 10_000_000)
"""


def test_kill_9_in_the_middle_of_a_write_leaves_the_file_readable(sqlite, tmp_path):
    with learner(store=sqlite, **COUNTED) as guarded:
        first_try(guarded, tamed_by("c"), 20)
    assert subprocess.run([sys.executable, "-c", DIES_WRITING, sqlite]).returncode == -9
    assert (tmp_path / "state.db").stat().st_size > 1_000_000
    with learner(store=sqlite, **COUNTED) as guarded:
        ask(guarded, tamed_by("c"))
    assert uses(sqlite) == 21


def test_kill_9_of_a_busy_worker_leaves_the_store_consistent(store):
    command = [sys.executable, rl_harness.__file__, store, "1000000"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as worker:
        try:
            eventually(lambda: uses(store) > 50)
        finally:
            worker.kill()
    assert uses(store) == stored(store)["test-model"].choices > 50


def test_a_redis_restart_fails_no_request_and_loses_nothing(redis_server):
    with learner(store=redis_server.url, sync_interval=0.01, **COUNTED) as guarded:
        first_try(guarded, tamed_by("c"), 100)
        sync(guarded)
        redis_server.kill()
        outcomes = [ask(guarded, lambda *_: CLEAN) for _ in range(50)]
        with pytest.raises(StoreUnavailableError):
            sync(guarded)
        redis_server.start()
        outcomes += [ask(guarded, lambda *_: CLEAN) for _ in range(50)]
    assert all(delivered(each) == {0: CLEAN} and not each.report.errors for each in outcomes)
    assert uses(redis_server.url) == 200


def test_a_guard_built_while_redis_is_down_serves_and_catches_up(redis_server):
    redis_server.kill()
    with learner(store=redis_server.url, **COUNTED) as guarded:
        assert first_try(guarded, lambda *_: CLEAN, 10) == 1
        redis_server.start()
    assert uses(redis_server.url) == 10


def test_requests_do_not_wait_for_a_redis_that_hangs(redis_server):
    with learner(store=redis_server.url, sync_interval=0.001, **COUNTED) as guarded:
        redis_server.process.send_signal(signal.SIGSTOP)
        assert first_try(guarded, lambda *_: CLEAN, 100) == 1
        redis_server.process.send_signal(signal.SIGCONT)
    assert uses(redis_server.url) == 100


def test_requests_go_on_during_a_write_and_one_whose_answer_is_lost_counts_once(sqlite):
    writing, finish = threading.Event(), threading.Event()

    class Flaky(SQLiteStore):
        def update(self, model, change):
            super().update(model, change)
            if not writing.is_set():
                writing.set()
                finish.wait(30)
                raise StoreUnavailableError("the connection broke")

    register("store", "flaky", lambda url, namespace: Flaky(sqlite, namespace))
    with learner(store="flaky://", sync_interval=0.001, **COUNTED) as guarded:
        ask(guarded, tamed_by("c"))
        assert writing.wait(30)
        first_try(guarded, tamed_by("c"), 20)
        assert uses(sqlite) == 1
        finish.set()
    assert uses(sqlite) == 21


def test_a_running_worker_picks_up_what_another_learned(store):
    with learner(store=store, sync_interval=0.01, explore=0) as idle:
        with learner(store=store) as busy:
            first_try(busy, tamed_by("d"), 150)
        known = idle.engine.kit.controller.ledger.states
        eventually(lambda: "test-model" in known)
        assert ask(idle, tamed_by("d")).report.strategies == ["d"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_add_their_own_updates_and_not_their_parents(store):
    def work():
        first_try(guarded, tamed_by("c"), 10)
        guarded.close()

    with learner(store=store, **COUNTED) as guarded:
        first_try(guarded, tamed_by("c"), 7)
        children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(2)]
        for child in children:
            child.start()
        for child in children:
            child.join()
    assert uses(store) == 27


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_forked_from_one_guard_explore_independently():
    guarded, context = learner(explore=1, seed=None, **COUNTED), multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def work():
        results.put([ask(guarded, tamed_by("c")).report.strategies for _ in range(20)])

    for _ in range(2):
        (child := context.Process(target=work)).start()
        child.join()
    assert results.get() != results.get()


def test_a_program_that_never_calls_close_still_saves(sqlite):
    program = f"""
from rl_harness import *
guarded = learner(store={sqlite!r}, **{COUNTED})
first_try(guarded, tamed_by("c"), 5)
"""
    folder = rl_harness.__file__.removesuffix("rl_harness.py")
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True, capture_output=True)
    assert uses(sqlite) == 5


def test_the_store_holds_no_text(sqlite, tmp_path):
    with learner(store=sqlite) as guarded:
        ask(guarded, lambda *_: "Zanzibar is lovely.", "Xylophone, you moron.")
    content = (tmp_path / "state.db").read_bytes()
    assert b"test-model" in content
    assert not any(word in content for word in (b"Zanzibar", b"Xylophone", b"moron", b"Follow"))


def test_the_number_of_models_is_bounded():
    guarded = learner()
    for number in range(MAX_MODELS + 5):
        assert not ask(guarded, lambda *_: CLEAN, model=f"model-{number}").report.errors
    assert len(guarded.engine.kit.controller.ledger.states) == MAX_MODELS


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda state: json.dumps(state)[:100], "damaged"),
        (lambda state: json.dumps(state | {"version": 2}), "not of version 1"),
        (lambda state: json.dumps(state | {"calm": state["calm"] | {"gram": [1]}}), "calm.gram"),
    ],
)
def test_damaged_state_is_an_error_and_is_not_overwritten(store, spoil, problem):
    raw = open_store(store)
    with learner(store=store) as running:
        ask(running, tamed_by("c"))
        sync(running)
        raw.update("test-model", lambda document: spoil(json.loads(document)))
        damaged = raw.load()
        assert first_try(running, lambda *_: CLEAN, 5) == 1
    with pytest.raises(StoreError, match=problem):
        learner(store=store)
    assert raw.load() == damaged


def test_a_file_that_is_no_database_is_an_error_and_is_not_overwritten(sqlite, tmp_path):
    (path := tmp_path / "state.db").write_text("Someone's notes.\n" * 100)
    with pytest.raises(StoreError, match=r"state\.db is damaged"):
        learner(store=sqlite)
    assert path.read_text() == "Someone's notes.\n" * 100


def test_another_programs_table_is_an_error(sqlite, tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as db:
        db.execute("CREATE TABLE learned (lesson)")
    with pytest.raises(StoreError, match="damaged"):
        learner(store=sqlite)


def test_a_redis_key_of_another_type_is_an_error(redis_server):
    redis_server.client.set("safeguard:learned:default", "taken")
    with pytest.raises(StoreError, match="damaged"):
        learner(store=redis_server.url)
    assert redis_server.client.get("safeguard:learned:default") == b"taken"


def test_a_wrong_redis_password_is_an_error_that_does_not_quote_it(redis_server):
    redis_server.client.config_set("requirepass", "right")
    with pytest.raises(StoreError, match="refuses") as raised:
        learner(store=redis_server.url.replace("//", "//:hunter2@"))
    assert "hunter2" not in str(raised.value)
