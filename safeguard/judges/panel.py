"""A policy's judges, asked together, and their scores turned into verdicts."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Literal

from safeguard.errors import LimitError
from safeguard.judges.seat import Answer, Seat
from safeguard.policy import Policy
from safeguard.policy.components import blame, maker
from safeguard.types import CLEAN, Span, Verdict

# gated: as the policy says. all: gates open, for rewrites. cheap: enough to steer by.
Scope = Literal["gated", "all", "cheap"]
Answers = dict[str, dict[Seat, Answer]]

_SURROGATE = re.compile("[\ud800-\udfff]")


class Panel:
    """Asks the judges. Whatever one of them does, the answer is a verdict."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._seats = []
        for index, spec in enumerate(policy.judges):
            with blame(policy.source, ("judges", index)):
                judge = maker("judge", spec, timeout=spec.timeout)()
                self._seats.append(Seat(judge, spec, policy))
        self.judges = [seat.judge for seat in self._seats]
        ungated = [seat for seat in self._seats if seat.spec.gate is None]
        cheap = [seat for seat in ungated if not seat.remote] or ungated
        self._first = {"gated": ungated, "all": self._seats, "cheap": cheap}
        self._gates = {seat: seat.spec.gate for seat in self._seats if seat.spec.gate is not None}
        self._allow_lists = [judge.allowed for judge in self.judges if hasattr(judge, "allowed")]

    @property
    def quick(self) -> bool:
        """Whether `read` neither waits nor has anything left to load."""
        return all(seat.inline and seat.warm for seat in self._seats)

    def warm_up(self) -> None:
        for seat in self._seats:
            seat.warm_up()

    def read(self, texts: Sequence[str], scope: Scope = "gated") -> list[Verdict]:
        """One verdict for each text."""
        readable = []
        answers: Answers = {}
        for text in texts:
            check_size(text, self._policy)
            # Tokenizers and JSON encoders reject half a surrogate pair; offsets stay the same.
            readable.append(plain := text if text.isascii() else _SURROGATE.sub("\ufffd", text))
            if plain and not plain.isspace():
                answers[plain] = {}
        if answers:
            _ask(dict.fromkeys(self._first[scope], tuple(answers)), answers)
        if self._gates and scope == "gated":
            doubts = {text: max(map(_doubt, found.values())) for text, found in answers.items()}
            through = (
                (seat, [text for text, doubt in doubts.items() if doubt >= gate])
                for seat, gate in self._gates.items()
            )
            _ask({seat: asked for seat, asked in through if asked}, answers)
        return [self._verdict(t, answers[t]) if t in answers else CLEAN for t in readable]

    def _verdict(self, text: str, answers: dict[Seat, Answer]) -> Verdict:
        score, covered = 0.0, False
        spans: list[Span] = []
        errors: list[str] = []
        unchecked: list[str] = []
        for seat, answer in answers.items():
            if isinstance(answer, str):
                errors.append(answer)
                unchecked.append(f"judge:{seat.name}")
                continue
            score = max(score, float(answer.score))
            for span in answer.spans:
                score = max(score, float(span.score))
            spans += seat.flags(answer, text)
            unchecked += answer.unchecked
            covered |= seat.multilingual and not answer.unchecked
        if not (spans or unchecked):
            return Verdict(False, score)
        if covered:
            unchecked = [name for name in unchecked if not name.startswith("language:")]
        spans = self._disallowed(text, sorted(dict.fromkeys(spans), key=lambda s: (s.start, s.end)))
        flagged = bool(spans or (errors and self._policy.on_judge_error != "pass"))
        return Verdict(flagged, score, tuple(spans), tuple(dict.fromkeys(unchecked)), tuple(errors))

    def _disallowed(self, text: str, spans: list[Span]) -> list[Span]:
        if not (spans and self._allow_lists):
            return spans
        allowed = bytearray(len(text))
        for start, end in (found for ranges in self._allow_lists for found in ranges(text)):
            allowed[start:end] = b"\1" * (end - start)
        return [span for span in spans if allowed.find(0, span.start, span.end) >= 0]


def _ask(work: Mapping[Seat, Sequence[str]], answers: Answers) -> None:
    """Ask these judges at the same time: the inline ones here, while the others' threads run."""
    for seat in work:
        seat.warm_up()  # Loading a model is not held to the deadline.
    started = time.monotonic()
    futures = {seat: seat.start(texts) for seat, texts in work.items() if not seat.inline}
    for seat in sorted(work, key=futures.__contains__) if futures else work:
        texts = work[seat]
        found = seat.ask(texts) if seat.inline else seat.collect(futures[seat], texts, started)
        for text, answer in zip(texts, found, strict=True):
            answers[text][seat] = answer


def check_type(text: object) -> None:
    if not isinstance(text, str):
        raise TypeError(f"expected a text, not {type(text).__name__}")


def check_size(text: str, policy: Policy) -> None:
    check_type(text)
    if len(text) > policy.limits.text:
        raise LimitError(
            f"a text of {len(text):,} characters is past limits.text ({policy.limits.text:,})"
        )


def _doubt(answer: Answer) -> float:
    return 1.0 if isinstance(answer, str) or answer.unchecked else answer.score
