"""Where things sat in the prompt."""

from functools import partial

import streamlit as st

from ctxviz.analysis.findings.cures import with_cure
from ctxviz.analysis.positions import CAVEAT, CITATION, Track, tracked
from ctxviz.analysis.run import Run
from ctxviz.engine.stages import Sandwich
from ctxviz.model import Ints
from ctxviz.report.charts.positions import exposure_figure, map_calls, positions_figure
from ctxviz.report.tables import tracks_table
from ctxviz.ui.elements import bind, call_chart, chart
from ctxviz.ui.inspector import show_call
from ctxviz.ui.reading import show_block, show_drawer, table_with_drawer
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_scrubber
from ctxviz.ui.trial import changes, try_stage


def show_positions(scene: Scene) -> Drawing:
    calls = map_calls(len(scene.thread.calls))
    mapped = [_tracks(scene, side.run, calls) for side in scene.sides]
    figure = positions_figure(scene.sides, mapped, scene.call, with_text=True)
    call_chart(figure, "positions-chart", "Position in the prompt by call")
    yield
    show_scrubber(scene)
    state, tracks = scene.state, _tracks(scene, scene.side.run)
    if tracks:
        content = tracks_table(tracks, scene.call)
        table_with_drawer(state, content, "A tracked block", partial(_show_track, scene), rows=6)
    left, right = st.columns([3, 2])
    with left:
        st.multiselect(
            "Track a phrase",
            state.phrases,
            accept_new_options=True,
            placeholder="Type a phrase and press Enter",
            help="The task, instructions and the best documents are tracked already. Any block can be "
            "tracked from its text below.",
            **bind("phrases", list(state.phrases), lambda phrases: setattr(state, "phrases", tuple(phrases))),
        )
        if state.tracked_blocks:
            st.button("Stop tracking my blocks", on_click=partial(setattr, state, "tracked_blocks", ()))
        _show_reminder(scene, tracks)
        st.caption(f"{CAVEAT} Curve: {CITATION}")
    with right:
        chart(exposure_figure(tracks, scene.call), "exposure-chart", "Tracked things on the cited curve")
    show_call(scene)
    show_drawer(state)


def _show_track(scene: Scene, track: Track) -> None:
    if track.source < 0:
        st.info("No block of this thread holds that phrase.")
    else:
        is_whole = track.category not in ("phrase", "prohibition", "instruction")
        show_block(scene, track.source, "" if is_whole else track.text)


def _tracks(scene: Scene, run: Run, calls: Ints | None = None) -> list[Track]:
    return tracked(run.timeline, scene.state.phrases, scene.state.tracked_blocks, calls=calls)


def _show_reminder(scene: Scene, tracks: list[Track]) -> None:
    section = st.expander("What would a reminder at the end change?", key="reminder", on_change="rerun")
    state, said = scene.state, [track for track in tracks if track.text]
    if not section.open:
        return
    with section:
        if not said:
            st.info("Nothing is tracked yet. Type a phrase above.")
            return
        # Numbered before they are ranked, so that a choice stays when a reminder changes the ranks.
        names = {f"{number}. {track.label}": track for number, track in enumerate(said, 1)}
        ranked = sorted(names, key=lambda name: -names[name].calls_buried)
        chosen = names[st.selectbox("Remind the model of", ranked, key="reminded")]
        text = st.text_area("In these words", chosen.text).strip()
        if not text:
            st.info("Write the reminder's words above.")
            return
        if (stage := Sandwich.in_full(text)) in state.policy.stages:
            st.success("The policy has this reminder.")
            return
        before, after = map(scene.under, (state.policy, with_cure(state.policy, stage)))
        st.markdown(f"With it: {changes(scene, before, after)}")
        st.button("Add this reminder to the policy", on_click=try_stage, args=(state, stage))
