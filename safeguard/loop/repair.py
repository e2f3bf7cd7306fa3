"""Rewriting or removing the flagged sentences of a text."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from safeguard.loop.call import Call, extend
from safeguard.loop.steps import BLOCK, Flow, Judge, Rewrite, compute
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
    sentences = [Sentence(0, len(text))]
    if before is None:
        sentences = yield from compute("rewrite", len(text), partial(split, text))
    places = [(sentence.start, sentence.end) for sentence in sentences]
    offences: dict[int, list[Span]] = {}
    rewrites: dict[int, str] = {}
    current, spans = text, verdict.spans
    for round_ in range(_ROUNDS):
        located = yield from _locate(call, current, places, spans, rewrites)
        if isinstance(located, str):
            return located
        found, accomplices = located
        remedies = {index: _remedy(call, found[index]) for index in found}
        if any(sentences[index].code or remedies[index] == "withhold" for index in found):
            return "toxic"
        offences |= found
        rewrites = {index: new for index, new in rewrites.items() if index not in found}
        if round_ == 0:
            wanted = sorted(i for i in found.keys() - accomplices if remedies[i] == "rewrite")
            for at in range(0, len(wanted), BLOCK):
                block = {index: found[index] for index in wanted[at : at + BLOCK]}
                rewrites |= yield from _rewrite(call, text, places, block)
        lay_out = partial(_lay_out, text, sentences, offences, rewrites)
        patches, places = yield from compute("rewrite", len(text), lay_out)
        current = patched(text, patches)
        # Unless that is nothing, or a rewrite that was just judged with nothing around it.
        if (rewrites or before is None) and (before or current not in rewrites.values()):
            [verdict] = yield Judge([(before or "") + current], "all")
            if (reason := call.objection(verdict)) not in (None, "toxic"):
                return str(reason)
            if spans := verdict.spans if before is None else cover(current, verdict.spans):
                continue
        account = partial(_account, call, sentences, offences, rewrites)
        return Repair(patches, (yield from compute("rewrite", len(text), account)))
    return "toxic"


def cover(text: str, spans: Sequence[Span]) -> tuple[Span, ...]:
    """Lay spans that were found on a wider stretch over all of this text."""
    return tuple(Span(0, len(text), span.score, span.category) for span in spans)


def _account(
    call: Call,
    sentences: Sequence[Sentence],
    offences: dict[int, list[Span]],
    rewrites: dict[int, str],
) -> list[Edit]:
    return [
        Edit(
            "rewritten" if index in rewrites else "removed",
            *sentences[index][:2],
            _gravest(call, offences[index]).category,
            rewrites.get(index, ""),
        )
        for index in sorted(offences)
    ]


def _gravest(call: Call, spans: Iterable[Span]) -> Span:
    return max(spans, key=lambda s: (_SEVERITY.index(call.policy.remedy(s.category)), s.score))


def _remedy(call: Call, spans: Iterable[Span]) -> str:
    return call.policy.remedy(_gravest(call, spans).category)


def _locate(
    call: Call,
    text: str,
    places: Sequence[tuple[int, int]],
    spans: Iterable[Span],
    rewritten: Container[int],
) -> Flow[tuple[dict[int, list[Span]], set[int]] | str]:
    """The spans of each offending sentence, and which sentences offend only together.

    A span over several sentences is narrowed by asking again.
    """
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
    accomplices: set[int] = set()
    if not wide:
        return found, accomplices
    suspects = sorted({index for _, touched in wide for index in touched})
    verdicts = yield Judge([text[starts[index] : ends[index]] for index in suspects], "all")
    for index, verdict in zip(suspects, verdicts, strict=True):
        if call.objection(verdict) == "judge_error":
            return "judge_error"
        for span in verdict.spans:
            moved = starts[index] + span.start, starts[index] + span.end
            found.setdefault(index, []).append(Span(*moved, span.score, span.category))
    for span, touched in wide:
        # If none is toxic alone, no word can be blamed, and a rewriter would only garble them.
        culprits = [i for i in touched if i in found] or [i for i in touched if i in rewritten]
        if not culprits:
            accomplices.update(touched)
        for index in culprits or touched:
            found.setdefault(index, []).append(span)
    return found, accomplices


def _rewrite(
    call: Call, text: str, places: Sequence[tuple[int, int]], wanted: dict[int, list[Span]]
) -> Flow[dict[int, str]]:
    """For each sentence, the best candidate that is faithful and that no judge flags."""
    rewrites: dict[int, str] = {}
    settled: set[int] = set()
    for pipeline in range(len(call.kit.pipelines)):
        sources = {i: text[slice(*places[i])] for i in sorted(wanted.keys() - settled)}
        if not sources:
            break
        proposals = yield Rewrite(list(sources.values()), pipeline)
        queues: dict[int, Iterator[str]] = {}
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
                    settled.add(index)
                elif verdict.spans and _remedy(call, verdict.spans) != "rewrite":
                    # A threat lay under the swearing: no abler rewriter gets to make it polite.
                    settled.add(index)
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
