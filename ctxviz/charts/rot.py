"""Obsolete content over time."""

import numpy as np

from ctxviz.analysis.health import rot_over_time
from ctxviz.analysis.sides import Side
from ctxviz.charts.call_chart import CallChart
from ctxviz.charts.style import CACHED, HARM, REPLAYED, Spec

_PARTS = (("stale reads", REPLAYED), ("duplicates", CACHED), ("failures", HARM))


def rot_figure(side: Side, selected: int | None = None) -> Spec:
    timeline = side.run.timeline
    chart, rot = CallChart(timeline.n_calls), rot_over_time(timeline)
    prompts = np.maximum(timeline.prompt_tokens, 1)
    title = "<b>Context rot</b>: obsolete share of the prompt (estimated)"
    row = chart.row(title, 90, tickformat=".0%", range=[0, max(1.1 * (rot.total / prompts).max(), 0.1)])
    calls = chart.buckets.peak_calls(rot.total / prompts)
    for (name, colour), tokens in zip(_PARTS, rot, strict=True):
        row.area(name, (tokens / prompts)[calls], colour)
        chart.reading(f"{name}, tokens", tokens)
    chart.draw_attention(rot.total / prompts)
    return chart.finish(selected)
