"""Judging what cannot be asked for again: stored replies, batch results, files and errors."""

import codecs
import contextlib
import json
import uuid
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from safeguard.errors import SafeguardError, UnguardedError, WithheldError
from safeguard.types import Action, Report
from safeguard.wire import Draft, Kind, Outcome, Part, add_usage
from safeguard_adapters.formats.slots import blanked, other_slots
from safeguard_adapters.formats.stored import Stored, batch_line
from safeguard_adapters.http.responses import Response, decode, with_json
from safeguard_adapters.http.sse import Lines

# These come before any model has run.
_WITHOUT_MODEL = (401, 403, 404, 429)


class Reviewer:
    """Judges the replies in one HTTP response, and sums them up in one report."""

    def __init__(self, review: Callable[[Draft[Any]], Awaitable[Outcome[Any]]]) -> None:
        self._review = review
        self._lines = Lines()
        self._is_jsonl: bool | None = None
        self.report = Report(uuid.uuid4().hex)

    async def replies(self, found: Iterable[Stored]) -> bool:
        """Repair each reply in place, and say whether any changed."""
        changed = False
        for stored in found:
            call = stored.format({})
            outcome = await self._review(call.draft(stored.data))
            self._count(outcome.report)
            if call.finish(outcome) is not None:
                stored.save()
                changed = True
        return changed

    async def batch(self, chunk: bytes | None) -> list[bytes]:
        """The checked bytes for the next chunk of a download. Other kinds of file pass through."""
        if self._is_jsonl is None and chunk and (start := chunk.lstrip(codecs.BOM_UTF8 + b" \r\n")):
            self._is_jsonl = start.startswith(b"{")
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
        if b'"custom_id"' not in line or not (b'"response"' in line or b'"result"' in line):
            return line
        try:
            result = decode(line)
        except UnguardedError:
            if self.report.attempts:  # A damaged line of results, and not a user's own file.
                raise
            return line
        if not await self.replies(batch_line(result)):
            return line
        return json.dumps(result).encode() + line[len(line.rstrip(b"\r\n")) :]

    async def file(self, content: bytes) -> Report:
        """Judge a file that a model's code wrote. A stand-in text would corrupt it, so raise."""
        try:
            draft = Draft(None, [Part("file", content.decode(), Kind.DATA)])
        except UnicodeDecodeError:
            draft = Draft(None, [], unchecked=["file"])
        outcome = await self._review(draft)
        if outcome.changes:
            raise WithheldError(
                "this file was withheld; to read it unguarded, use safeguard.unwrap(client)",
                outcome.report,
            )
        return outcome.report

    async def error(self, response: Response) -> Response:
        """An error response without flagged text: providers quote a generation that failed."""
        if response.status_code in _WITHOUT_MODEL:
            return response
        try:
            data = decode(response.content)
        except UnguardedError:
            return response
        slots = list(other_slots(data, ("code", "param"), erase=blanked))
        flagged = slots  # The provider's error matters more to the caller than a judge's would.
        with contextlib.suppress(SafeguardError):
            changes = (await self._review(Draft(None, [slot.part for slot in slots]))).changes
            flagged = [s for s in slots if changes.withheld or s.part.key in changes.dropped]
        for slot in flagged:
            slot.drop()
        return with_json(response, data) if flagged else response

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
