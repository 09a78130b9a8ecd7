"""What fills the window at each call."""

import streamlit as st

from ctxviz.report.charts.over_calls import slots_figure
from ctxviz.report.tables import calls_table
from ctxviz.ui.elements import call_chart, table
from ctxviz.ui.inspector import show_call
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_scrubber


def show_slots(scene: Scene) -> Drawing:
    call_chart(
        slots_figure(scene.sides, scene.call), "slots-chart", "Tokens per slot, cache misses and cost by call"
    )
    yield
    show_scrubber(scene)
    show_call(scene)
    if st.toggle("Every call's figures", key="every-call"):
        table(calls_table(scene.side.run), focus=scene.call)
