"""The selected call: its blocks in order, and any block's full text."""

from datetime import UTC, datetime
from functools import partial

import numpy as np
import streamlit as st

from ctxviz.analysis.call_figures import listed_figures
from ctxviz.analysis.wording import counted
from ctxviz.model import INPUT_SLOTS, Form, Kind, Reason, Timeline
from ctxviz.report.charts.style import SLOT_COLOURS
from ctxviz.report.search import stay_words
from ctxviz.report.tables import cell_text, prompt_table, span_title
from ctxviz.ui.elements import literal, prose, table
from ctxviz.ui.reading import show_story, show_text
from ctxviz.ui.scene import Scene
from ctxviz.ui.state import State

_TEXT_HEIGHT = 330


def show_call(scene: Scene) -> None:
    with st.container(key="inspector"):
        _show_call(scene)


def _show_call(scene: Scene) -> None:
    timeline, call = scene.side.run.timeline, scene.call
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"Call {call + 1:,} of {timeline.n_calls:,}, {scene.side.name.lower()}", anchor=False)
        only_changes = st.toggle("Only what changed since the last call", key="only-changes")
    st.markdown(_summary(scene))
    blocks = prompt_table(timeline, call, only_changes=only_changes)
    if not blocks.items:
        st.info("Nothing changed." if only_changes else "The log does not show this call's prompt.")
        return
    index = _chosen_span(scene, timeline)
    left, right = st.columns([2, 1])
    with left:
        focus = blocks.items.index(index) if index in blocks.items else len(blocks.items) - 1
        pick = partial(_pick, scene, timeline)
        table(blocks._replace(name="blocks"), rows=13, on_pick=pick, focus=focus)
    with right:
        show_span(scene, index, "inspected", _TEXT_HEIGHT)
        _offer_tracking(scene.state, timeline.spans[index].source)


def _pick(scene: Scene, timeline: Timeline, index: int) -> None:
    span = timeline.spans[index]
    scene.state.select(scene.call, span.source)
    scene.state.kept["own block"] = span.block if span.source < 0 else None


def _summary(scene: Scene) -> str:
    side, call = scene.side, scene.call
    timeline, recorded = side.run.timeline, scene.thread.calls[call]
    only = slice(call, call + 1)
    figures = [
        f"{figure.heading} **{prose(cell_text(figure.values(side.run, only)[0], figure.unit))}** "
        f"({figure.basis_in(side.run, calls=only)})"
        for figure in listed_figures()
    ]
    slots = " ".join(
        f':color[■]{{foreground="{SLOT_COLOURS[slot]}"}} {slot.label} {timeline.slot_tokens[call, slot]:,}'
        for slot in INPUT_SLOTS
    )
    # A block that was evicted before it was sent counts as come and gone, as it does among the evictions.
    counts, left = (timeline.start < timeline.end) | timeline.evicted, timeline.end == call
    changes = [
        f"{sign}{timeline.tokens[moved].sum():,} tokens in {counted(int(moved.sum()), noun)}"
        for sign, noun, moved in (
            ("+", "block", counts & (timeline.start == call)),
            ("−", "evicted block", left & timeline.evicted),
            ("−", "block", counts & left & ~timeline.evicted),
        )
        if moved.any()
    ]
    facts = [
        f"Since the last call: {', '.join(changes) or 'no change'}",
        f"turn {recorded.turn}",
        literal(recorded.model) if recorded.model else "model not named",
        f"{datetime.fromtimestamp(recorded.time, UTC):%Y-%m-%d %H:%M:%S} UTC"
        if recorded.time
        else "no time logged",
    ]
    return "  \n".join([" · ".join(figures), f"Slots (estimated): {slots}", " · ".join(facts)])


def _chosen_span(scene: Scene, timeline: Timeline) -> int:
    """The user's pick, even if it is not in this prompt; else the largest arrival."""
    state, prompt = scene.state, timeline.at(scene.call)
    stays = np.flatnonzero(timeline.source == state.block) if state.block >= 0 else prompt[:0]
    if own := state.kept.get("own block") if state.block < 0 else None:
        stays = prompt[[timeline.spans[i].source < 0 and timeline.spans[i].block == own for i in prompt]]
    if len(stays):
        return int(stays[max(int((timeline.start[stays] <= scene.call).sum()) - 1, 0)])
    if not len(prompt):
        return 0
    is_new = (timeline.start[prompt] == scene.call) & (timeline.kind[prompt] != Kind.UNLOGGED)
    return int(prompt[np.lexsort((timeline.tokens[prompt], is_new))[-1]])


def show_span(scene: Scene, index: int, key: str = "drawn", height: int = 440) -> None:
    """What stands in for an evicted block opens as that block."""
    timeline = scene.side.run.timeline
    span, source = timeline.spans[index], _original(timeline, index)
    block = span.block
    if source < 0:
        st.text(span_title(timeline, index))
        stay = stay_words(span.start, int(timeline.end[index]), timeline.why_left(index))
        st.caption(f"{span.tokens:,} tokens (estimated); {stay}.")
    else:
        show_story(scene, scene.thread, source)
        is_stand_in = span.form is not Form.WHOLE or source != span.source
        if not (is_stand_in and st.toggle("Show what took its place", key=f"stand-in-{key}")):
            block = scene.thread.spans[source].block
    if block is span.block and span.form is Form.MODELLED_SUMMARY:
        st.info("A modelled summary has a size but no text.")
    else:
        show_text(block, f"{key}-{source}", height)


def _original(timeline: Timeline, index: int) -> int:
    """The recorded span that this is or stands for, before the agent masked it."""
    source, recorded = timeline.spans[index].source, Timeline.recorded(timeline.thread)
    while (
        source >= 0
        and (old := recorded.spans[source].replaces) >= 0
        and recorded.reason[old] == Reason.MASKED
    ):
        source = old
    return source


def _offer_tracking(state: State, source: int) -> None:
    if state.view == "Positions" and source >= 0 and source not in state.tracked_blocks:
        track = partial(setattr, state, "tracked_blocks", (*state.tracked_blocks, source))
        st.button("Track this block", icon=":material/my_location:", on_click=track)
