"""Follows each thing that matters through a timeline's prompts, and places it on a published curve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctxviz.analysis.positions.subjects import Category, Subject, block_subject, phrase_subject, subjects_of
from ctxviz.facts.needs import uses_of
from ctxviz.model import CtxvizError, Flags, Floats, Form, Ints, Timeline, memoized
from ctxviz.model.arrays import Intervals, by_group_and_start

MIDDLE_BAND = (0.2, 0.8)
"""The part of a prompt that counts as its middle."""

CITATION = (
    "Liu et al., “Lost in the Middle: How Language Models Use Long Contexts”, arXiv:2307.03172, "
    "Table 6: GPT-3.5-Turbo with 20 documents."
)
CAVEAT = (
    "Exposure is a place on a 2023 curve, not a predicted accuracy: newer studies find a weaker dip, or none."
)

_FEW_SPANS = 48
"""Up to this many spans, a loop over them is quicker than the search that serves many."""

_OPENING = 40
"""A reminder may be cut short, so it restates a sentence if it has this many of its first characters."""


class Curve(NamedTuple):
    model: str
    positions: tuple[float, ...]
    """Of the document that held the answer: 0 is first, 1 is last."""
    accuracy: tuple[float, ...]
    """Percent, as measured in the study."""

    @property
    def exposure(self) -> tuple[float, ...]:
        """How deep each point lies in the dip: 0 at the best place, 1 at the worst."""
        best, worst = max(self.accuracy), min(self.accuracy)
        return tuple((best - score) / (best - worst) for score in self.accuracy)


CURVE = Curve(
    "GPT-3.5-Turbo", tuple(place / 19 for place in (0, 4, 9, 14, 19)), (75.8, 57.2, 53.8, 55.4, 63.2)
)


def exposure_at(positions: Floats) -> Floats:
    return np.asarray(np.interp(positions, CURVE.positions, CURVE.exposure))


class Positions(NamedTuple):
    position: Floats
    """Where the span's midpoint lies, as a share of the prompt."""
    tokens_from_end: Floats


def places_of(timeline: Timeline, calls: Ints, spans: Ints) -> Positions:
    """`spans` has a column for each call. Where it holds -1, the place is NaN."""
    is_live = spans >= 0
    live, when = spans[is_live], np.broadcast_to(calls, spans.shape)[is_live]
    ahead, size, total = _ahead(timeline, when, live), timeline.tokens[live], timeline.prompt_tokens[when]
    places = Positions(np.full(spans.shape, np.nan), np.full(spans.shape, np.nan))
    places.position[is_live] = (ahead + size / 2) / np.maximum(total, 1)
    places.tokens_from_end[is_live] = total - ahead - size
    return places


def _ahead(timeline: Timeline, calls: Ints, spans: Ints) -> Floats | Ints:
    distinct = np.flatnonzero(np.bincount(spans))
    if not 0 < len(distinct) <= _FEW_SPANS:
        return timeline.before(calls, timeline.rank[spans])
    rows = [timeline.sum_live(timeline.tokens * (timeline.rank < rank)) for rank in timeline.rank[distinct]]
    return np.asarray(np.array(rows)[np.searchsorted(distinct, spans), calls])


def outermost(timeline: Timeline, spans: Ints, *, last: bool) -> Ints:
    """Per call: the first or last of these spans in its prompt, or -1."""
    spans = spans[timeline.start[spans] < timeline.end[spans]]
    ordered = spans[np.argsort(timeline.rank[spans] * (1 if last else -1))]
    winners = _last_covering(timeline.start[ordered], timeline.end[ordered], timeline.n_calls)
    return np.append(ordered, -1)[winners]


def _last_covering(starts: Ints, ends: Ints, size: int) -> Ints:
    """Per point: the last of the intervals that holds it, or -1."""
    best = np.full(size, -1, dtype=np.int64)
    if len(starts) <= _FEW_SPANS:
        for index, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            best[start:end] = index
        return best
    # Two runs whose length is a power of two cover any interval. Going from long runs to short ones,
    # each passes its interval's number to its two halves, until every point has one.
    levels = np.log2(ends - starts).astype(np.int64)
    for level in range(int(levels.max()), -1, -1):
        width, chosen = 1 << level, np.flatnonzero(levels == level)
        best[width:] = np.maximum(best[width:], best[:-width])
        np.maximum.at(best, starts[chosen], chosen)
        np.maximum.at(best, ends[chosen] - width, chosen)
    return best


