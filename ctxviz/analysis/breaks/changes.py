"""The first logged change between a prompt and the one before: where it is, its text, and in words."""

from typing import NamedTuple

import msgspec
import numpy as np

from ctxviz.analysis.breaks.causes import Cause
from ctxviz.analysis.cache.layout import layout_of, shared_length, system_end
from ctxviz.analysis.faults import evicted_at
from ctxviz.analysis.wording import counted, listed
from ctxviz.facts.labels import label_block, label_of
from ctxviz.facts.volatile import changed_values
from ctxviz.model import Flags, Ints, Kind, Reason, Span, Thread, Timeline, memoized

_BY_REASON: dict[Reason, Cause] = {
    Reason.COMPACTED: "compacted",
    Reason.SUMMARISED: "compacted",
    Reason.REWOUND: "rewound",
    Reason.THINKING_DROPPED: "thinking_dropped",
}

_CONTEXT = 80
_LONGEST_DIFFERENCE = 240


class Edit(NamedTuple):
    gone: int
    """Index in `Timeline.spans` of the span that left, or -1 if one was only inserted."""
    added: int
    """The first span that arrived, or -1."""
    cause: Cause | None
    """None if the change is not in the log, but was deduced from the prompt's size."""
    is_system: bool


class Excerpt(NamedTuple):
    """Log text, not escaped for any markup. `text[start:end]` is what differs."""

    text: str = ""
    start: int = 0
    end: int = 0


class Parting(NamedTuple):
    """Where two versions of a text first differ."""

    character: int = 0
    before: Excerpt = Excerpt()
    after: Excerpt = Excerpt()
    volatile: str = ""
    """If nothing differs but values such as times or ids, the kind of the first."""
    is_key_order: bool = False


@memoized
def first_edits(timeline: Timeline) -> dict[int, Edit]:
    """By call, for the calls that are not plain growth. A logged change outranks a deduced one."""
    layout, order = layout_of(timeline), np.append(timeline.order, np.inf)
    calls = np.flatnonzero(layout.intact[1:] < layout.tokens[:-1]) + 1
    is_shown = (layout.sizes > 0) & (timeline.kind != Kind.UNLOGGED)
    gone = _first_span(timeline, timeline.end, is_shown & (timeline.reason != Reason.UNEXPLAINED_DROP))[calls]
    added = _first_span(timeline, timeline.start, is_shown & ~_remainders(timeline.thread)[timeline.source])[
        calls
    ]
    first_change = np.minimum(layout.first_left, layout.first_arrived)[calls]
    # A stand-in may be put just ahead of what it stands for. Anything else that comes first is an insertion.
    is_apart = layout.is_system[added] != layout.is_system[gone]
    is_insertion = (order[added] < order[gone]) & (layout.is_new[added] | is_apart | (gone < 0))
    is_insertion &= (order[added] == first_change) | layout.is_system[added]
    gone[is_insertion] = -1
    in_system = np.where(
        is_insertion | (gone >= 0),
        layout.is_system[np.where(is_insertion, added, gone)],
        first_change < system_end(timeline.thread),
    )
    added[(gone < 0) & ~is_insertion] = -1
    rows = zip(calls.tolist(), gone.tolist(), added.tolist(), in_system.tolist(), strict=True)
    return {call: _edit(timeline, old, new, is_system) for call, old, new, is_system in rows}


