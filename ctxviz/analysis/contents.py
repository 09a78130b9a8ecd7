"""What a prompt is made of: slots, which hold kinds, which hold tools or MCP servers, which hold files."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ctxviz.facts.labels import label_of
from ctxviz.facts.names import file_names
from ctxviz.model import INPUT_SLOTS, Floats, Ints, Kind, Slot, Span, Thread, Timeline, memoized

Path = tuple[str, ...]
"""Such as ("tools", "tool results", "Read", "/app/main.py")."""
KIND_DEPTH = 2
"""The steps of a path that are ctxviz's own words. Later ones are log text."""
Level = Literal["slot", "kind"]
"""How a prompt is split while no part of it is open."""

KIND_NAMES = {
    Kind.SYSTEM: "system text",
    Kind.TOOL_DEFINITION: "tool definitions",
    Kind.INSTRUCTION_FILE: "instruction files",
    Kind.MEMORY: "memories",
    Kind.DOCUMENT: "documents",
    Kind.TOOL_RESULT: "tool results",
    Kind.IMAGE: "images",
    Kind.TOOL_CALL: "tool calls",
    Kind.ASSISTANT: "assistant text",
    Kind.THINKING: "thinking",
    Kind.USER: "user text",
    Kind.REMINDER: "reminders",
    Kind.SUMMARY: "summaries",
    Kind.UNLOGGED: "unlogged",
}
"""In the order in which they are stacked within a slot."""


class KindSize(NamedTuple):
    kind: Kind
    tokens: int

    @property
    def name(self) -> str:
        return KIND_NAMES[self.kind]


def kinds_at(timeline: Timeline, call: int) -> list[KindSize]:
    """The kinds in one call's prompt, the largest first. They add up to it, and the split is an estimate."""
    is_live = (timeline.start <= call) & (call < timeline.end)
    tokens = np.bincount(timeline.kind[is_live], timeline.tokens[is_live], len(Kind))
    return sorted(
        (KindSize(kind, int(tokens[kind])) for kind in Kind if tokens[kind]), key=lambda k: -k.tokens
    )


class Part(NamedTuple):
    name: str
    path: Path
    """What opens it. Empty for a remainder, which cannot be opened."""
    slot: Slot
    kind: Kind | None = None
    """None for a whole slot."""
    rank: int | None = None
    """For a tool or a file: its place among its neighbours, by the tokens that the recording sent."""


class Split(NamedTuple):
    """The parts of a prompt, or of one part of it, that a recording and its replay have between them."""

    opened: Path
    parts: list[Part]
    """In the order of the stack, from the bottom."""
    places: dict[Timeline, Ints]
    """Each span's index in `parts`; `len(parts)` for a span outside the opened part."""

    def tokens(self, timeline: Timeline) -> Ints:
        """Per call (rows): each part's tokens, and last those outside. A row adds up to its prompt."""
        width, places = len(self.parts) + 1, self.places[timeline]
        came, left = (
            np.bincount(calls * width + places, timeline.tokens, (timeline.n_calls + 1) * width)
            for calls in (timeline.start, timeline.end)
        )
        return np.asarray((came - left).reshape(-1, width)[:-1].cumsum(axis=0), np.int64)

    def tokens_at(self, timeline: Timeline, call: int) -> Ints:
        """One row of `tokens`."""
        is_live = (timeline.start <= call) & (call < timeline.end)
        return self.sums(timeline, timeline.tokens * is_live).astype(np.int64)

    def sums(self, timeline: Timeline, per_span: Floats | Ints) -> Floats:
        """For each part, and last for what is outside."""
        return np.asarray(np.bincount(self.places[timeline], per_span, len(self.parts) + 1), np.float64)

    def folded(self, most: int, sizes: Floats | None = None) -> "Split":
        """With `most` tools or files, the first or the largest by `sizes`, and the others as one part."""
        n_parts = len(self.parts)
        if len(self.opened) < KIND_DEPTH or n_parts <= most + 1:
            return self
        kept = np.arange(most) if sizes is None else np.argsort(-sizes[:n_parts], kind="stable")[:most]
        new_place = np.append(np.full(n_parts, most), most + 1)
        new_place[kept] = np.arange(most)
        others = self.parts[0]._replace(name=f"{n_parts - most:,} more", path=(), rank=None)
        parts = [*(self.parts[place] for place in kept), others]
        return Split(self.opened, parts, {each: new_place[old] for each, old in self.places.items()})


