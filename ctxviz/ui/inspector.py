"""The selected call: its blocks in order, and any block's full text."""

from datetime import UTC, datetime
from functools import partial

import numpy as np
import streamlit as st

from ctxviz.analysis.call_figures import listed_figures
from ctxviz.analysis.wording import REASONS, counted
from ctxviz.model import INPUT_SLOTS, Form, Kind, Span, Timeline
from ctxviz.report.charts.style import SLOT_COLOURS
from ctxviz.report.tables import cell_text, prompt_table, span_title
from ctxviz.ui.elements import literal, prose, table
from ctxviz.ui.scene import Scene

_TEXT_PAGE = 40_000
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
    left, right = st.columns([8, 5])
    with left:
        focus = blocks.items.index(index) if index in blocks.items else len(blocks.items) - 1
        pick = partial(_pick, scene, timeline)
        table(blocks._replace(name="blocks"), rows=13, on_pick=pick, focus=focus)
    with right:
        _show_text(scene, timeline, index)


def _pick(scene: Scene, timeline: Timeline, index: int) -> None:
    span = timeline.spans[index]
    scene.state.select(scene.call, span.source)
    scene.state.kept["own block"] = span.block.name if span.source < 0 else None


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
    is_sent = timeline.start < timeline.end
    changes = [
        f"{sign}{timeline.tokens[moved].sum():,} tokens in {counted(int(moved.sum()), 'block')}"
        for sign, moved in (
            ("+", is_sent & (timeline.start == call)),
            ("−", is_sent & (timeline.end == call)),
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
        stays = prompt[[timeline.spans[i].source < 0 and timeline.spans[i].block.name == own for i in prompt]]
    if len(stays):
        return int(stays[max(int((timeline.start[stays] <= scene.call).sum()) - 1, 0)])
    if not len(prompt):
        return 0
    is_new = (timeline.start[prompt] == scene.call) & (timeline.kind[prompt] != Kind.UNLOGGED)
    return int(prompt[np.lexsort((timeline.tokens[prompt], is_new))[-1]])


def _show_text(scene: Scene, timeline: Timeline, index: int) -> None:
    span, end, state = timeline.spans[index], timeline.end[index], scene.state
    st.text(span_title(timeline, index))
    stay = f"calls {span.start + 1:,}–{end:,}" if span.start < end else "never sent"
    why = f"; {REASONS[timeline.why_left(index)]}" if end < timeline.n_calls else ""
    st.caption(f"{span.tokens:,} tokens (estimated), {stay}{why}. Pick a row to read another block.")
    text = span.block.text
    if span.form is not Form.WHOLE and span.source >= 0 and st.toggle("Show the original"):
        text = timeline.original(index).text
    if not text:
        st.info(_why_no_text(span))
        return
    n_pages = -(-len(text) // _TEXT_PAGE)
    page = st.pagination(n_pages, key=f"text-page-{span.source}") if n_pages > 1 else 1
    st.code(text[(page - 1) * _TEXT_PAGE : page * _TEXT_PAGE], None, wrap_lines=True, height=_TEXT_HEIGHT)
    if state.view == "Positions" and span.source >= 0 and span.source not in state.tracked_blocks:
        track = partial(setattr, state, "tracked_blocks", (*state.tracked_blocks, span.source))
        st.button("Track this block", icon=":material/my_location:", on_click=track)


def _why_no_text(span: Span) -> str:
    if span.form is Form.MODELLED_SUMMARY:
        return "A modelled summary has a size but no text."
    if span.block.kind is Kind.UNLOGGED:
        return "The provider counted these tokens, but the log does not show them."
    if span.block.pixels:
        return "An image of {} × {} pixels.".format(*span.block.pixels)
    return "The log holds no text for this block."