def part(before: str, after: str) -> Parting:
    shared = shared_length(before, after)
    tail = shared_length(before[shared:][::-1], after[shared:][::-1])
    if _is_same_json(before, after):
        return Parting(
            shared, _excerpt(before, shared, tail), _excerpt(after, shared, tail), is_key_order=True
        )
    # The differing stretch alone is searched, with room for the rest of a value on both sides.
    offset, margin = max(shared - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = before[offset : len(before) - margin], after[offset : len(after) - margin]
    if not (values := changed_values(old, new)):
        return Parting(shared, _excerpt(before, shared, tail), _excerpt(after, shared, tail))
    now, was = values[0], changed_values(new, old)[0]
    return Parting(
        shared,
        _excerpt(before, offset + was.start, len(before) - offset - was.end),
        _excerpt(after, offset + now.start, len(after) - offset - now.end),
        now.kind,
    )


def block_title(timeline: Timeline, index: int) -> str:
    """Of the recorded block, or of a policy's own text. It does not say what form the span has."""
    span = timeline.spans[index]
    return (label_of(timeline.thread, span.source) if span.source >= 0 else label_block(span.block)).title


def describe_edit(timeline: Timeline, call: int, edit: Edit, parting: Parting, *, is_rewritten: bool) -> str:
    title = f"“{block_title(timeline, edit.added if edit.gone < 0 else edit.gone)}”"
    where = f"{title} at character {parting.character:,}"
    if parting.is_key_order:
        return f"The same JSON was sent with another key order or spacing, in {where}."
    if parting.volatile:
        return f"Only a changing {parting.volatile} differs, in {where}."
    if edit.cause == "tools_changed":
        return _tools(timeline, call)
    if edit.gone < 0:
        return f"{title} was inserted ahead of text that had already been sent."
    if edit.cause in ("system_changed", "messages_changed"):
        return f"The text changed in {where}." if is_rewritten else f"{title} was removed."
    reason = timeline.why_left(edit.gone)
    left = _departures(timeline)[call]
    if reason.is_eviction or (reason is Reason.SUPERSEDED and timeline.evictions[call]):
        left = evicted_at(timeline, call).tolist()
    elif reason is not Reason.SUPERSEDED:
        left = [index for index in left if timeline.reason[index] == reason]
    amount = f"{counted(len(left), 'block')} ({timeline.tokens[left].sum():,} tokens)"
    if edit.cause == "compacted":
        return f"A compaction replaced {amount}, from {title} on."
    if edit.cause == "rewound":
        return f"The conversation was rewound by {amount}, to before {title}."
    if edit.cause == "thinking_dropped":
        return f"Earlier thinking was dropped: {amount}."
    if reason is Reason.COMPACTED:
        return f"The agent trimmed {amount}, from {title} on."
    return f"An eviction ({reason.words}) removed {amount}, from {title} on."


def _first_span(timeline: Timeline, calls: Ints, counts: Flags) -> Ints:
    n_spans = len(timeline.spans)
    first = np.full(timeline.n_calls + 1, n_spans)
    np.minimum.at(first, calls, np.where(counts, timeline.rank, n_spans))
    return np.asarray(np.append(timeline.by_order, -1)[first])


@memoized
def _remainders(thread: Thread) -> Flags:
    """Per recorded span, and last for a policy's own text: whether it is what an unexplained drop left."""
    recorded = Timeline.recorded(thread)
    replaces = recorded.replaces
    return np.append((replaces >= 0) & (recorded.reason[replaces] == Reason.UNEXPLAINED_DROP), False)


@memoized
def _compactions(thread: Thread) -> set[int]:
    """The calls that follow a compaction, as against a plain trim of the oldest messages."""
    summaries = {span.start for span in Timeline.recorded(thread).of_kind(Kind.SUMMARY)}
    return summaries | {event.call for event in thread.events if event.kind == "compaction"}


def _edit(timeline: Timeline, gone: int, added: int, is_system: bool) -> Edit:
    spans = timeline.spans
    if gone < 0 and added < 0:
        return Edit(gone, added, None, is_system)
    reason = timeline.why_left(gone) if gone >= 0 else Reason.STAYS
    if reason is Reason.COMPACTED and timeline.end[gone] not in _compactions(timeline.thread):
        return Edit(gone, added, "evicted", is_system)
    if not is_system or reason is Reason.COMPACTED:
        return Edit(gone, added, _message_cause(spans[gone], reason), is_system)
    old, new = (i if i >= 0 and spans[i].block.kind is Kind.TOOL_DEFINITION else -1 for i in (gone, added))
    if old >= 0 or new >= 0:
        return Edit(old, new, "tools_changed", is_system)
    return Edit(gone, added, "system_changed", is_system)


def _message_cause(span: Span, reason: Reason) -> Cause:
    if reason is Reason.SUPERSEDED:
        return "compacted" if span.block.kind is Kind.SUMMARY else "evicted"
    return _BY_REASON.get(reason) or ("evicted" if reason >= Reason.COMPACTED else "messages_changed")


def _excerpt(text: str, start: int, tail: int) -> Excerpt:
    end = min(len(text) - tail, start + _LONGEST_DIFFERENCE)
    first, last = max(start - _CONTEXT, 0), end + (_CONTEXT if end == len(text) - tail else 0)
    opening = "…" if first else ""
    shift = len(opening) - first
    return Excerpt(opening + text[first:last] + ("…" if last < len(text) else ""), start + shift, end + shift)


def _is_same_json(before: str, after: str) -> bool:
    if before == after:
        return False
    try:
        return bool(msgspec.json.decode(before) == msgspec.json.decode(after))
    except (ValueError, RecursionError):
        return False


@memoized
def _departures(timeline: Timeline) -> dict[int, list[int]]:
    """By call: the spans that the prompt before it held last."""
    departures: dict[int, list[int]] = {}
    left = np.flatnonzero((timeline.start < timeline.end) & (timeline.end < timeline.n_calls))
    for index, end in zip(left.tolist(), timeline.end[left].tolist(), strict=True):
        departures.setdefault(end, []).append(index)
    return departures


def _tools(timeline: Timeline, call: int) -> str:
    definitions = timeline.kind == Kind.TOOL_DEFINITION
    old, new = (
        {
            timeline.spans[i].block.name: timeline.spans[i].block.text
            for i in np.flatnonzero(definitions & moved)
        }
        for moved in (timeline.end == call, timeline.start == call)
    )
    changes = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "redefined": [name for name in new if old.get(name, new[name]) != new[name]],
        "reordered": [name for name in new if old.get(name) == new[name]],
    }
    parts = [f"{verb} {listed(names)}" for verb, names in changes.items() if names]
    return f"The tools changed: {'; '.join(parts)}."
