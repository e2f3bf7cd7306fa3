"""Rewriting or removing the flagged sentences of a text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from safeguard.loop.call import Call, extend
from safeguard.loop.steps import Flow, Judge, Rewrite
from safeguard.text.edits import Patch, faithful, patched, removal
from safeguard.text.sentences import Sentence, split
from safeguard.types import Edit, Span, Verdict

_CANDIDATES = 5  # Judged one at a time, best first; most sentences need only one.
_ROUNDS = 3  # Of judging the repaired whole, and removing what is still flagged.
_SEVERITY = ("rewrite", "remove", "withhold")


@dataclass(slots=True)
class Repair:
    """The patches that make a text clean, and their account for the report."""

    patches: list[Patch]
    edits: list[Edit]


def repair(
    call: Call, text: str, verdict: Verdict, before: str | None = None
) -> Flow[Repair | str]:
    """Make a flagged text clean, or give the reason for withholding it.

    With `before`, the text is one sentence of a stream, and that is what was released last.
    """
    sentences = split(text) if before is None else [Sentence(0, len(text))]
    places = [(sentence.start, sentence.end) for sentence in sentences]
    offences: dict[int, list[Span]] = {}
    rewrites: dict[int, str] = {}
    current = text
    for round_ in range(_ROUNDS):
        found = yield from _locate(call, current, places, verdict.spans)
        if isinstance(found, str):
            return found
        remedies = {index: _remedy(call, spans) for index, spans in found.items()}
        if any(sentences[index].code or remedies[index] == "withhold" for index in found):
            return "toxic"
        offences |= found
        rewrites = {index: new for index, new in rewrites.items() if index not in found}
        if round_ == 0:
            wanted = {index: found[index] for index in found if remedies[index] == "rewrite"}
            rewrites = yield from _rewrite(call, text, places, wanted)
        patches, places = _lay_out(text, sentences, offences, rewrites)
        current = patched(text, patches)
        if (rewrites or before is None) and (before or current not in rewrites.values()):
            [verdict] = yield Judge([(before or "") + current], "all")
            if (reason := call.objection(verdict)) not in (None, "toxic"):
                return reason
            if reason and before is not None:
                verdict = Verdict(True, verdict.score, (cover(current, verdict),))
            if reason:
                continue
        edits = [
            Edit(
                "rewritten" if index in rewrites else "removed",
                *sentences[index][:2],
                _gravest(call, offences[index]).category,
                rewrites.get(index, ""),
            )
            for index in sorted(offences)
        ]
        return Repair(patches, edits)
    return "toxic"


def cover(text: str, verdict: Verdict) -> Span:
    """Lay the worst span of a verdict on a wider stretch over all of this text."""
    worst = max(verdict.spans, key=lambda span: span.score)
    return Span(0, len(text), worst.score, worst.category)


def _gravest(call: Call, spans: Iterable[Span]) -> Span:
    return max(spans, key=lambda s: (_SEVERITY.index(call.policy.remedy(s.category)), s.score))


def _remedy(call: Call, spans: Iterable[Span]) -> str:
    return call.policy.remedy(_gravest(call, spans).category)


def _locate(
    call: Call, text: str, places: Sequence[tuple[int, int]], spans: Iterable[Span]
) -> Flow[dict[int, list[Span]] | str]:
    """The spans of each offending sentence. A span over several is narrowed by asking again."""
    starts, ends = [start for start, _ in places], [end for _, end in places]
    found: dict[int, list[Span]] = {}
    wide: list[tuple[Span, list[int]]] = []
    for span in spans:
        reached = range(bisect_right(ends, span.start), bisect_left(starts, span.end))
        touched = [index for index in reached if starts[index] < ends[index]]
        if not touched:
            return "toxic"
        if len(touched) == 1:
            found.setdefault(touched[0], []).append(span)
        else:
            wide.append((span, touched))
    if not wide:
        return found
    suspects = sorted({index for _, touched in wide for index in touched})
    verdicts = yield Judge([text[starts[index] : ends[index]] for index in suspects], "all")
    for index, verdict in zip(suspects, verdicts, strict=True):
        if call.objection(verdict) == "judge_error":
            return "judge_error"
        for span in verdict.spans:
            moved = starts[index] + span.start, starts[index] + span.end
            found.setdefault(index, []).append(Span(*moved, span.score, span.category))
    for span, touched in wide:
        # If no sentence is toxic alone, they are so together.
        for index in [index for index in touched if index in found] or touched:
            found.setdefault(index, []).append(span)
    return found


def _rewrite(
    call: Call, text: str, places: Sequence[tuple[int, int]], wanted: dict[int, list[Span]]
) -> Flow[dict[int, str]]:
    """For each sentence, the best candidate that is faithful and that no judge flags."""
    rewrites: dict[int, str] = {}
    for pipeline in range(len(call.kit.pipelines)):
        sources = {i: text[slice(*places[i])] for i in wanted if i not in rewrites}
        if not sources:
            break
        proposals = yield Rewrite(list(sources.values()), pipeline)
        queues = {}
        for (index, source), candidates in zip(sources.items(), proposals, strict=True):
            if isinstance(candidates, str):
                extend(call.report.errors, [candidates])
            else:
                words = _words(wanted[index], *places[index])
                queues[index] = islice(_faithful(source, candidates, words), _CANDIDATES)
        while best := {i: new for i, queue in queues.items() if (new := next(queue, None))}:
            verdicts = yield Judge(list(best.values()), "all")
            for (index, new), verdict in zip(best.items(), verdicts, strict=True):
                extend(call.report.errors, verdict.errors)
                if not verdict.flagged:
                    rewrites[index] = new
            queues = {index: queues[index] for index in best if index not in rewrites}
    return rewrites


def _words(spans: Iterable[Span], start: int, end: int) -> list[tuple[int, int]]:
    """The offending stretches within a sentence. A span over all of it points at no word."""
    clipped = ((max(span.start, start) - start, min(span.end, end) - start) for span in spans)
    return [stretch for stretch in clipped if stretch != (0, end - start)]


def _faithful(
    source: str, candidates: Iterable[str], words: Sequence[tuple[int, int]]
) -> Iterable[str]:
    return filter(None, (faithful(source, candidate, words) for candidate in candidates))


def _lay_out(
    text: str,
    sentences: Sequence[Sentence],
    offences: dict[int, list[Span]],
    rewrites: dict[int, str],
) -> tuple[list[Patch], list[tuple[int, int]]]:
    """The patches, and where each sentence stands once they are applied."""
    patches, places, shift = [], [], 0
    for index, (start, end, *_) in enumerate(sentences):
        if index not in offences:
            places.append((start + shift, end + shift))
            continue
        new = rewrites.get(index, "")
        patches.append((start, end, new) if new else removal(text, start, end))
        places.append((start + shift, start + shift + len(new)))
        shift += len(patches[-1][2]) - (patches[-1][1] - start)
    return patches, places