def split(timelines: Sequence[Timeline], opened: Path = (), level: Level = "kind") -> Split:
    """Of timelines of one thread. If they hold nothing at `opened`, the nearest part above it is opened."""
    if len(opened) >= KIND_DEPTH:
        parts, numbers = _by_subject(timelines, opened)
    else:
        parts, numbers = _by_kind(timelines, opened) if opened or level == "kind" else _by_slot(timelines)
    sent = np.sum(
        [np.bincount(of_span, _sent(each), len(parts) + 1) for each, of_span in numbers.items()], axis=0
    )
    is_kept = sent[:-1] > 0
    if opened and not is_kept.any():
        return split(timelines, opened[:-1], level)
    new_place = np.append(np.where(is_kept, is_kept.cumsum() - 1, is_kept.sum()), is_kept.sum())
    kept = _told_apart([parts[place] for place in np.flatnonzero(is_kept)])
    return Split(opened, kept, {each: new_place[of_span] for each, of_span in numbers.items()})


_Numbered = tuple[list[Part], dict[Timeline, Ints]]
"""Every part that there might be, and the spans' places as in `Split`."""

_KINDS = [
    Part(name, (slot.label, name), slot, kind) for slot in INPUT_SLOTS for kind, name in KIND_NAMES.items()
]
_PLACE_OF_KIND = np.argsort(list(KIND_NAMES))


def _sent(timeline: Timeline) -> Ints:
    return timeline.tokens * (timeline.end - timeline.start)


def _in_kinds(timeline: Timeline) -> Ints:
    """Each span's place in `_KINDS`."""
    return np.asarray(timeline.slot * len(Kind) + _PLACE_OF_KIND[timeline.kind])


def _by_slot(timelines: Sequence[Timeline]) -> _Numbered:
    return [Part(slot.label, (slot.label,), slot) for slot in INPUT_SLOTS], {t: t.slot for t in timelines}


def _by_kind(timelines: Sequence[Timeline], opened: Path) -> _Numbered:
    is_inside = [part.path[: len(opened)] == opened for part in _KINDS]
    place = np.where(is_inside, np.arange(len(_KINDS)), len(_KINDS))
    return _KINDS, {each: place[_in_kinds(each)] for each in timelines}


def _by_subject(timelines: Sequence[Timeline], opened: Path) -> _Numbered:
    at = next((at for at, part in enumerate(_KINDS) if part.path == opened[:KIND_DEPTH]), None)
    if at is None:
        return [], {each: np.zeros_like(each.slot) for each in timelines}
    thread, within = timelines[0].thread, opened[KIND_DEPTH:]
    subjects, files, subject_of = _subjects(thread)
    # The step that follows `opened` in each subject: "" if it ends there, None if it lies elsewhere.
    steps = [(*each, "")[len(within)] if each[: len(within)] == within else None for each in subjects]
    found = {step: place for place, step in enumerate(dict.fromkeys(s for s in steps if s is not None))}
    place_of = np.array([len(found) if step is None else found[step] for step in steps])

    def places(timeline: Timeline) -> Ints:
        return np.where(_in_kinds(timeline) == at, place_of[subject_of[timeline.source]], len(found))

    # Ranked by the recording, so that no slider changes a part's place or colour.
    recording = Timeline.recorded(thread)
    sent = np.bincount(places(recording), _sent(recording), len(found) + 1)
    ranked = sorted(found, key=lambda step: (not step, -sent[found[step]]))
    rank_of = np.append(np.argsort([found[step] for step in ranked]), len(found)).astype(np.int64)
    numbers = {each: rank_of[places(each)] for each in timelines}
    used = {ranked[rank] for of_span in numbers.values() for rank in np.unique(of_span) if rank < len(found)}
    names = file_names(files & (used | {opened[-1]}))
    names[""] = names.get(opened[-1], opened[-1]) if used == {""} else "no file" if within else "unnamed"
    parts = [
        _KINDS[at]._replace(name=names.get(step, step), path=(*opened, step) if step else (), rank=rank)
        for rank, step in enumerate(ranked)
    ]
    return parts, numbers


def _told_apart(parts: list[Part]) -> list[Part]:
    """A kind may stand in two slots."""
    if len({part.slot for part in parts}) == 1:
        return parts
    names = [part.name for part in parts]
    return [p._replace(name=f"{p.name} ({p.slot.label})") if names.count(p.name) > 1 else p for p in parts]


@memoized
def _subjects(thread: Thread) -> tuple[list[Path], set[str], Ints]:
    """The distinct ends of paths, after the kind; the files in them; and each recorded span's end.

    The last span stands for a policy's own text.
    """
    numbers: dict[Path, int] = {}
    subjects = [*(_subject(thread, span) for span in thread.spans), ("added by the policy",)]
    subject_of = np.array([numbers.setdefault(subject, len(numbers)) for subject in subjects])
    return list(numbers), {label_of(thread, span.source).file for span in thread.spans} - {""}, subject_of


def _subject(thread: Thread, span: Span) -> Path:
    label = label_of(thread, span.source)
    if label.server:
        steps = [f"MCP {label.server}", label.tool.removeprefix(f"mcp__{label.server}__"), label.file]
    else:
        steps = [label.tool, label.file]
    return tuple(filter(None, steps)) or tuple(filter(None, [span.block.name]))