class Track(NamedTuple):
    """The arrays run over `calls`. Where the thing is absent they are NaN, and `is_buried` is False."""

    label: str
    public_label: str
    """The label without transcript text."""
    category: Category
    source: int
    """Its recorded span; for a phrase, the first that holds it, or -1."""
    text: str
    """Its words in full."""
    calls: Ints
    position: Floats
    """Where its midpoint lies, from 0 to 1. A phrase is placed at the last block that holds it."""
    tokens_from_end: Floats
    is_buried: Flags
    """In the middle band, with no restatement near either end."""
    exposure: Floats
    """How deep its best-placed copy lies in the cited curve's dip, from 0 to 1."""

    @property
    def calls_buried(self) -> int:
        return int(self.is_buried.sum())

    @property
    def longest_run(self) -> int:
        """The most calls in a row, of those in `calls`, at which it was buried."""
        edges = np.flatnonzero(np.diff(self.is_buried, prepend=False, append=False))
        return int((edges[1::2] - edges[::2]).max(initial=0))


def tracked(
    timeline: Timeline,
    phrases: Sequence[str] = (),
    sources: Sequence[int] = (),
    calls: Ints | Sequence[int] | None = None,
) -> list[Track]:
    """The thread's own subjects, then the recorded spans and the phrases asked for."""
    thread = timeline.thread
    if not all(0 <= source < len(thread.spans) for source in sources):
        raise CtxvizError(f"thread {thread.name!r} has no such block to track")
    subjects = list(subjects_of(thread))
    known = {subject.source for subject in subjects}
    subjects += [block_subject(thread, source) for source in dict.fromkeys(sources) if source not in known]
    subjects += [phrase_subject(thread, text) for text in dict.fromkeys(map(str.strip, phrases)) if text]
    return follow(timeline, subjects, calls)


def follow(
    timeline: Timeline, subjects: Sequence[Subject], calls: Ints | Sequence[int] | None = None
) -> list[Track]:
    if not subjects:
        return []
    chosen = np.arange(timeline.n_calls) if calls is None else np.asarray(calls, dtype=np.int64)
    made = np.flatnonzero(
        (timeline.source < 0) & (timeline.has_text | (timeline.form == Form.TRAILER))
    ).tolist()
    sources = np.where(timeline.has_text, timeline.source, -1)
    holders = np.array([_holders(timeline, subject, sources, made)[:, chosen] for subject in subjects])
    rows = zip(subjects, *places_of(timeline, chosen, holders), strict=True)
    return [_track(subject, chosen, position, from_end) for subject, position, from_end in rows]


def _track(subject: Subject, calls: Ints, position: Floats, from_end: Floats) -> Track:
    """`position` and `from_end` have the rows of `_holders`."""
    low, high = MIDDLE_BAND
    is_buried = np.asarray(((low <= position) & (position <= high)).all(axis=0))
    exposure = exposure_at(position).min(axis=0)
    return Track(*subject[:5], calls, position[0].copy(), from_end[0].copy(), is_buried, exposure)


def _holders(timeline: Timeline, subject: Subject, sources: Ints, made: list[int]) -> Ints:
    """Per call, in three rows: the thing itself or else its last copy, its first copy, and its last."""
    standing = np.zeros(len(timeline.thread.spans) + 1, dtype=np.int8)
    standing[subject.copies] = 1
    standing[subject.own] = 2
    standing = standing[sources]
    standing[[index for index in made if _restates(timeline.spans[index].block.text, subject)]] = 1
    if subject.category == "phrase":
        for index in np.flatnonzero((standing > 0) & (timeline.form == Form.EXCERPT)):
            standing[index] *= _restates(timeline.spans[index].block.text, subject)
    every = np.flatnonzero(standing)
    last = outermost(timeline, every, last=True)
    if len(every) == 1:
        return np.array([last, last, last])
    own = outermost(timeline, every[standing[every] == 2], last=True)
    return np.array([np.where(own >= 0, own, last), outermost(timeline, every, last=False), last])


def _restates(text: str, subject: Subject) -> bool:
    key = subject.key if subject.category == "phrase" else subject.key[:_OPENING]
    return bool(key) and key.casefold() in text.casefold()


class DrawnOn(NamedTuple):
    call: Ints
    position: Floats
    source: Ints


@memoized
def drawn_on(timeline: Timeline) -> DrawnOn:
    """One entry for each call and block. A block that had been removed has no place: it is a fault."""
    uses = uses_of(timeline.thread)
    shown = np.flatnonzero((timeline.source >= 0) & (timeline.form != Form.PLACEHOLDER))
    shown = shown[by_group_and_start(timeline.source[shown], timeline.start[shown])]
    stays = Intervals(timeline.source[shown], timeline.start[shown], uses.source, uses.call)
    found = stays.covering(timeline.end[shown])
    present = np.flatnonzero(found >= 0)
    present = present[np.argsort(uses.call[present], kind="stable")]
    calls = uses.call[present]
    return DrawnOn(calls, places_of(timeline, calls, shown[found[present]]).position, uses.source[present])
