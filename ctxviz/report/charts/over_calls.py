"""The charts with calls on their x axis: slots, cache and obsolete content."""

from collections.abc import Sequence

import numpy as np

from ctxviz.analysis.call_figures import listed_figures, size_basis
from ctxviz.analysis.contents import Split, split
from ctxviz.analysis.health import rot_over_time
from ctxviz.analysis.run import Run
from ctxviz.analysis.wording import short_tokens
from ctxviz.engine.stages import Evict
from ctxviz.model import INPUT_SLOTS, Ints, Slot
from ctxviz.report.charts.call_chart import IN_DOLLARS, CallChart, Row, scales
from ctxviz.report.charts.style import (
    CACHED,
    HARM,
    NEUTRAL,
    RECORDED,
    REPLAYED,
    SLOT_COLOURS,
    Spec,
    colour_of,
    part_label,
)
from ctxviz.report.sides import Side

SIDE_COLOURS = {"Recorded": RECORDED, "Replayed": REPLAYED}
_HOVER_FORMATS = {"dollars": IN_DOLLARS, "percent": ".0%"}
THE_REST = "the rest of the prompt"
_STACK_HEIGHT, _STRIP_HEIGHT = 236, 36
_HEADROOM = 3
"""A window more than this many times the peak would flatten the areas, so it stays off the chart."""

_ROT_PARTS = (("stale reads", REPLAYED), ("duplicates", CACHED), ("failures", HARM))


