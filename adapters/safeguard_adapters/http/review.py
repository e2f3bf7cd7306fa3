"""Judging what cannot be asked for again: stored replies, batch results, files and errors."""

import codecs
import contextlib
import json
import re
import uuid

from safeguard.errors import SafeguardError, UnguardedError, WithheldError
from safeguard.loop.engine import Engine
from safeguard.types import Action, Report
from safeguard.wire import Draft, Kind, Outcome, Part, Request, add_usage
from safeguard_adapters.formats.slots import Json, blanked, other_slots
from safeguard_adapters.formats.stored import Finder, batch_line
from safeguard_adapters.http.responses import Response, decode, with_json
from safeguard_adapters.http.routes import WITHOUT_MODEL
from safeguard_adapters.http.sse import Lines
from safeguard_adapters.modes import twin

_BLANK = codecs.BOM_UTF8 + b" \t\r\n"
_RESULT = re.compile(rb'"(response|result)"\s*:\s*{')


def _is_object(start: bytes) -> bool:
    return start.lstrip(_BLANK).startswith(b"{")


class Reviewer:
    """Judges the replies in one HTTP response, and sums them up in one report."""

    def __init__(self, engine: Engine, is_async: bool) -> None:
        self._engine, self._observing = engine, engine.policy.mode == "observe"
        self._review = twin(engine, "review", is_async)
        self._drive = twin(engine, "drive", is_async)
        self._lines = Lines()
        self._is_jsonl: bool | None = None
        self.report = Report(uuid.uuid4().hex)

    async def page(self, content: bytes, find: Finder) -> Json | None:
        """The object or page of objects with its replies repaired, or None if none changed."""
        data = await self._repaired(content, find)
        self.report.finished = True
        return data

    async def _repaired(self, content: bytes, find: Finder) -> Json | None:
        changed = False
        try:
            for stored in find(data := decode(content)):
                call = stored.format({})
                draft = call.draft(stored.data)
                structured = stored.alone and call.answer_kind is Kind.JSON
                outcome = await self._review(draft, Request(structured=structured))
                self._count(outcome.report)
                if call.finish(outcome) is not None:
                    stored.save()
                    changed = True
        except UnguardedError:
            if not self._observing:
                raise
            self._count(Report(self.report.id, unchecked=["format"], enforced=False))
        return data if changed else None

    async def batch(self, chunk: bytes | None) -> list[bytes]:
        """The checked bytes for the next chunk of a download. Other kinds of file pass through."""
        if self._is_jsonl is None and chunk and chunk.lstrip(_BLANK):
            self._is_jsonl = _is_object(chunk)
        if self._is_jsonl:
            checked = [await self._line(line) for line in self._lines.feed(chunk)]
        else:
            checked = [chunk] if chunk else []
        if chunk is None:
            self.report.finished = True
            if not self.report.attempts:
                self.report.unchecked.append("file")
        return checked

    async def _line(self, line: bytes) -> bytes:
        # A result names its request. Any other line is one of the user's own, which stays as it is.
        if not (b'"custom_id"' in line and _RESULT.search(line) and _is_object(line)):
            return line
        if (result := await self._repaired(line, batch_line)) is None:
            return line
        return json.dumps(result).encode() + line[len(line.rstrip(b"\r\n")) :]

    async def file(self, content: bytes) -> Report:
        """Judge a file that a model's code wrote. A stand-in text would corrupt it, so raise."""
        try:
            draft = Draft(
                None, [Part("file", content.decode(json.detect_encoding(content)), Kind.DATA)]
            )
        except UnicodeDecodeError:
            draft = Draft(None, [], unchecked=["file"])
        outcome: Outcome[None] = await self._review(draft)
        if outcome.changes:
            raise WithheldError(
                "this file was withheld; to read it unguarded, use safeguard.unwrap(client)",
                outcome.report,
            )
        return outcome.report

    async def error(self, response: Response) -> Response | None:
        """The error less its flagged text, if it has any: providers quote a failed generation."""
        if self._observing or response.status_code in WITHOUT_MODEL:
            return None
        try:
            data = decode(response.content)
        except UnguardedError:
            data = {"error": {"message": response.text}}
        slots = list(other_slots(data, ("code", "param"), erase=blanked))
        flagged = slots  # The provider's error matters more to the caller than a judge's would.
        with contextlib.suppress(SafeguardError):
            verdicts = await self._drive(self._engine.checking([s.part.text for s in slots]))
            flagged = [s for s, verdict in zip(slots, verdicts, strict=True) if verdict.flagged]
        for slot in flagged:
            slot.drop()
        return with_json(response, data) if flagged else None

    def _count(self, report: Report) -> None:
        total = self.report
        if not total.attempts:
            total.id = report.id
        total.attempts = 1
        total.action = max(total.action, report.action, key=list(Action).index)
        total.score = max(total.score, report.score)
        total.reason = total.reason or report.reason
        total.enforced = report.enforced
        total.edits += report.edits
        for name in "unchecked", "categories", "errors":
            setattr(total, name, list(dict.fromkeys(getattr(total, name) + getattr(report, name))))
        total.timings = add_usage(total.timings, report.timings)
        total.usage = add_usage(total.usage, report.usage)
