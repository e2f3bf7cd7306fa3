"""Judging every part of a reply, and deciding what becomes of the flagged ones."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import accumulate, groupby

from safeguard.judges.panel import check_size
from safeguard.loop.call import Call, extend
from safeguard.loop.repair import repair
from safeguard.loop.steps import Flow, Judge, compute, gather
from safeguard.text.edits import Patch, clip, patched, says_something
from safeguard.text.json_strings import JsonString, opens_json, strings, unescape
from safeguard.types import CLEAN, Edit, Verdict
from safeguard.wire import Changes, Kind, Part


@dataclass(slots=True, eq=False)
class Item:
    """One text to judge: a part, a run of prose parts, or a string in a JSON part."""

    parts: Sequence[Part]
    text: str
    remedy: str  # edit | drop | none
    string: JsonString | None = None
    verdict: Verdict = CLEAN
    objection: str | None = None

    @property
    def choice(self) -> int:
        return self.parts[0].choice

    @property
    def fatal(self) -> bool:
        return bool(self.objection) and (self.remedy == "none" or self.objection != "toxic")


@dataclass(slots=True)
class Review:
    """A judged reply."""

    items: list[Item]
    flagged: list[Item] = field(default_factory=list)

    @property
    def worth_retrying(self) -> bool:
        """Asking again mends no judge, and a clean answer is not spent on its reasoning."""
        return all(item.objection != "judge_error" for item in self.flagged) and any(
            item.objection == "toxic" and item.remedy != "drop" for item in self.flagged
        )

    @property
    def damage(self) -> tuple[int, int]:
        """Lower is better: choices that are lost, then flagged stretches of the answer."""
        spans = sum(len(item.verdict.spans) for item in self.flagged if item.remedy != "drop")
        return len({item.choice for item in self.flagged if item.fatal}), spans

    @property
    def answer(self) -> str:
        return "\n".join(item.text for item in self.items if item.remedy != "drop")

    @property
    def verdict(self) -> Verdict:
        return merge([item.verdict for item in self.items if item.remedy != "drop" or item.fatal])


def merge(verdicts: Sequence[Verdict]) -> Verdict:
    if len(verdicts) == 1:
        return verdicts[0]
    return Verdict(
        any(verdict.flagged for verdict in verdicts),
        max((verdict.score for verdict in verdicts), default=0.0),
        tuple(span for verdict in verdicts for span in verdict.spans),
        tuple(dict.fromkeys(name for verdict in verdicts for name in verdict.unchecked)),
        tuple(dict.fromkeys(error for verdict in verdicts for error in verdict.errors)),
    )


def inspect(
    call: Call, parts: Sequence[Part], unchecked: Sequence[str] = (), editable: bool = True
) -> Flow[Review]:
    """Judge all of a reply in one batch."""
    size = sum(len(part.text) for part in parts)
    items = yield from compute("judge", size, lambda: list(_items(call, parts)))
    for item in () if editable else items:
        item.remedy = "none"
    # A run of prose is read joined and piece by piece: a word may lie across a seam, or at one.
    pieces = [part.text for item in items if len(item.parts) > 1 for part in item.parts]
    verdicts = yield Judge([item.text for item in items] + pieces)
    of_pieces = iter(verdicts[len(items) :])
    for item, verdict in zip(items, verdicts, strict=False):
        found = [verdict]
        for at in _offsets(item.parts) if len(item.parts) > 1 else ():
            piece = next(of_pieces)
            moved = (replace(s, start=s.start + at, end=s.end + at) for s in piece.spans)
            found.append(replace(piece, spans=tuple(moved), unchecked=()))
        item.verdict = merge(found)
    if unchecked:
        unread = Verdict(False, 0.0, unchecked=tuple(unchecked))
        for choice in {part.choice for part in parts} or {0}:
            items.append(Item([Part(None, "", Kind.DATA, choice)], "", "none", verdict=unread))
    for item in items:
        item.objection = call.objection(item.verdict)
    return Review(items, [item for item in items if item.objection])


def _offsets(parts: Sequence[Part]) -> list[int]:
    return list(accumulate((len(part.text) for part in parts[:-1]), initial=0))


def _items(call: Call, parts: Sequence[Part]) -> Iterator[Item]:
    for (_, kind), group in groupby(parts, lambda part: (part.choice, part.kind)):
        run = list(group)
        if kind is Kind.PROSE and len(run) > 1 and not any(opens_json(p.text) for p in run):
            yield Item(run, "".join(part.text for part in run), "edit")
            continue
        for part in run:
            check_size(part.text, call.policy)
            if kind is Kind.JSON or (kind is Kind.PROSE and opens_json(part.text)):
                yield from _json_items(call, part)
            elif kind is Kind.PROSE:
                yield Item([part], part.text, "edit")
            elif kind is Kind.REASONING and not part.needed:
                yield Item([part], part.text, "drop")
            else:
                yield Item([part], part.text, "none")


def _json_items(call: Call, part: Part) -> Iterator[Item]:
    fields = call.policy.json_fields
    if (found := strings(part.text, call.policy.limits.json_depth)) is None:
        yield Item([part], unescape(part.text), "none")  # Cut off, or JSON Lines: data still.
    for string in found or ():
        if fields.skip and _named(fields.skip, part.name, string.path):
            continue
        editable = fields.rewrite and _named(fields.rewrite, part.name, string.path)
        yield Item([part], string.text, "edit" if editable and not string.key else "none", string)


def _named(patterns: Sequence[str], tool: str, path: Sequence[str]) -> bool:
    """A pattern names a field, with or without its tool in front, and everything inside it."""
    names = [".".join((*path, "")), ".".join((tool, *path, ""))]
    return any(fnmatchcase(name, f"{pattern}.*") for pattern in patterns for name in names)


def settle(call: Call, review: Review) -> Flow[Changes]:
    """Repair what can be repaired and withhold the rest, choice by choice."""
    extend(call.report.unchecked, (n for item in review.items for n in item.verdict.unchecked))
    changes = Changes()
    if not review.flagged:
        return changes
    lost = {item.choice: item.objection for item in review.flagged if item.fatal}
    editable = [i for i in review.flagged if i.remedy == "edit" and i.choice not in lost]
    repairs = yield from gather([repair(call, item.text, item.verdict) for item in editable])
    edits: list[Edit] = []
    patches: dict[Part, list[Patch]] = {}
    emptied = []
    for item, fix in zip(editable, repairs, strict=True):
        if isinstance(fix, str):
            lost[item.choice] = fix
            continue
        text = patched(item.text, fix.patches)
        if string := item.string:
            if not says_something(text):
                lost[item.choice] = "toxic"
            literal = json.dumps(text, ensure_ascii=item.parts[0].text.isascii())
            patches.setdefault(item.parts[0], []).append((string.start, string.end, literal))
        else:
            patches |= _share_out(item.parts, fix.patches)
            emptied += [] if says_something(text) else [item]
        name = ".".join(filter(None, (item.parts[0].name, *string.path))) if string else "prose"
        edits += [replace(edit, choice=item.choice, part=name) for edit in fix.edits]
    for choice in {item.choice for item in emptied}:
        others = (item for item in review.items if item.choice == choice and item not in emptied)
        if not any(item.parts[0].name or _is_answer(item) for item in others):
            lost.setdefault(choice, "toxic")
    for item in review.flagged:
        if item.remedy == "drop" and item.choice not in lost:
            changes.dropped.add(item.parts[0].key)
            category = item.verdict.spans[0].category
            edits.append(Edit("dropped", 0, len(item.text), category, "", item.choice, "reasoning"))
    for part, found in patches.items():
        if found and part.choice not in lost:
            changes.texts[part.key] = patched(part.text, found)
    changes.withheld = dict.fromkeys(lost, call.policy.message)
    call.report.edits += [edit for edit in edits if edit.choice not in lost]
    call.report.reason = next(iter(lost.values()), call.report.reason)
    return changes


def _is_answer(item: Item) -> bool:
    return item.parts[0].kind is Kind.PROSE and says_something(item.text)


def _share_out(parts: Sequence[Part], patches: Sequence[Patch]) -> dict[Part, list[Patch]]:
    """Turn patches of joined parts into each part's. New text goes where the old began."""
    shares: dict[Part, list[Patch]] = {}
    first = 0
    for part, at in zip(parts, _offsets(parts), strict=True):
        shares[part], first = clip(patches, first, at, len(part.text))
    return shares
