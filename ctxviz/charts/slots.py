"""What fills the window at each call, with cache and cost on the same axis."""

from collections.abc import Sequence

import numpy as np

from ctxviz.analysis.run import Run
from ctxviz.analysis.sides import Side, size_basis
from ctxviz.analysis.wording import short_tokens
from ctxviz.charts.call_chart import CallChart, Row, scales
from ctxviz.charts.style import HARM, RECORDED, REPLAYED, SLOT_COLOURS, Spec
from ctxviz.engine.stages import Evict
from ctxviz.model import INPUT_SLOTS, Ints, Slot, Timeline

SIDE_COLOURS = {"Recorded": RECORDED, "Replayed": REPLAYED}
_HEADROOM = 3
"""A window more than this many times the peak would flatten the areas, so it stays off the chart."""


def slots_figure(sides: Sequence[Side], selected: int | None = None) -> Spec:
    chart = CallChart(sides[0].run.timeline.n_calls)
    for side, (top, remark) in zip(sides, scales([_height_for(side) for side in sides]), strict=True):
        _draw_usage(chart, side, top, remark, 300 // len(sides))
    _draw_cache(chart, sides)
    _draw_cost(chart, sides)
    return chart.finish(selected)


def lone_slots_figure(run: Run, top: float) -> Spec:
    """A main thread's slots with no other row, up to `top` tokens."""
    chart = CallChart(run.timeline.n_calls)
    title = f"<b>Main thread</b> prompt tokens ({size_basis(run.thread)}; split into slots by estimate)"
    _draw_areas(chart, chart.row(title, 220, range=[0, top], tickformat="~s"), run.timeline, "<b>Prompt</b>")
    return chart.finish(None)


def _height_for(side: Side) -> int:
    peak, window = side.run.timeline.peak, side.run.budget.window
    return window if peak < window <= _HEADROOM * peak else peak


def _draw_usage(chart: CallChart, side: Side, top: float, remark: str, height: int) -> None:
    timeline, budget = side.run.timeline, side.run.budget
    window = f"window {short_tokens(budget.window)}"
    aside = f"; {window}, off the chart" if budget.window > top else ""
    title = (
        f"<b>{side.name}</b> prompt tokens ({side.size_basis}; split into slots by estimate{aside}){remark}"
    )
    row = chart.row(title, height, range=[0, top], tickformat="~s")
    used = _draw_areas(chart, row, timeline, f"<b>{side.name}</b> prompt")
    if not timeline.is_recording:
        _draw_budgets(row, side, used)
    if budget.window <= top:
        if not timeline.is_recording:
            row.band(budget.limit, budget.window)
        row.band(budget.window, budget.window)
        row.note(budget.window, window if timeline.is_recording else f"{window}, reserve shaded")
    overflows = chart.buckets.events(
        np.bincount(np.array(timeline.overflows, np.int64), minlength=timeline.n_calls)
    )
    row.marks("overflow", overflows, timeline.prompt_tokens[overflows], HARM, "x")


def _draw_areas(chart: CallChart, row: Row, timeline: Timeline, reading: str) -> Ints:
    """Returns the slots' sizes at the calls that were drawn."""
    used = timeline.slot_tokens[chart.buckets.peak_calls(timeline.prompt_tokens)]
    chart.reading(reading, timeline.prompt_tokens)
    for slot in INPUT_SLOTS:
        if used[:, slot].any():
            row.area(slot.label, used[:, slot], SLOT_COLOURS[slot])
            chart.reading(f"   {slot.label}", timeline.slot_tokens[:, slot])
    chart.draw_attention(timeline.prompt_tokens)
    return used


def _draw_budgets(row: Row, side: Side, used: Ints) -> None:
    """Each slot's ceiling, on top of the slots below it: an area touches its line when it is full."""
    budget = side.run.budget
    sizes, which = np.unique(used[:, Slot.SYSTEM], return_inverse=True)
    budgets = np.array([budget.effective(size) for size in sizes.tolist()])[which]
    budgets[:, Slot.SYSTEM] = budget.nominal[Slot.SYSTEM]
    floors = used.cumsum(axis=1) - used
    stages = side.run.policy.stages
    is_enforced = any(isinstance(stage, Evict) for stage in stages)
    for slot in INPUT_SLOTS:
        if used[:, slot].any():
            ceiling = floors[:, slot] + budgets[:, slot]
            name = "slot budget" if is_enforced else "slot budget (not enforced)"
            row.steps(name, ceiling, SLOT_COLOURS[slot], dash="dot", width=1.5 if is_enforced else 0.7)


def _draw_cache(chart: CallChart, sides: Sequence[Side]) -> None:
    row = chart.row(
        "<b>Cache</b>: tokens not read from it (modelled), the stand-in for latency", 62, tickformat="~s"
    )
    for side in sides:
        unread, lost = side.run.cache.processed, side.lost_tokens
        row.steps(side.name.lower(), chart.buckets.peaks(unread), SIDE_COLOURS[side.name])
        breaks = chart.buckets.events(lost)
        row.marks("cache break", breaks, unread[breaks], HARM, "diamond")
        chart.reading(f"{side.name}, not cached", unread)
        chart.draw_attention(2.0 * (lost > 0))


def _draw_cost(chart: CallChart, sides: Sequence[Side]) -> None:
    is_priced = sides[0].run.cost.total is not None
    title = "<b>Cost</b> per call (modelled" + (
        ")" if is_priced else ", in input tokens: the model has no price)"
    )
    row = chart.row(title, 62, **({"tickprefix": "$"} if is_priced else {"tickformat": "~s"}))
    for side in sides:
        cost = side.run.cost.per_call if is_priced else side.run.cost.relative
        row.steps(side.name.lower(), chart.buckets.peaks(cost), SIDE_COLOURS[side.name])
        chart.reading(f"{side.name} cost", cost, "$.4f" if is_priced else ",.0f")
