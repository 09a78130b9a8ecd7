"""Finds the needs that a timeline leaves unmet, in a few passes over arrays."""

from typing import NamedTuple

import numpy as np

from ctxviz.facts.intervals import Intervals, by_group_and_start, ranges
from ctxviz.facts.needs import Needs, needs_of
from ctxviz.model import Flags, Form, Ints, Kind, Reason, Timeline, memoized, natural_ends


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
    if not timeline.is_recording:
        return np.asarray(timeline.reason == Reason.SUMMARISED)
    summaries = timeline.of_kind(Kind.SUMMARY)
    calls = [span.start for span in summaries if span.block.opaque or not span.block.text]
    return np.asarray((timeline.reason == Reason.COMPACTED) & np.isin(timeline.end, calls))
