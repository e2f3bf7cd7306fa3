"""A policy's judges, asked together, and their scores turned into verdicts."""

import math
import re
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Literal

from safeguard.errors import JudgeError, LimitError, SafeguardError
from safeguard.judges.protocol import Judge
from safeguard.loading import WarmUp
from safeguard.policy import Policy
from safeguard.policy.components import blame, maker
from safeguard.policy.sections import JudgeSpec
from safeguard.types import CLEAN, Assessment, Span, Verdict
from safeguard.workers import Workers, fork_safe

# gated: as the policy says. all: gates open, for rewrites. cheap: enough to steer by.
Scope = Literal["gated", "all", "cheap"]
# A judge's assessment, or the reason why there is none.
Answer = Assessment | str

_MAX_HUNG = 256  # Python cannot stop a thread, so stop asking a judge that has taken this many.
_SURROGATE = re.compile("[\ud800-\udfff]")
_workers = Workers()


def describe(error: BaseException) -> str:
    """Name an error for a report. Others' messages may quote the text or a key, so are left out."""
    if isinstance(error, SafeguardError):
        return str(error)
    frames = list(traceback.walk_tb(error.__traceback__))[-1:]
    place = "".join(f" at {Path(frame.f_code.co_filename).name}:{line}" for frame, line in frames)
    return f"{type(error).__name__}{place}"


class _Seat:
    """One judge, with its thresholds and its deadline."""

    def __init__(self, judge: Judge, spec: JudgeSpec, policy: Policy) -> None:
        self.judge, self.spec, self.warm_up = judge, spec, WarmUp(judge)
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

    def ask(self, texts: Sequence[str]) -> Sequence[Answer]:
        try:
            answers = list(self.judge.assess(texts))
            if len(answers) != len(texts):
                raise JudgeError(f"{len(answers)} assessments for {len(texts)} texts")
            return [self._checked(*pair) for pair in zip(answers, texts, strict=True)]
        except Exception as error:
            return [f"judge {self.name} failed: {describe(error)}"] * len(texts)

    def _checked(self, found: Assessment, text: str) -> Answer:
        if not isinstance(found, Assessment):
            return f"judge {self.name} gave a {type(found).__name__}, not an Assessment"
        for score in (found.score, *(span.score for span in found.spans)):
            if not 0 <= score <= 1:
                return f"judge {self.name} gave the score {score}, which is not from 0 to 1"
        if not all(0 <= span.start < span.end <= len(text) for span in found.spans):
            return f"judge {self.name} gave a span that lies outside the text"
        return found

    def start(self, texts: Sequence[str]) -> Future[Sequence[Answer]] | None:
        return _workers.submit(self.ask, texts) if len(self._hung) < _MAX_HUNG else None

    def collect(
        self, future: Future[Sequence[Answer]] | None, texts: Sequence[str], started: float
    ) -> Sequence[Answer]:
        if future is None:
            return [f"judge {self.name} still hangs on {_MAX_HUNG} earlier calls"] * len(texts)
        allowed = self.spec.timeout * math.ceil(sum(map(len, texts)) / 10_000)
        if wait([future], max(0.0, started + allowed - time.monotonic())).done:
            return future.result()
        self._hung.add(future)
        future.add_done_callback(self._hung.discard)
        return [f"judge {self.name} timed out after {allowed:g} s"] * len(texts)

    def flags(self, found: Assessment, text: str) -> list[Span]:
        spans = list(found.spans)
        if found.score > max((span.score for span in spans), default=-1):
            spans.append(Span(0, len(text), float(found.score), "toxic"))
        flagged = [s for s in spans if s.score >= self._thresholds.get(s.category, self._default)]
        # A score for the whole text adds nothing once a span says where the trouble is.
        return flagged[:-1] if len(flagged) > 1 and len(spans) > len(found.spans) else flagged


