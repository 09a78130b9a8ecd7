"""What left the window, and what was needed after it had."""

from bisect import bisect_left

import streamlit as st

from ctxviz.analysis.wording import counted
from ctxviz.report.charts.over_calls import evictions_figure
from ctxviz.report.tables import compactions_table, evictions_table, faults_table
from ctxviz.report.verdicts import fault_range
from ctxviz.ui.elements import call_chart, table
from ctxviz.ui.inspector import show_call
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_scrubber


def show_evictions(scene: Scene) -> Drawing:
    call_chart(evictions_figure(scene.sides, scene.call), "evictions-chart", "Evictions and faults by call")
    yield
    show_scrubber(scene)
    run, name = scene.side.run, scene.side.name
    compactions = compactions_table(scene.thread)
    if run.timeline.is_recording and compactions.items:
        st.subheader("What each compaction dropped, and what was read again", anchor=False)
        table(compactions, rows=4)
    if not run.totals.evictions:
        st.info(
            "The agent removed nothing to save room. Switch to Replayed to see what the policy would evict."
            if run.timeline.is_recording
            else "The policy evicted nothing. Make the window smaller to see what it would lose."
        )
    else:
        st.subheader(
            f"{name}: faults in {fault_range(run.totals)} of {run.totals.calls:,} calls", anchor=False
        )
        _show_faults(scene)
        st.subheader(f"{name}: {counted(run.totals.evictions, 'eviction')}", anchor=False)
        gone = evictions_table(run.timeline)
        focus = bisect_left(gone.items, scene.call, key=lambda index: int(run.timeline.end[index]))
        table(gone, focus=min(focus, len(gone.items) - 1))
    show_call(scene)


def _show_faults(scene: Scene) -> None:
    run = scene.side.run
    edits = (
        counted(run.totals.blind_edits, "blind edit")
        if run.totals.blind_edits is not None
        else "blind edits unknown"
    )
    st.caption(
        f"{counted(run.totals.reuse_faults, 'reuse')} of a removed string; {edits}. Both are "
        "estimated proxies for "
        "loss. Pick a row to read the block."
    )
    if run.totals.fault_calls:
        table(faults_table(run.timeline), rows=6)
