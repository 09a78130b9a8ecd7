"""What was evicted at each call, and the later calls that needed it."""

from collections.abc import Sequence

import numpy as np

from ctxviz.analysis.faults import fault_causes
from ctxviz.model import INPUT_SLOTS
from ctxviz.report.charts.call_chart import CallChart
from ctxviz.report.charts.style import HARM, SLOT_COLOURS, Spec, faded
from ctxviz.report.sides import Side

_HEIGHT = 240
_MOST_POINTS = 200


def evictions_figure(sides: Sequence[Side], selected: int | None = None) -> Spec:
    chart = CallChart(sides[0].run.timeline.n_calls, _MOST_POINTS)
    height = _HEIGHT // 2 // max(sum(side.run.timeline.evicted.any() for side in sides), 1)
    for side in sides:
        _draw_evictions(chart, side, int(height))
        _draw_faults(chart, side, int(height))
    return chart.finish(selected)


def _draw_evictions(chart: CallChart, side: Side, height: int) -> None:
    timeline = side.run.timeline
    gone = np.flatnonzero(timeline.evicted)
    tokens = np.zeros((timeline.n_calls, len(INPUT_SLOTS)), np.int64)
    np.add.at(tokens, (timeline.end[gone], timeline.slot[gone]), timeline.tokens[gone])
    chart.reading(f"<b>{side.name}</b> blocks evicted", timeline.evictions)
    chart.reading("   tokens", tokens.sum(axis=1))
    chart.draw_attention(timeline.evictions > 0)
    if not len(gone):
        chart.row(f"<b>{side.name}</b>: nothing was evicted", 12, visible=False).add("", x=[], y=[])
        return
    row = chart.row(f"<b>{side.name}</b> tokens evicted (estimated)", height, tickformat="~s")
    calls = chart.buckets.events(tokens.sum(axis=1) + timeline.evictions)
    tops = tokens[calls].cumsum(axis=1)
    width = 6 if len(calls) < 15 else 3 if len(calls) < 60 else 1.5
    for slot in INPUT_SLOTS:
        has = tokens[calls, slot] > 0
        x, top = calls[has] + 1, tops[has, slot]
        row.segments(
            slot.label, (x, top - tokens[calls[has], slot]), (x, top), SLOT_COLOURS[slot], width=width
        )


def _draw_faults(chart: CallChart, side: Side, height: int) -> None:
    """One lane per call with a fault, from the earliest removal that it ran into."""
    timeline, counts = side.run.timeline, side.run.faults.total
    chart.reading("   faults", counts)
    chart.draw_attention(counts > 0)
    if not counts.any():
        return
    causes, removed_at = fault_causes(timeline), np.arange(timeline.n_calls)
    np.minimum.at(removed_at, causes.call, causes.removed_at)
    calls = chart.buckets.events(counts)
    lanes = np.arange(len(calls))
    title = f"<b>{side.name}</b> faults (a proxy), from removal to need"
    row = chart.row(title, min(30 + 6 * len(calls), height), visible=False, range=[len(calls), -1])
    row.segments("", (removed_at[calls] + 1, lanes), (calls + 1, lanes), faded(HARM, 0.5))
    row.marks("fault", calls, lanes, HARM, "circle")
