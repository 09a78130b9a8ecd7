"""What evictions lost: things that a recorded reply went on to need (faults), and the user's own words.

Both are proxies. The second is there because losing an instruction leaves no fault.
"""

from collections import defaultdict
from itertools import zip_longest
from typing import Literal, NamedTuple

import numpy as np

from ctxviz.facts.file_history import file_history
from ctxviz.facts.needs import Needs, knows_reads, needs_of
from ctxviz.model import (
    Flags,
    Floats,
    Form,
    Ints,
    Kind,
    Reason,
    Span,
    Thread,
    Timeline,
    memoized,
    natural_ends,
    sum_between,
)
from ctxviz.model.arrays import Intervals, by_group_and_start, ranges


class Unmet(NamedTuple):
    need: Ints
    """Indexes in `needs_of(thread)`."""
    is_certain: Flags
    held: Ints
    """With `span`: the timeline's spans that held each subject in doubt, sorted by subject."""
    span: Ints


@memoized
def lost_until(timeline: Timeline) -> Ints:
    """Per span: the call up to which its eviction is a loss, or 0 if it is none."""
    is_loss = timeline.evicted & (timeline.reason != Reason.NOT_LOADED) & shows_source(timeline)
    until = np.zeros(len(timeline.spans), dtype=np.int64)
    until[is_loss] = natural_ends(timeline.thread)[timeline.source[is_loss]]
    return until


@memoized
def shows_source(timeline: Timeline) -> Flags:
    return np.asarray((timeline.form == Form.WHOLE) & (timeline.source >= 0))


@memoized
def unmet_needs(timeline: Timeline) -> Unmet:
    needs = needs_of(timeline.thread)
    whole = np.flatnonzero(shows_source(timeline))
    doubtful = _not_met_by_newest(timeline, needs, whole)
    is_in_doubt = np.zeros(len(needs.subjects), dtype=np.bool_)
    is_in_doubt[needs.subject[doubtful]] = True
    held, span = _whole_holders(timeline, needs, whole, np.flatnonzero(is_in_doubt))
    held, span = _with_excerpts(timeline, needs, is_in_doubt, held, span)
    order = by_group_and_start(held, timeline.start[span])
    held, span = held[order], span[order]

    stays = Intervals(held, timeline.start[span], needs.subject[doubtful], needs.call[doubtful])
    # If no stay holds the call, all that began are over, and a loss that outlasts the call is a fault.
    until = lost_until(timeline)
    is_fault = ~stays.covers(timeline.end[span]) & stays.covers(until[span])
    is_certain = is_fault
    if (unseen := _left_for_unseen_summary(timeline)).any():
        is_certain = ~stays.covers((until * unseen)[span])
    return Unmet(doubtful[is_fault], is_certain[is_fault], held, span)


def _not_met_by_newest(timeline: Timeline, needs: Needs, whole: Ints) -> Ints:
    """Most needs are met by their newest holder, and need no look at the others."""
    stay = np.zeros(len(timeline.thread.spans), dtype=np.int64) - 1
    stay[timeline.source[whole]] = whole
    span = stay[needs.newest]
    return np.flatnonzero(
        (span < 0) | (timeline.end[span] <= needs.call) | (timeline.start[span] > needs.call)
    )


def _whole_holders(timeline: Timeline, needs: Needs, whole: Ints, subjects: Ints) -> tuple[Ints, Ints]:
    """(Subject, span) for every stay of every recorded holder of these subjects."""
    n_holders = needs.offsets[subjects + 1] - needs.offsets[subjects]
    held, sources = np.repeat(subjects, n_holders), needs.holders[ranges(needs.offsets[subjects], n_holders)]
    shown = timeline.source[whole]
    by_source = whole[np.argsort(shown, kind="stable")]
    n_stays = np.bincount(shown, minlength=len(timeline.thread.spans))
    first, counts = (np.cumsum(n_stays) - n_stays)[sources], n_stays[sources]
    if n_stays.max(initial=0) > 1:
        return np.repeat(held, counts), by_source[ranges(first, counts)]
    return held[counts > 0], by_source[first[counts > 0]]


def _with_excerpts(
    timeline: Timeline, needs: Needs, wanted: Flags, held: Ints, span: Ints
) -> tuple[Ints, Ints]:
    excerpts = np.flatnonzero((timeline.form == Form.EXCERPT) | (timeline.form == Form.TRAILER))
    if not len(excerpts):
        return held, span
    found = [needs.held_in(timeline.spans[index].block.text) for index in excerpts.tolist()]
    subjects, spans = np.concatenate(found), np.repeat(excerpts, [len(row) for row in found])
    return np.append(held, subjects[wanted[subjects]]), np.append(span, spans[wanted[subjects]])


