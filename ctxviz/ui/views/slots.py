"""What fills the window at each call."""

import streamlit as st

from ctxviz.report.charts.over_calls import slots_figure
from ctxviz.report.tables import calls_table
from ctxviz.ui.elements import call_chart, table
from ctxviz.ui.inspector import show_call
from ctxviz.ui.parts import parts_of, show_legend, show_trail
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_scrubber

_NAMED = 8
"""More tools or files than this could not be told apart by their shades."""


def show_slots(scene: Scene) -> Drawing:
    parts = parts_of(scene).folded(_NAMED)
    stack, legend = st.columns([3, 1], gap="xsmall")
    with stack:
        figure = slots_figure(scene.sides, scene.call, parts=parts)
        call_chart(figure, "slots-chart", "The prompt's parts, cache misses and cost by call")
    yield
    with legend, st.container(gap="xsmall"):
        show_trail(scene.state, parts.opened)
        show_legend(scene, parts)
    show_scrubber(scene)
    show_call(scene)
    if st.toggle("Every call's figures", key="every-call"):
        table(calls_table(scene.side.run), focus=scene.call)
