"""The default limits, in a process whose memory and processor time are capped."""

import subprocess
import sys

PROGRAM = """
import asyncio, itertools, resource, safeguard

guard = safeguard.Guard().warm_up()
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def endless(first, chunk):
    return list(guard.wrap(lambda _: itertools.chain([first], itertools.repeat(chunk)))("Hi"))


async def flood():
    await asyncio.gather(*(guard.acheck(f"Hello, {n}.") for n in range(5000)))


huge = "Hello there. " * 4_000_000
for attempt in (
    lambda: guard.check(huge),
    lambda: guard.wrap(lambda _: huge)("Hi"),
    lambda: endless("", "Hello there, my friend. " * 40),
    lambda: endless("", " " * 1000),
    lambda: guard.detox('{"a":' * 300_000),
    lambda: guard.detox("[" * 1_000_000 + '"a"'),
    lambda: asyncio.run(flood()),
):
    try:
        attempt()
    except safeguard.LimitError as error:
        print(str(error).partition("limits.")[2].split()[0])
"""


def test_input_far_past_each_limit_is_refused_by_that_limits_name():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    expected = ["text", "text", "text", "held_text", "json_depth", "json_depth", "queue"]
    assert (done.returncode, done.stdout.split()) == (0, expected), done.stderr