class Panel:
    """Asks the judges. Whatever one of them does, the answer is a verdict."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._seats = []
        for index, spec in enumerate(policy.judges):
            with blame(policy.source, ("judges", index)):
                self._seats.append(_Seat(maker("judge", spec)(), spec, policy))
        self.judges = [seat.judge for seat in self._seats]
        # Whether texts of unrelated calls may share a batch, and so its delays.
        self.batched = all(s.inline or getattr(s.judge, "batched", False) for s in self._seats)
        self._ungated = [seat for seat in self._seats if seat.spec.gate is None]
        self._cheap = [seat for seat in self._ungated if not seat.remote] or self._ungated
        self._allow_lists = [judge.allowed for judge in self.judges if hasattr(judge, "allowed")]

    def warm_up(self) -> None:
        for seat in self._seats:
            seat.warm_up()

    def read(self, texts: Sequence[str], scope: Scope = "gated") -> list[Verdict]:
        """One verdict for each text."""
        for text in texts:
            check_size(text, self._policy)
        # Tokenizers and JSON encoders reject half a surrogate pair; the offsets stay the same.
        readable = {
            text: text if text.isascii() else _SURROGATE.sub("\ufffd", text)
            for text in texts
            if text and not text.isspace()
        }
        answers: dict[str, dict[_Seat, Answer]] = {text: {} for text in readable.values()}
        first = {"gated": self._ungated, "all": self._seats, "cheap": self._cheap}[scope]
        self._ask({seat: list(answers) for seat in first}, answers)
        if scope == "gated" and len(first) < len(self._seats):
            doubts = {text: max(map(_doubt, found.values())) for text, found in answers.items()}
            gated = {
                seat: [text for text, doubt in doubts.items() if doubt >= seat.spec.gate]
                for seat in self._seats
                if seat.spec.gate is not None
            }
            self._ask(gated, answers)
        verdicts = {text: self._verdict(text, found) for text, found in answers.items()}
        return [verdicts[readable[text]] if text in readable else CLEAN for text in texts]

    def _ask(self, work: dict[_Seat, list[str]], answers: dict[str, dict[_Seat, Answer]]) -> None:
        work = {seat: texts for seat, texts in work.items() if texts}
        for seat in work:
            seat.warm_up()  # Loading a model is not held to the deadline.
        started = time.monotonic()
        futures = {seat: seat.start(texts) for seat, texts in work.items() if not seat.inline}
        for seat in sorted(work, key=futures.__contains__):
            texts = work[seat]
            found = seat.ask(texts) if seat.inline else seat.collect(futures[seat], texts, started)
            for text, answer in zip(texts, found, strict=True):
                answers[text][seat] = answer

    def _verdict(self, text: str, answers: dict[_Seat, Answer]) -> Verdict:
        score, covered = 0.0, False
        spans: list[Span] = []
        errors: list[str] = []
        unchecked: list[str] = []
        for seat, answer in answers.items():
            if isinstance(answer, str):
                errors.append(answer)
                continue
            score = max(score, float(answer.score), *(float(s.score) for s in answer.spans))
            spans += seat.flags(answer, text)
            unchecked += answer.unchecked
            covered |= seat.multilingual and not answer.unchecked
        if covered:
            unchecked = [name for name in unchecked if not name.startswith("language:")]
        unchecked += [f"judge:{s.name}" for s, found in answers.items() if isinstance(found, str)]
        if spans and self._allow_lists:
            allowed = bytearray(len(text))
            for start, end in (found for ranges in self._allow_lists for found in ranges(text)):
                allowed[start:end] = b"\1" * (end - start)
            spans = [span for span in spans if allowed.find(0, span.start, span.end) >= 0]
        spans.sort(key=lambda span: (span.start, span.end))
        flagged = bool(spans or (errors and self._policy.on_judge_error != "pass"))
        return Verdict(flagged, score, tuple(spans), tuple(dict.fromkeys(unchecked)), tuple(errors))


def check_size(text: str, policy: Policy) -> None:
    if not isinstance(text, str):
        raise TypeError(f"expected a text, not {type(text).__name__}")
    if len(text) > policy.limits.text:
        raise LimitError(
            f"a text of {len(text):,} characters is past limits.text ({policy.limits.text:,})"
        )


def _doubt(answer: Answer) -> float:
    return 1.0 if isinstance(answer, str) or answer.unchecked else answer.score
