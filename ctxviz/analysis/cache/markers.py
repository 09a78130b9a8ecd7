"""Where a timeline's cache markers stand."""

from typing import NamedTuple

import numpy as np

from ctxviz.analysis.cache.layout import Layout, layout_of, system_end
from ctxviz.analysis.cache.use import reported_cache
from ctxviz.model import Floats, Ints, Thread, Timeline, columns, memoized
from ctxviz.providers import Markers, cache_clock, cache_rules

_CLOSING_TOKENS = 32
"""What a provider adds behind a marker that is on the last block."""


def markers_of(
    layout: Layout, calls: Ints, lifetimes: Ints, *, as_recorded: bool, lifetime: int | None
) -> Markers:
    """The markers of those calls: the log's where it shows some, else the usual two.

    `lifetime`, if given, replaces that of the log's markers.
    """
    table = _usual_markers(layout, calls, lifetimes, as_recorded)
    if as_recorded and len((logged := _logged_markers(layout, calls, lifetime))[0]):
        table = np.hstack([table[:, ~np.isin(table[0], logged[0])], logged])
        table = table[:, np.argsort(table[0], kind="stable")]
    return Markers(*table)


@memoized
def lacks_markers(thread: Thread) -> bool:
    """Whether most of its calls to Claude left their messages uncached, as a live policy would not.

    A thread that ran under a policy already shows what that policy's user chose.
    """
    clock, logged = cache_clock(thread), _logged(thread)
    unasked, asked = (
        [call for lane in lanes if lane.rules.is_opt_in for call in lane.calls.tolist()]
        for lanes in (clock.unasked, clock.lanes)
    )
    only_in_prefix = np.setdiff1d(logged.calls, logged.calls[logged.bounds > system_end(thread) // 1 + 1])
    n_lacking = len(unasked) + int(np.isin(asked, only_in_prefix).sum())
    return not thread.policy and 2 * n_lacking > max(len(unasked) + len(asked), 2)


def _usual_markers(layout: Layout, calls: Ints, lifetimes: Ints, as_recorded: bool) -> Ints:
    """One at the end of the system text and one on the last block. A row for each field of `Markers`."""
    ends = layout.tokens
    if as_recorded and (tails := _unmarked_tails(layout.timeline.thread)).any():
        ends = np.maximum(ends - np.minimum(tails, layout.arrived_tokens), layout.system_tokens)
    requests, lives = np.arange(len(calls)), lifetimes[calls]
    table = np.empty((len(Markers._fields), 2 * len(calls)), np.int64)
    table[:, ::2] = requests, layout.system_tokens[calls], layout.system_positions[calls], lives
    table[:, 1::2] = requests, ends[calls], layout.positions[calls], lives
    return table


def _logged_markers(layout: Layout, calls: Ints, lifetime: int | None) -> Ints:
    """A row for each field of `Markers`. A marker on an evicted block moves to the block before it."""
    logged = _logged(layout.timeline.thread)
    is_wanted = np.isin(logged.calls, calls)
    marked, bounds, lives = logged.calls[is_wanted], logged.bounds[is_wanted], logged.lifetimes[is_wanted]
    tokens, positions = layout.tokens[marked], layout.positions[marked]
    inner = np.flatnonzero(np.isfinite(bounds))
    tokens[inner] = layout.tokens_before(marked[inner], bounds[inner])
    positions[inner] = layout.positions_before(marked[inner], bounds[inner])
    lives = lives if lifetime is None else np.full(len(marked), lifetime)
    return np.array([np.searchsorted(calls, marked), tokens, positions, lives], np.int64)


class _Logged(NamedTuple):
    """One value per marker in the log, by call and then in prompt order."""

    calls: Ints
    bounds: Floats
    """The order that the marked prefix ends before; infinity for a marker on the last block."""
    lifetimes: Ints


@memoized
def _logged(thread: Thread) -> _Logged:
    recorded, models = Timeline.recorded(thread), columns.call_models(thread)
    calls, spans, lifetimes = columns.markers(thread)
    obeys_markers = np.array([cache_rules(name).style == "breakpoints" for name in models.names], np.bool_)
    # Up to the next whole order, to take in unlogged tokens that follow the marked block.
    bounds = recorded.order[spans] // 1 + 1
    kept = np.lexsort((lifetimes, bounds, calls))
    kept = kept[obeys_markers[models.of_call[calls[kept]]]]
    calls, bounds, layout = calls[kept], bounds[kept], layout_of(recorded)
    bounds[layout.tokens_before(calls, bounds) == layout.tokens[calls]] = np.inf
    return _Logged(calls, bounds, lifetimes[kept])


@memoized
def _unmarked_tails(thread: Thread) -> Ints:
    """Per call: the tokens behind the last marker, which a provider that charges for writes reports."""
    reported = reported_cache(thread)
    return np.asarray(reported.uncached * ((reported.written > 0) & (reported.uncached > _CLOSING_TOKENS)))
