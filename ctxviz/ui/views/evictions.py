"""What left the window, and what was needed after it had."""

from functools import partial

import numpy as np
import streamlit as st

from ctxviz.analysis.faults import Fault
from ctxviz.analysis.forgetting import forgotten_at, removal_behind, worst_removal
from ctxviz.analysis.wording import counted
from ctxviz.report.charts.evictions import evictions_figure
from ctxviz.report.tables import compactions_table, evictions_table, faults_table
from ctxviz.report.verdicts import fault_range
from ctxviz.ui.elements import call_chart
from ctxviz.ui.inspector import show_call, show_span
from ctxviz.ui.reading import show_block, show_drawer, table_with_drawer
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_scrubber
from ctxviz.ui.views.forgetting import show_forgetting, show_in_full


def show_evictions(scene: Scene) -> Drawing:
    timeline = scene.side.run.timeline
    chosen = None if scene.state.call is None else removal_behind(timeline, scene.call)
    call = worst_removal(timeline) if chosen is None else chosen
    chart, answer = st.columns([5, 7])
    with chart:
        marked = call if scene.state.call is None else scene.call
        call_chart(evictions_figure(scene.sides, marked), "evictions-chart", "Evictions and faults by call")
    yield
    with answer, st.container(gap="xsmall"):
        if call is not None:
            show_forgetting(scene, forgotten_at(timeline, call))
        elif timeline.is_recording:
            st.info("The agent removed nothing to save room. Replay a policy to see what it would evict.")
        else:
            st.info("The policy evicted nothing. Make the window smaller to see what it would lose.")
    show_scrubber(scene)
    with st.container(gap="xsmall"):
        if call is not None:
            _show_lists(scene)
    show_call(scene)
    show_drawer(scene.state)


def _show_lists(scene: Scene) -> None:
    """Each is closed at first, and then costs nothing."""
    run, name, state = scene.side.run, scene.side.name + scene.in_thread, scene.state
    section = partial(st.expander, on_change="rerun")
    if run.timeline.is_recording and (compactions := compactions_table(scene.thread)).items:
        with section(f"{name}: {counted(len(compactions.items), 'compaction')}", key="compactions") as shown:
            if shown.open:
                table_with_drawer(
                    state,
                    compactions,
                    "What it forgot",
                    lambda loss: show_in_full(forgotten_at(run.timeline, loss.call)),
                )
    faults = f"{name}: faults in {fault_range(run.totals)} of {run.totals.calls:,} calls"
    with section(faults, key="faults") as shown:
        if shown.open:
            _show_faults(scene)
    with section(f"{name}: {counted(run.totals.evictions, 'eviction')}", key="evictions") as shown:
        if shown.open:
            gone = evictions_table(run.timeline)
            focus = min(int(np.sum(run.timeline.evictions[: scene.call])), len(gone.items) - 1)
            table_with_drawer(state, gone, "An evicted block", partial(show_span, scene), focus=focus)


def _show_faults(scene: Scene) -> None:
    totals = scene.side.run.totals
    edits = "blind edits unknown" if totals.blind_edits is None else counted(totals.blind_edits, "blind edit")
    st.caption(
        f"{counted(totals.reuse_faults, 'reuse')} of a removed string; {edits}. "
        "Both are estimated proxies for loss. Pick a row to read the block."
    )

    def show(fault: Fault) -> None:
        show_block(scene, fault.source, fault.subject)

    if totals.fault_calls:
        table_with_drawer(scene.state, faults_table(scene.side.run.timeline), "A fault", show)
