"""The main agent, its sub-agents and its side calls, in one picture."""

import streamlit as st

from ctxviz.analysis.health import isolation
from ctxviz.analysis.wording import counted
from ctxviz.report.charts.threads import axis_of, threads_figure
from ctxviz.report.costs import thread_costs, threads_table
from ctxviz.report.summaries import isolation_table
from ctxviz.ui.elements import chart, prose, table
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_side_switch
from ctxviz.ui.state import TOP, State


def show_threads(scene: Scene) -> Drawing:
    state, session = scene.state, scene.session
    costs = thread_costs(scene.shown)
    with st.container(gap="xsmall"):
        heading = st.container(horizontal=True, vertical_alignment="center")
        chart(
            threads_figure(session, costs, state.thread),
            "threads-chart",
            "Each thread's calls over time, with its cost",
            lambda point: _open(state, int(point["customdata"])),
        )
        footing = st.container()
    yield
    heading.markdown(
        f"**Whole session** as {scene.side.name.lower()}: {counted(len(costs.rows), 'thread')} · "
        f"**{prose(costs.describe(costs.rows))}** ({costs.basis}). Click a thread to open it."
    )
    with heading:
        show_side_switch(scene)
    footing.caption(f"{axis_of(session).words}. Each mark is a call.")
    table(threads_table(costs), on_pick=lambda row: _open(state, row.index_in_session))
    if agents := isolation(session, state.assumptions):
        titles = {row.run.thread.name: row.title for row in costs.rows}
        st.subheader("What the recorded sub-agents kept out of the main window", anchor=False)
        table(isolation_table([agent._replace(thread=titles[agent.thread]) for agent in agents]))


def _open(state: State, thread: int) -> None:
    state.open_thread(thread)
    state.view, state.revealed = "Slots", TOP
