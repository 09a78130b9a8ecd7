"""Where spans stand in prompts, for many calls at once."""

from typing import NamedTuple

import numpy as np

from ctxviz.model import Floats, Ints, Timeline

_FEW_SPANS = 48
"""For so few, one pass over the timeline each is quicker than a search for each call."""


class Positions(NamedTuple):
    position: Floats
    """Of the span's midpoint, as a share of the prompt."""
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
    # An interval is two overlapping runs of a power of two, and each run hands its value to its halves.
    levels = np.log2(ends - starts).astype(np.int64)
    for level in range(int(levels.max()), -1, -1):
        width, chosen = 1 << level, np.flatnonzero(levels == level)
        best[width:] = np.maximum(best[width:], best[:-width])
        np.maximum.at(best, starts[chosen], chosen)
        np.maximum.at(best, ends[chosen] - width, chosen)
    return best
