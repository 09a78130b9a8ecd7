"""Choosing the call: stepping, dragging and playing, and whose details are shown."""

from functools import partial

import streamlit as st

from ctxviz.ui.elements import bind, ticker
from ctxviz.ui.scene import Scene
from ctxviz.ui.state import SIDES


def show_scrubber(scene: Scene, *, with_sides: bool = True) -> None:
    state, last = scene.state, len(scene.thread.calls) - 1
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if last:
            for label, icon, step in (
                ("Previous call", "chevron_left", -1),
                ("Next call", "chevron_right", 1),
            ):
                go = partial(_step, scene, step)
                is_end = not 0 <= scene.call + step <= last
                st.button(
                    label.split()[0], key=label, icon=f":material/{icon}:", on_click=go, disabled=is_end
                )
            label, icon = ("Pause", "pause") if state.is_playing else ("Play", "play_arrow")
            st.button(label, key="play", icon=f":material/{icon}:", on_click=_toggle_play, args=(scene,))
            scrub = bind("call", scene.call + 1, lambda number: state.select(number - 1), bounds=last)
            st.slider("Selected call", 1, last + 1, format="call %d", label_visibility="collapsed", **scrub)
        if with_sides:
            show_side_switch(scene)
        if state.is_playing:
            ticker("play", partial(_play_on, scene))


def show_side_switch(scene: Scene) -> None:
    if len(scene.sides) > 1:
        choice = bind("side", scene.side.name, partial(setattr, scene.state, "side"))
        st.segmented_control("Details of", SIDES, required=True, label_visibility="collapsed", **choice)


def _step(scene: Scene, step: int) -> None:
    """Steps from the state's call, which is ahead of the scene's when clicks come faster than redraws."""
    last = len(scene.thread.calls) - 1
    call = scene.call if scene.state.call is None else min(scene.state.call, last)
    scene.state.select(min(max(call + step, 0), last))


def _toggle_play(scene: Scene) -> None:
    state = scene.state
    state.is_playing = not state.is_playing
    if state.is_playing and (state.call is None or scene.call == len(scene.thread.calls) - 1):
        state.select(0)


def _play_on(scene: Scene) -> None:
    state = scene.state
    if state.is_playing:
        _step(scene, 1)
        state.is_playing = state.call != len(scene.thread.calls) - 1