def _left_for_unseen_summary(timeline: Timeline) -> Flags:
    """Per span: whether a summary with no text to check, modelled or encrypted, took its place."""
    summaries = timeline.of_kind(Kind.SUMMARY)
    calls = [span.start for span in summaries if span.block.opaque or not span.block.text]
    was_compacted = (timeline.reason == Reason.COMPACTED) & np.isin(timeline.end, calls)
    return np.asarray(was_compacted | (timeline.reason == Reason.SUMMARISED))


class FaultCounts(NamedTuple):
    """Faults per call."""

    thread: Thread
    reuse: Ints
    blind_edits: Ints
    total: Ints
    certain: Ints
    """The lower end: without those that a summary with no text might have covered."""

    @property
    def knows_blind_edits(self) -> bool:
        """If not, no read of a file was recognised in this thread, and `blind_edits` is unknown, not zero."""
        return knows_reads(self.thread)

    @property
    def fault_calls(self) -> int:
        return int(np.count_nonzero(self.total))


class Fault(NamedTuple):
    call: int
    kind: Literal["reuse", "blind_edit"]
    subject: str
    """The string that was reused, or the file that was edited."""
    source: int
    """The recorded span that held it last."""
    removed_at: int
    """The first call without that span."""
    reason: Reason
    is_certain: bool


@memoized
def count_faults(timeline: Timeline) -> FaultCounts:
    calls = np.zeros(0, dtype=np.int64)
    is_edit = is_certain = np.zeros(0, dtype=np.bool_)
    if timeline.evicted.any():
        needs, unmet = needs_of(timeline.thread), unmet_needs(timeline)
        calls, is_certain = needs.call[unmet.need], unmet.is_certain
        is_edit = needs.is_edit[unmet.need]
    chosen = (calls[~is_edit], calls[is_edit], calls, calls[is_certain])
    return FaultCounts(timeline.thread, *(np.bincount(some, minlength=timeline.n_calls) for some in chosen))


class Causes(NamedTuple):
    """Per fault."""

    call: Ints
    span: Ints
    """The timeline's span that held the subject last."""
    removed_at: Ints


@memoized
def fault_causes(timeline: Timeline) -> Causes:
    if not count_faults(timeline).total.any():
        return Causes(*np.zeros((3, 0), dtype=np.int64))
    needs, unmet, until = needs_of(timeline.thread), unmet_needs(timeline), lost_until(timeline)
    is_loss = until[unmet.span] > 0
    held, span = unmet.held[is_loss], unmet.span[is_loss]
    order = by_group_and_start(held, timeline.end[span])
    held, span, calls = held[order], span[order], needs.call[unmet.need]
    last = Intervals(held, timeline.end[span], needs.subject[unmet.need], calls).last_started
    while (is_rewound := until[span[last]] <= calls).any():
        last = last - is_rewound
    return Causes(calls, span[last], timeline.end[span[last]])


@memoized
def list_faults(timeline: Timeline) -> list[Fault]:
    """Every fault, in the order of the calls."""
    return faults_among(timeline, slice(None))


def faults_among(timeline: Timeline, chosen: Flags | slice) -> list[Fault]:
    """Some of the faults, chosen from those of `fault_causes`."""
    calls, spans, ends = (column[chosen] for column in fault_causes(timeline))
    if not len(calls):
        return []
    needs, unmet = needs_of(timeline.thread), unmet_needs(timeline)
    columns = (calls, needs.subject[unmet.need[chosen]], timeline.source[spans], ends, timeline.reason[spans])
    faults = []
    for call, subject, source, end, reason, is_certain in zip(
        *(column.tolist() for column in columns), unmet.is_certain[chosen].tolist(), strict=True
    ):
        kind: Literal["reuse", "blind_edit"] = "reuse" if subject < needs.n_strings else "blind_edit"
        faults.append(Fault(call, kind, needs.subjects[subject], source, end, Reason(reason), is_certain))
    return sorted(faults)


class Reread(NamedTuple):
    call: int
    """The first call whose prompt holds the file again."""
    path: str
    source: int
    """The recorded span of the new read."""
    tokens: int


class CompactionLoss(NamedTuple):
    call: int
    """The first call after the compaction."""
    dropped: Ints
    """The recorded spans that were evicted at that call, as `Timeline.evictions` counts them."""
    dropped_tokens: int
    stand_in_tokens: int
    """The summary, and whatever else the harness put in their place."""
    faults: tuple[Fault, ...]
    rereads: tuple[Reread, ...]
    """The first new read of each file whose last view it dropped."""


@memoized
def compaction_losses(thread: Thread) -> list[CompactionLoss]:
    recorded = Timeline.recorded(thread)
    calls = np.unique(recorded.end[recorded.reason == Reason.COMPACTED]).tolist()
    if not calls:
        return []
    faults = defaultdict(list)
    for fault in list_faults(recorded):
        faults[fault.removed_at].append(fault)
    stand_ins: dict[int, int] = defaultdict(int)
    for span in recorded.where(recorded.stand_in & (recorded.replaces < 0)):
        stand_ins[span.start] += span.tokens
    losses = []
    for call in calls:
        dropped = evicted_at(recorded, call)
        back = ((file.path, file.back) for file in lost_files(recorded).get(call, ()) if file.is_read_again)
        rereads = sorted(Reread(span.start, path, span.source, span.tokens) for path, span in back if span)
        sizes = int(recorded.tokens[dropped].sum()), stand_ins[call]
        losses.append(CompactionLoss(call, dropped, *sizes, tuple(faults[call]), tuple(rereads)))
    return losses


