"""Each call's prompt, split into what the cache served and what was processed again."""

from collections.abc import Sequence

import numpy as np

from ctxviz.analysis.sides import Side
from ctxviz.charts.call_chart import CallChart, scales
from ctxviz.charts.style import CACHED, HARM, NEUTRAL, REPLAYED, Spec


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
