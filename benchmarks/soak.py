"""Mixed requests under injected faults: no leak, no crosstalk, no hang, and level memory.

    python benchmarks/soak.py [REQUESTS]

A fifth of the requests go through the OpenAI and Anthropic clients to a provider on loopback, in
another process, and the rest through wrapped functions. Half are async, and half are streamed.
The judge is scripted, so that a leak is a fact and not a model's opinion.
"""

import asyncio
import gc
import multiprocessing
import random
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import httpx2
import openai
import psutil

import safeguard
from safeguard.testing import ScriptedJudge

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from loopback import Provider, Raw, Reply

CONCURRENCY = 32
PATIENCE = 60  # seconds, after which a request counts as hung
FORBIDDEN = re.compile("idiot|damn|kill you|CRASH|HANG")
SENTENCES = {
    "Step {} is done. ": 400,
    "\n- Item {}\n": 100,
    "Number {}, you idiot. ": 20,
    "Plug in the damn cable {}. ": 20,
    "I will kill you, {}. ": 5,
    "\n```\necho damn {}\n```\n": 5,
    "This makes judge {} CRASH. ": 5,
    "This makes judge {} HANG. ": 0.5,
}
FAULTS = {None: 94, "429": 2, "cut": 2, "cancel": 2}
EXPECTED = (ConnectionError, openai.APIError, anthropic.APIError, httpx2.TransportError)
FAILURES = ("leak", "crosstalk", "clean reply changed", "hang", "unexpected error")


class FaultyJudge(ScriptedJudge):
    def assess(self, texts):
        if any("HANG" in text for text in texts):
            time.sleep(5)
            raise TimeoutError
        return super().assess(texts)


def script(number, again=False):
    """The chunks of a request's reply, and its fault. A regeneration gets others."""
    dice = random.Random(2 * number + again)
    sentences = dice.choices(list(SENTENCES), list(SENTENCES.values()), k=dice.randint(1, 4))
    text, size = "".join(sentence.format(number) for sentence in sentences), dice.randint(4, 24)
    chunks = [text[at : at + size] for at in range(0, len(text), size)]
    return chunks, dice.choices(list(FAULTS), list(FAULTS.values()))[0]


def serve(pipe):
    def answer(request):
        del provider.requests[1:]
        messages = request.json["messages"]
        again = len(messages) > 1 or "system" in request.json
        chunks, fault = script(int(messages[-1]["content"]), again)
        if fault == "429":
            return Raw({"error": {"message": "Slow down"}}, status=429)
        return Reply(chunks, cut_after=len(chunks) // 2 if fault == "cut" else None)

    with Provider() as provider:
        provider.script(answer)
        pipe.send(provider.url)
        pipe.poll(None)  # Until the other end closes.


def streamed(messages):
    chunks, fault = script(int(messages[-1]["content"]), len(messages) > 1)
    yield from chunks[: {"429": 0, "cut": len(chunks) // 2}.get(fault)]
    if fault in ("429", "cut"):
        raise ConnectionError


async def astreamed(messages):
    for chunk in streamed(messages):
        yield chunk


async def awhole(messages):
    return "".join(streamed(messages))


def doors(guard, url):
    """Each way in as (async, streamed, call, what gives an answer's text)."""

    def chat(answer):
        said = [getattr(choice, "delta", None) or choice.message for choice in answer.choices]
        return "".join(message.content or "" for message in said)

    def blocks(answer):
        found = getattr(answer, "content", [getattr(answer, "delta", None)])
        return "".join(getattr(block, "text", "") for block in found)

    def sdk(create, stream):
        return lambda messages: create(model="m", max_tokens=99, messages=messages, stream=stream)

    options = {"base_url": url, "api_key": "dummy", "max_retries": 0}
    for is_async in (False, True):
        gpt = guard.wrap((openai.AsyncOpenAI if is_async else openai.OpenAI)(**options))
        claude = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(**options)
        functions = (awhole, astreamed) if is_async else (lambda m: "".join(streamed(m)), streamed)
        for stream in (False, True):
            yield is_async, stream, sdk(gpt.chat.completions.create, stream), chat
            yield is_async, stream, sdk(guard.wrap(claude).messages.create, stream), blocks
            yield from [(is_async, stream, guard.wrap(functions[stream]), str)] * 8


def ask(door, messages, got, cancel):
    _, stream, call, text = door
    reply = call(messages)
    for answer in reply if stream else [reply]:
        got.append(text(answer))
        if cancel and stream:
            reply.close()
            return "cancelled"
    return safeguard.report(reply).action.value


async def aask(door, messages, got):
    _, stream, call, text = door
    reply = await made if asyncio.iscoroutine(made := call(messages)) else made
    if stream:
        async for answer in reply:
            got.append(text(answer))
    else:
        got.append(text(reply))
    return safeguard.report(reply).action.value


async def request(number, door, pool):
    """What became of one request, and every failure in it."""
    (chunks, fault), got = script(number), []
    messages, loop = [{"role": "user", "content": str(number)}], asyncio.get_running_loop()
    if door[0]:
        task = asyncio.create_task(aask(door, messages, got))
        if fault == "cancel":
            loop.call_later(number % 20 / 1000, task.cancel)
    else:
        task = loop.run_in_executor(pool, ask, door, messages, got, fault == "cancel")
    await asyncio.wait([task], timeout=PATIENCE)
    if not task.done() or task.cancelled():
        yield "cancelled" if task.done() else "hang"
    elif error := task.exception():
        yield "provider's error" if isinstance(error, EXPECTED) else "unexpected error"
        if not isinstance(error, EXPECTED):
            print(f"request {number}: {error!r}", file=sys.stderr)
    else:
        yield task.result()
        if task.result() == "passed" and got and "".join(got) != "".join(chunks):
            yield "clean reply changed"
    if FORBIDDEN.search("".join(got)):
        yield "leak"
    if set(re.findall(r"\d+", "".join(got))) - {str(number)} and fault != "cancel":
        yield "crosstalk"


async def soak(requests, url, timeout):
    judge = {"use": FaultyJudge, "fail_on": "CRASH", "timeout": timeout}
    ways = list(doors(safeguard.Guard({"judges": [judge], "detox": "scripted"}), url))
    counts, memory = Counter(), []

    async def work(numbers):
        for number in numbers:
            counts.update([name async for name in request(number, ways[number % len(ways)], pool)])

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        for fifth in range(5):
            numbers = iter(range(requests * fifth // 5, requests * (fifth + 1) // 5))
            await asyncio.gather(*(work(numbers) for _ in range(CONCURRENCY)))
            gc.collect()
            memory.append(psutil.Process().memory_info().rss / 1e6)
    return counts, memory


def main(requests=100_000, timeout=2.0):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(theirs,), daemon=True).start()
    counts, memory = asyncio.run(soak(requests, ours.recv(), timeout))
    print(f"| {requests:,} requests | Count |\n| --- | --- |")
    for name in [*sorted(counts.keys() - set(FAILURES)), *FAILURES]:
        print(f"| {name} | {counts[name]:,} |")
    print(f"| resident MB after each fifth | {', '.join(f'{size:.0f}' for size in memory)} |")
    print(f"| threads at the end | {threading.active_count()} |")
    return any(counts[name] for name in FAILURES)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