def evicted_at(timeline: Timeline, call: int) -> Ints:
    """The spans that left just before the call to save room, with those that had not yet been sent."""
    gone, ends = _by_departure(timeline)
    return gone[slice(*np.searchsorted(ends, (call, call + 1)))]


@memoized
def _by_departure(timeline: Timeline) -> tuple[Ints, Ints]:
    gone = np.flatnonzero(timeline.evicted)
    gone = gone[np.argsort(timeline.end[gone], kind="stable")]
    return gone, timeline.end[gone]


class LostFile(NamedTuple):
    path: str
    source: int
    """The recorded span of its newest read or write, which was evicted."""
    back: Span | None
    """The next span to show the file on this branch."""

    @property
    def is_read_again(self) -> bool:
        back = self.back
        return bool(back and back.block.tool_id and back.block.role != "assistant" and not back.stand_in)


@memoized
def lost_files(timeline: Timeline) -> dict[int, list[LostFile]]:
    """By the first call without them."""
    is_view, paths = _views(timeline.thread)
    shown = np.flatnonzero(shows_source(timeline) & is_view[timeline.source])
    views: dict[str, list[tuple[Span, int, int]]] = defaultdict(list)
    shown = shown[np.argsort(timeline.start[shown], kind="stable")]
    columns = (shown, timeline.end[shown], lost_until(timeline)[shown])
    for index, end, until in zip(*(column.tolist() for column in columns), strict=True):
        for path in paths[timeline.spans[index].source]:
            views[path].append((timeline.spans[index], end, until))
    lost: dict[int, list[LostFile]] = {}
    for path, stays in views.items():
        for (old, end, until), new in zip_longest(stays, (stay[0] for stay in stays[1:])):
            if until and (new is None or new.start >= end):
                back = new if new and new.start < until else None
                lost.setdefault(end, []).append(LostFile(path, old.source, back))
    return lost


@memoized
def _views(thread: Thread) -> tuple[Flags, dict[int, list[str]]]:
    """Per recorded span: whether it shows a file whole or as read, and which."""
    paths: dict[int, list[str]] = {}
    for path, sources in file_history(thread).views.items():
        for source in sources:
            paths.setdefault(source, []).append(path)
    return np.isin(np.arange(len(thread.spans)), list(paths)), paths


@memoized
def user_text_lost(timeline: Timeline) -> Floats:
    """Per call: the share of the user's words so far, on this branch, that the prompt lacks."""
    lost = np.zeros(timeline.n_calls)
    if not timeline.evicted.any():
        return lost
    n_words, written = _user_words(timeline.thread)
    weights = n_words[timeline.source]
    shown = weights * (timeline.form == Form.WHOLE)
    for index in np.flatnonzero((weights > 0) & (timeline.form == Form.EXCERPT)):
        shown[index] = min(weights[index], len(timeline.spans[index].block.text.split()))
    missing = written - timeline.sum_live(shown)
    if timeline.stand_in.any():
        missing -= _carried_over(Timeline.recorded(timeline.thread), n_words)
    np.divide(missing.clip(min=0), written, out=lost, where=written > 0)
    return lost


@memoized
def _user_words(thread: Thread) -> tuple[Floats, Floats]:
    """The user's words per recorded span, with a last 0 for the source -1; and in all, per call."""
    n_words = np.zeros(len(thread.spans) + 1)
    recorded = Timeline.recorded(thread)
    for span in recorded.where((recorded.kind == Kind.USER) & ~recorded.stand_in):
        n_words[span.source] = len(span.block.text.split())
    return n_words, sum_between(recorded.start, natural_ends(thread), n_words[:-1], len(thread.calls))


def _carried_over(recorded: Timeline, n_words: Floats) -> Floats:
    """Per call: the words of evicted messages that a summary or a copy repeats verbatim."""
    ends = recorded.end.tolist()
    leaving: dict[int, list[Span]] = defaultdict(list)
    for span in recorded.where(recorded.evicted & (n_words[:-1] > 0)):
        leaving[ends[span.source]].append(span)
    carried = np.zeros(len(recorded.spans))
    for span in recorded.where(recorded.stand_in & np.isin(recorded.kind, (Kind.USER, Kind.SUMMARY))):
        messages, leaving[span.start] = leaving[span.start], []
        for message in messages:
            is_repeated = message.block.text.strip() in span.block.text
            carried[span.source] += n_words[message.source] * is_repeated
            leaving[ends[span.source] if is_repeated else span.start].append(message)
    return recorded.sum_live(carried)
