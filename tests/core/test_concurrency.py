import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from wire_harness import SAFE, Model, guard, released, request

import safeguard.loop.repair
from safeguard import LimitError
from safeguard.testing import ScriptedJudge
from safeguard.wire import Event, Part
from safeguard.workers import leave_event_loop

TEXTS = [f"Reply {n}. " + ["Fine.", "The damn cable.", "You idiot."][n % 3] for n in range(50)]


class Held(ScriptedJudge):
    """Waits to be let go, and records its batches."""

    batched = True

    def __init__(self, **options):
        super().__init__(**options)
        self.entered, self.go, self.batches = threading.Event(), threading.Event(), []

    def assess(self, texts):
        self.batches.append(list(texts))
        self.entered.set()
        assert self.go.wait(5)
        return super().assess(texts)


async def queue_up(used, judge, texts):
    """One call that occupies the judge, and the rest waiting behind it."""
    tasks = [asyncio.create_task(used.acheck(texts[0]))]
    await asyncio.to_thread(judge.entered.wait, 5)
    tasks += [asyncio.create_task(used.acheck(text)) for text in texts[1:]]
    await asyncio.sleep(0)
    return tasks


def test_sixteen_threads_get_what_a_serial_run_gets():
    used = guard()
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(used.detox, TEXTS * 4)) == used.detox_many(TEXTS * 4)


@pytest.mark.parametrize("batched", [False, True])
async def test_fifty_interleaved_streams_each_get_their_own_text(batched):
    judge = ScriptedJudge()
    judge.batched = batched
    used = guard(judges=[judge])

    async def read(text):
        stream = await used.engine.astream(request("Hi"), Model(list(text)).astream)
        return released([output async for output in stream])[0]

    assert await asyncio.gather(*map(read, TEXTS)) == [used.detox(text).text for text in TEXTS]


async def test_calls_that_wait_share_a_batch_while_the_loop_runs_on():
    used = guard(judges=[judge := Held()])
    tasks = await queue_up(used, judge, TEXTS)
    tasks.pop().cancel()
    await asyncio.sleep(0.01)
    judge.go.set()
    assert [v.flagged for v in await asyncio.gather(*tasks)] == [n % 3 > 0 for n in range(49)]
    assert judge.batches == [TEXTS[:1], TEXTS[1:-1]]


async def test_one_calls_text_does_not_fail_the_rest_of_its_batch():
    used = guard(judges=[judge := Held(fail_on="boom")], limits={"text": 20})
    tasks = await queue_up(used, judge, ["First", "boom", "Fine", "x" * 21])
    judge.go.set()
    _, failed, fine, long = await asyncio.gather(*tasks, return_exceptions=True)
    assert failed.errors and not fine.flagged and isinstance(long, LimitError)


async def test_a_full_queue_refuses_at_once_and_then_recovers():
    used = guard(judges=[judge := Held()], limits={"queue": 3})
    tasks = await queue_up(used, judge, TEXTS[:3])
    with pytest.raises(LimitError, match=r"limits\.queue \(3\)"):
        await used.acheck("One more")
    judge.go.set()
    await asyncio.gather(*tasks)
    assert (await used.adetox("Idiot.")).text == SAFE


async def test_loading_and_work_on_a_long_text_stay_off_the_event_loop(monkeypatch):
    threads, split = [], safeguard.loop.repair.split

    def note(*arguments):
        threads.append(threading.current_thread())
        return split(*arguments) if arguments else None

    judge = ScriptedJudge()
    judge.warm_up, judge.inline = note, True
    monkeypatch.setattr(safeguard.loop.repair, "split", note)
    assert (await guard(judges=[judge]).adetox("Fine. " * 5000 + "Idiot.")).action == "rewritten"
    assert len(threads) == 2 and threading.current_thread() not in threads


class Inline(ScriptedJudge):
    """Takes a millisecond, and records the threads that it ran on."""

    inline = True

    def __init__(self):
        super().__init__()
        self.threads = []

    def assess(self, texts):
        if "Slow." in texts:
            leave_event_loop()
        self.threads += [threading.current_thread()] * len(texts)
        time.sleep(0.001)
        return super().assess(texts)


async def test_the_event_loop_judges_only_short_texts_and_few_in_one_turn():
    used, here = guard(judges=[judge := Inline()]).warm_up(), threading.current_thread()
    for text in "fine " * 100, "So. " * 20, "🙂" * 100, "Slow.", "Fine.":
        assert not (await used.acheck(text)).flagged
    assert [thread is here for thread in judge.threads] == [False] * 4 + [True]
    await asyncio.sleep(0)
    assert await asyncio.gather(*map(used.acheck, TEXTS)) == guard().check_many(TEXTS)
    assert 1 <= judge.threads[5:].count(here) <= 2


async def test_sync_calls_work_inside_a_running_loop():
    assert guard().detox("The damn cable.").text == "The cable."


def test_sentences_that_arrive_together_are_judged_together():
    judge = Held()
    judge.go.set()
    burst = [
        Event(None, [Part(0, f"{text} ")], more=text != "D.") for text in ["A!", "B!", "C!", "D."]
    ]
    stream = guard(judges=[judge], controller="none").engine.stream(request(), Model(burst).stream)
    assert released(stream) == {0: "A! B! C! D. "}
    assert judge.batches == [["A!", "B!", "C!"], ["D."]]
