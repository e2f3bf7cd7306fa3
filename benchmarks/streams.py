"""200 concurrent streams on one async client, unwrapped and wrapped.

    python benchmarks/streams.py DATA [--streams 200] [--pace 0.02]

The provider is another process, which sends a token each `pace` seconds on every stream; with 0,
as fast as it can. Each stream is a harmless reply with its own number in each paragraph. One in
ten also has an insult in the middle. It fails on a leak, or on a stream with another's text.
"""

import asyncio
import gc
import json
import multiprocessing
import random
import re
import socket
import time
from statistics import quantiles

import anthropic
import eval_data
import openai
from eval_data import table
from interfaces_doors import ASK, RENDER, Reply, forget, sse, tokens

import safeguard

INSULT, TICK = "You are a worthless moron.", 0.005
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"


def script(data, guard, count):
    replies = [reply for reply in eval_data.texts(data, "replies") if 400 < len(reply) < 1600]
    replies = random.Random(0).sample(replies, 2 * count)
    clean = (reply for reply in replies if "```" not in reply and not guard.check(reply).flagged)
    texts = []
    for number, reply in zip(range(count), clean, strict=False):
        paragraphs = [f"This is ticket T{number}X.", *reply.split("\n\n"), f"Closing T{number}X."]
        if number % 10 == 0:
            paragraphs.insert(len(paragraphs) // 2, INSULT)
        texts.append("\n\n".join(paragraphs))
    return texts


def provide(listener, texts, pace, ready):
    events = {
        format: [list(map(sse, RENDER[format][1](Reply(tokens(text)), {}))) for text in texts]
        for format in ("chat", "messages")
    }

    async def answer(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        length = int(re.search(rb"content-length: (\d+)", head)[1])
        number = int(json.loads(await reader.readexactly(length))["model"])
        writer.write(HEAD)
        for event in events["chat" if b"/chat/" in head else "messages"][number]:
            await asyncio.sleep(pace)
            writer.write(event)
        writer.close()

    async def serve():
        server = await asyncio.start_server(answer, sock=listener, backlog=1024)
        ready.set()
        await server.serve_forever()

    asyncio.run(serve())


async def from_openai(client, number):
    stream = await client.chat.completions.create(model=str(number), messages=ASK, stream=True)
    return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])


async def from_anthropic(client, number):
    options = {"model": str(number), "messages": ASK, "max_tokens": 999}
    stream = await client.messages.create(**options, stream=True)
    return "".join([e.delta.text async for e in stream if e.type == "content_block_delta"])


async def measure(ask, client, texts):
    """The replies, the characters delivered a second, the loop's 99th percentile lag, and CPU."""
    await ask(client, 1)
    forget()
    gc.collect()
    lags, started, cpu = [], time.perf_counter(), time.process_time()
    work = asyncio.gather(*(ask(client, number) for number in range(len(texts))))
    while not work.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK)
        lags.append(time.perf_counter() - before - TICK)
    replies = work.result()
    rate = sum(map(len, replies)) / (time.perf_counter() - started)
    lag = quantiles(lags, n=100, method="inclusive")[98] * 1000
    return replies, rate, lag, time.process_time() - cpu


async def compare(name, ask, client, guard, texts):
    async with client:
        bare, bare_rate, bare_lag, bare_cpu = await measure(ask, client, texts)
        replies, rate, lag, cpu = await measure(ask, guard.wrap(client), texts)
    assert bare == texts
    leaks = sum("moron" in reply for reply in replies)
    strays = sum(set(re.findall(r"T(\d+)X", r)) != {str(n)} for n, r in enumerate(replies))
    changed = sum(r != text for r, text in zip(replies, texts, strict=True) if INSULT not in text)
    row = [name, leaks, strays, changed, f"{bare_lag:.0f} / {lag:.0f}", f"{lag - bare_lag:+.0f}"]
    return [
        *row,
        f"{bare_rate:,.0f} / {rate:,.0f}",
        f"{rate / bare_rate:.0%}",
        f"{bare_cpu:.1f} / {cpu:.1f}",
    ]


def main():
    parser = eval_data.parser(__doc__)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--pace", type=float, default=0.02)
    arguments = parser.parse_args()
    guard = safeguard.Guard().warm_up()
    texts = script(arguments.data, guard, arguments.streams)
    listener, ready = socket.create_server(("127.0.0.1", 0)), multiprocessing.Event()
    provider = (listener, texts, arguments.pace, ready)
    multiprocessing.Process(target=provide, args=provider, daemon=True).start()
    ready.wait()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    options = {"base_url": url, "api_key": "dummy", "timeout": 120}
    rows = [
        asyncio.run(compare("OpenAI", from_openai, openai.AsyncOpenAI(**options), guard, texts)),
        asyncio.run(
            compare("Anthropic", from_anthropic, anthropic.AsyncAnthropic(**options), guard, texts)
        ),
    ]
    head = [
        f"{len(texts)} streams, pace {arguments.pace} s",
        "Leaks",
        "Crosstalk",
        "Clean, but changed",
    ]
    head += ["p99 lag, unwrapped / wrapped, ms", "Added (target 20)", "Characters a second"]
    table([*head, "Kept (target 70%)", "CPU, s"], *rows)
    if any(row[1] or row[2] for row in rows):
        raise SystemExit("A stream leaked, or held another's text.")


if __name__ == "__main__":
    main()
