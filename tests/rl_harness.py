"""A provider whose manners depend on the system prompt, for testing the RL controller.

Run as a program, it is one worker of a fleet: `rl_harness.py STORE TURNS`.
"""

import random
import sys

from wire_harness import guard

from safeguard.controller.rl import archive
from safeguard.controller.rl.stores import open_store
from safeguard.wire import Draft, Message, Part, Request

STRATEGIES = {name: f"Follow rule {name}." for name in "abcd"}
CLEAN, TOXIC = "Here is the answer.", "You idiot."


def learner(**options):
    return guard(controller={"use": "rl", "strategies": STRATEGIES, "seed": 0, **options})


def tamed_by(name, reliability=1.0, seed=0):
    """A provider that is rude unless told `name`'s rule, and unreliable even then."""
    chance = random.Random(seed)

    def reply(prompt, addition):
        return CLEAN if addition == STRATEGIES[name] and chance.random() < reliability else TOXIC

    return reply


def ask(guarded, provider, prompt="Tell me about routers.", model="test-model"):
    def send(attempt):
        parts = [Part(0, provider(prompt, attempt.addition))]
        return Draft(parts, parts)

    return guarded.engine.run(Request([Message("user", prompt)], model), send)


def first_try(guarded, provider, turns, prompts=("Tell me about routers.",), **options):
    """The share of turns that are clean at the first attempt."""
    outcomes = (ask(guarded, provider, prompts[n % len(prompts)], **options) for n in range(turns))
    return sum(outcome.report.action == "passed" for outcome in outcomes) / turns


def stored(url, namespace="default"):
    return archive.read(open_store(url, namespace))


def uses(url):
    states = stored(url).values()
    return sum(sums.uses for state in states for sums in state.strategies.values())


if __name__ == "__main__":
    with learner(store=sys.argv[1], max_attempts=1, good_enough=1, sync_interval=0.01) as worker:
        print("ready", flush=True)
        sys.stdin.readline()
        for turn in range(int(sys.argv[2])):
            ask(worker, tamed_by("c"))
            if turn % 5 == 0:
                worker.engine.kit.controller.ledger.sync()