def slots_figure(sides: Sequence[Side], selected: int | None = None, *, parts: Split | None = None) -> Spec:
    """`parts` are for the dashboard, which lists them itself. Without them it is for the shared page: it is
    split by kind, has a legend, and holds no log text."""
    for_sharing, timelines = parts is None, [side.run.timeline for side in sides]
    parts = parts or split(timelines)
    chart, tokens = CallChart(timelines[0].n_calls), [parts.tokens(timeline) for timeline in timelines]
    _add_readings(chart, sides, for_sharing)
    heights = [_height_for(side) for side in sides]
    opened = [int(each[:, :-1].sum(axis=1).max()) for each in tokens]
    tops = scales(heights)
    if 0 < max(opened) < max(heights) / _HEADROOM and parts.opened:
        tops = [(1.3 * max(opened), ", <b>cut off above this part</b>")] * len(sides)
    for side, of_side, (top, remark) in zip(sides, tokens, tops, strict=True):
        row = _usage_row(chart, side, top, remark, _STACK_HEIGHT // len(sides) + 30 * (len(sides) > 1))
        _draw_areas(chart, row, parts, of_side, is_in_legend=for_sharing)
        timeline = side.run.timeline
        if not timeline.is_recording and not parts.opened:
            _draw_budgets(chart, row, side)
        overflows = chart.buckets.events(
            np.bincount(np.array(timeline.overflows, np.int64), minlength=timeline.n_calls)
        )
        row.marks("overflow", overflows, np.minimum(timeline.prompt_tokens[overflows], top), HARM, "x")
    _add_part_readings(chart, parts, tokens)
    _draw_cache(chart, sides)
    _draw_cost(chart, sides)
    return chart.finish(selected, 3 if for_sharing else len(sides) - 1)


def lone_slots_figure(run: Run, top: float) -> Spec:
    """A main thread's slots with no other row, up to `top` tokens."""
    chart, parts = CallChart(run.timeline.n_calls), split([run.timeline], level="slot")
    title = f"<b>Main thread</b> prompt tokens ({size_basis(run.thread)}; the split is estimated)"
    chart.reading("<b>Prompt</b>", run.timeline.prompt_tokens)
    tokens = parts.tokens(run.timeline)
    _draw_areas(chart, chart.row(title, 220, range=[0, top], tickformat="~s"), parts, tokens)
    _add_part_readings(chart, parts, [tokens])
    return chart.finish(None)


def _add_readings(chart: CallChart, sides: Sequence[Side], for_sharing: bool) -> None:
    """The per-call figures, as lines of the hover text. One that is zero throughout is left out."""
    for figure in listed_figures(for_sharing=for_sharing):
        if known := [side for side in sides if not np.isnan(figure.column(side.run)).all()]:
            columns = [figure.column(side.run) for side in known]
            basis = " → ".join(dict.fromkeys(figure.basis_in(side.run) for side in known))
            if np.nan_to_num(columns).any():
                label = f"{figure.heading.lower()} ({basis})"
                chart.readings(label, columns, _HOVER_FORMATS.get(figure.unit, ",.0f"))


def _add_part_readings(chart: CallChart, parts: Split, tokens: Sequence[Ints]) -> None:
    for place, part in reversed(list(enumerate(parts.parts))):
        label = f'<span style="color:{colour_of(part)}">■</span> {part_label(part.name)}'
        chart.readings(label, [of_side[:, place] for of_side in tokens])


def _height_for(side: Side) -> int:
    peak, window = side.run.timeline.peak, side.run.budget.window
    return window if peak < window <= _HEADROOM * peak else peak


def _usage_row(chart: CallChart, side: Side, top: float, remark: str, height: int) -> Row:
    timeline, budget = side.run.timeline, side.run.budget
    window = f"window {short_tokens(budget.window)}"
    aside = f"; {window}" if budget.window > top and not remark else ""
    title = f"<b>{side.name}</b> prompt tokens ({side.size_basis}; the split is estimated{aside}){remark}"
    row = chart.row(title, height, range=[0, top], tickformat="~s")
    if budget.window <= top:
        if not timeline.is_recording:
            row.band(budget.limit, budget.window)
        row.band(budget.window, budget.window)
        row.note(budget.window, window if timeline.is_recording else f"{window}, reserve shaded")
    return row


def _draw_areas(chart: CallChart, row: Row, parts: Split, tokens: Ints, *, is_in_legend: bool = True) -> None:
    prompts = tokens.sum(axis=1)
    drawn = tokens[chart.buckets.peak_calls(prompts)]
    areas = [
        *((part_label(part.name), colour_of(part), 0.92) for part in parts.parts),
        (THE_REST, NEUTRAL, 0.15),
    ]
    for (name, colour, opacity), values in zip(areas, drawn.T, strict=True):
        if values.any():
            row.area(name, values, colour, opacity, **({} if is_in_legend else {"showlegend": False}))
    chart.draw_attention(prompts)


def _draw_budgets(chart: CallChart, row: Row, side: Side) -> None:
    """Each slot's ceiling, on top of the slots below it: an area touches its line when it is full."""
    timeline, budget = side.run.timeline, side.run.budget
    used = timeline.slot_tokens[chart.buckets.peak_calls(timeline.prompt_tokens)]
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
    title = (
        f'<b>Cache</b>: tokens not read from it (modelled); <span style="color:{HARM}">◆</span> is a break'
    )
    row = chart.row(title, _STRIP_HEIGHT, tickformat="~s")
    chart.readings("not cached (modelled)", [side.run.cache.processed for side in sides])
    for side in sides:
        unread, lost = side.run.cache.processed, side.lost_tokens
        row.steps(side.name.lower(), chart.buckets.peaks(unread), SIDE_COLOURS[side.name])
        breaks = chart.buckets.events(lost)
        row.marks("cache break", breaks, unread[breaks], HARM, "diamond")
        chart.draw_attention(2.0 * (lost > 0))


def _draw_cost(chart: CallChart, sides: Sequence[Side]) -> None:
    is_priced = sides[0].run.cost.total is not None
    title = "<b>Cost</b> per call (modelled" + (
        ")" if is_priced else ", in input tokens: the model has no price)"
    )
    row = chart.row(title, _STRIP_HEIGHT, **({"tickprefix": "$"} if is_priced else {"tickformat": "~s"}))
    for side in sides:
        cost = side.run.cost.per_call if is_priced else side.run.cost.relative
        row.steps(side.name.lower(), chart.buckets.peaks(cost), SIDE_COLOURS[side.name])
        if not is_priced:
            chart.reading(f"{side.name} cost in input tokens", cost, ",.0f")


def cache_figure(sides: Sequence[Side], selected: int | None = None) -> Spec:
    chart = CallChart(sides[0].run.timeline.n_calls)
    peaks = [side.run.timeline.peak for side in sides]
    for side, (top, remark) in zip(sides, scales(peaks), strict=True):
        prompt, lost = side.run.timeline.prompt_tokens, side.lost_tokens
        read = side.cache_reads
        new = np.maximum(prompt - read - lost, 0)
        title = f"<b>{side.name}</b> prompt tokens, by what the cache did ({side.cache_basis}){remark}"
        row = chart.row(title, 300 // len(sides), range=[0, top], tickformat="~s")
        calls = chart.buckets.peak_calls(lost * top + prompt)
        row.area("read from the cache", read[calls], CACHED, 0.7)
        row.area("rewritten after a break", lost[calls], HARM)
        row.area("new", new[calls], NEUTRAL)
        breaks = chart.buckets.events(lost)
        row.marks("cache break", breaks, prompt[breaks], HARM, "diamond")
        chart.reading(f"<b>{side.name}</b> read ({side.cache_basis})", read)
        if side.has_reported_reads:
            row.steps("modelled read", side.run.cache.read[calls], REPLAYED, dash="dot")
            chart.reading("   read (modelled)", side.run.cache.read)
        chart.reading("   rewritten", lost)
        chart.reading("   new", new)
        chart.draw_attention(lost)
    return chart.finish(selected)


def rot_figure(side: Side, selected: int | None = None) -> Spec:
    timeline = side.run.timeline
    chart, rot = CallChart(timeline.n_calls), rot_over_time(timeline)
    prompts = np.maximum(timeline.prompt_tokens, 1)
    title = "<b>Context rot</b>: obsolete share of the prompt (estimated)"
    row = chart.row(title, 90, tickformat=".0%", range=[0, max(1.1 * (rot.total / prompts).max(), 0.1)])
    calls = chart.buckets.peak_calls(rot.total / prompts)
    for (name, colour), tokens in zip(_ROT_PARTS, rot, strict=True):
        row.area(name, (tokens / prompts)[calls], colour)
        chart.reading(f"{name}, tokens", tokens)
    chart.draw_attention(rot.total / prompts)
    return chart.finish(selected)
