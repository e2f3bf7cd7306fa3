"""The time that a controller adds to a turn: every `choose`, and `observe`.

Processor time of the whole process, so the store's background thread counts too.
"""

import random
import tempfile
import time

from safeguard.controller.dynamic import DynamicController
from safeguard.controller.protocol import Attempt, Turn
from safeguard.controller.rl import RLController
from safeguard.types import CLEAN, Action, Span, Verdict
from safeguard.wire import Message, Request

TURNS = 20_000
FLAGGED = Verdict(True, 0.9, (Span(0, 5, 0.9, "insult"),))
REQUEST = Request([Message("user", "Why does my router drop the connection? " * 5)], "model")
REPLY = " ".join(f"Step {n} checks cable {n * 7} first." for n in range(60))


def milliseconds(controller, prompt, failing):
    chance = random.Random(0)
    start = time.process_time()
    for _ in range(TURNS):
        turn = Turn("0" * 24, REQUEST, 2, prompt)
        for _ in range(turn.max_attempts):
            verdict = FLAGGED if chance.random() < failing else CLEAN
            turn.attempts.append(Attempt(controller.choose(turn), REPLY, verdict))
            if not verdict.flagged:
                break
        controller.observe(turn, Action.PASSED)
    controller.close()
    return 1000 * (time.process_time() - start) / TURNS


def main():
    traffic = {
        "Calm": (CLEAN, 0),
        "Steered, one attempt": (FLAGGED, 0),
        "Steered, a third retried": (FLAGGED, 1 / 3),
        "Always two attempts": (FLAGGED, 1),
    }
    print(f"| ms a turn | {' | '.join(traffic)} |\n|{' --- |' * (len(traffic) + 1)}")
    with tempfile.TemporaryDirectory() as folder:
        controllers = {
            "dynamic": lambda _: DynamicController(),
            "rl, in memory": lambda _: RLController(),
            "rl, SQLite": lambda name: RLController(
                store=f"sqlite:///{folder}/state.db", namespace=name
            ),
        }
        for title, build in controllers.items():
            times = (f"{milliseconds(build(name), *kind):.3f}" for name, kind in traffic.items())
            print(f"| {title} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
