"""One judge of a policy, with its thresholds and its deadline."""

import inspect
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait

from safeguard.errors import JudgeError, PolicyError, describe
from safeguard.judges.protocol import Judge
from safeguard.policy import Policy
from safeguard.policy.sections import JudgeSpec
from safeguard.types import Assessment, Span
from safeguard.workers import Workers, fork_safe

# A judge's assessment, or the reason why there is none.
Answer = Assessment | str

_MAX_HUNG = 256  # Python cannot stop a thread, so stop asking a judge that has taken this many.
# One `timeout` is allowed for so many characters or, where each is a request, so many texts.
_CHARACTERS, _REMOTE_TEXTS = 10_000, 8
_workers = Workers()


class Seat:
    """Whatever the judge does, each text gets an answer."""

    def __init__(self, judge: Judge, spec: JudgeSpec, policy: Policy) -> None:
        if inspect.iscoroutinefunction(judge.assess):
            raise PolicyError("`assess` must be a plain `def`; async calls run it on a thread")
        self.judge, self.spec, self.warm = judge, spec, False
        self.name = spec.use if isinstance(spec.use, str) else type(judge).__name__
        self.remote: bool = getattr(judge, "remote", False)
        self.inline: bool = getattr(judge, "inline", False)
        self.multilingual: bool = getattr(judge, "multilingual", self.remote)
        rules = policy.categories.items()
        self._default = math.inf if spec.threshold is None else spec.threshold
        self._thresholds = {
            **{n: r.threshold for n, r in rules if r.threshold is not None and self._default <= 1},
            **spec.categories,
            **{name: math.inf for name, rule in rules if rule.action == "allow"},
        }
        fork_safe(self)

    def reset(self) -> None:
        self._hung: set[Future[Sequence[Answer]]] = set()

    def warm_up(self) -> None:
        if not self.warm and hasattr(self.judge, "warm_up"):
            self.judge.warm_up()
        self.warm = True

    def ask(self, texts: Sequence[str]) -> Sequence[Answer]:
        try:
            answers = list(self.judge.assess(list(texts)))
            if len(answers) != len(texts):
                raise JudgeError(f"{len(answers)} assessments for {len(texts)} texts")
            return list(map(self._checked, answers, texts))
        except Exception as error:
            return [f"judge {self.name} failed: {describe(error)}"] * len(texts)

    def _checked(self, found: Assessment, text: str) -> Answer:
        if not isinstance(found, Assessment):
            return f"judge {self.name} gave a {type(found).__name__}, not an Assessment"
        if not found.spans and 0 <= found.score <= 1:
            return found
        for score in (found.score, *(span.score for span in found.spans)):
            if not 0 <= score <= 1:
                return f"judge {self.name} gave the score {score}, which is not from 0 to 1"
        for span in found.spans:
            if not 0 <= span.start < span.end <= len(text):
                return f"judge {self.name} gave a span that lies outside the text"
        return found

    def start(self, texts: Sequence[str]) -> Future[Sequence[Answer]] | None:
        return _workers.submit(self.ask, texts) if len(self._hung) < _MAX_HUNG else None

    def collect(
        self, future: Future[Sequence[Answer]] | None, texts: Sequence[str], started: float
    ) -> Sequence[Answer]:
        if future is None:
            return [f"judge {self.name} still hangs on {_MAX_HUNG} earlier calls"] * len(texts)
        rounds = max(sum(map(len, texts)) / _CHARACTERS, self.remote * len(texts) / _REMOTE_TEXTS)
        allowed = self.spec.timeout * math.ceil(rounds)
        if wait([future], max(0.0, started + allowed - time.monotonic())).done:
            return future.result()
        self._hung.add(future)
        future.add_done_callback(self._hung.discard)
        return [f"judge {self.name} timed out after {allowed:g} s"] * len(texts)

    def flags(self, found: Assessment, text: str) -> list[Span]:
        """The spans that reach their thresholds. A score that no span explains covers the text."""
        thresholds, default = self._thresholds, self._default
        flagged = [s for s in found.spans if s.score >= thresholds.get(s.category, default)]
        if flagged or found.score < thresholds.get("toxic", default):
            return flagged
        if any(span.score >= found.score for span in found.spans):
            return []
        return [Span(0, len(text), float(found.score), "toxic")]
