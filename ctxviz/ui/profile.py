"""The main page: a session's headline, and under it the views of one of its threads."""

import time

import streamlit as st

from ctxviz.analysis.wording import counted
from ctxviz.facts.names import session_title
from ctxviz.model import CtxvizError, Session
from ctxviz.ui import catalog
from ctxviz.ui.catalog import UNSTORED
from ctxviz.ui.elements import literal, reveal, show_notices
from ctxviz.ui.following import file_as_shown, follow, show_follow_switch, show_waiting
from ctxviz.ui.headline import show_answers, show_best_change, show_replay
from ctxviz.ui.scene import Scene
from ctxviz.ui.sidebar import show_sidebar
from ctxviz.ui.state import State, current_state
from ctxviz.ui.uploads import show_uploader
from ctxviz.ui.views import VIEWS, show_view_switch

_PLACES = ("title", "headline", "view-switch", "open-view")
_HEAD_START_SECONDS = 0.05
"""The browser lays out all that has arrived before it draws a chart, so the rest is held back this long."""


def show_profile_page() -> None:
    state = current_state()
    session = _open_session(state)
    if not session.threads:
        show_waiting(state)
        return
    scene = Scene.of(state, session)
    state.view = state.view if state.view in VIEWS else State.view
    drawing = VIEWS[state.view](scene)

    # The places are laid out first, so that the chart can be sent before anything else.
    title, headline, switch, view = (st.container(gap="xsmall", key=key) for key in _PLACES)
    with view:
        next(drawing)
    time.sleep(_HEAD_START_SECONDS)
    with title:
        _show_title(scene)
    with switch:
        show_view_switch(scene)
    show_sidebar(scene)
    last_answer = None
    with headline:
        if scene.has_replay:
            show_replay(scene)
        else:
            last_answer = show_answers(scene)
    with view:
        next(drawing, None)
    reveal(state)
    if last_answer:
        with last_answer.container(gap=None, height="stretch"):
            show_best_change(scene)
    if state.is_following:
        follow(state)


def _open_session(state: State) -> Session:
    if state.session == UNSTORED and UNSTORED in state.kept:
        upload: Session = state.kept[UNSTORED]
        return upload
    state.session = state.session or catalog.default_key()
    if catalog.can_follow(state.session):
        return file_as_shown(state)
    try:
        return catalog.session_for(state.session)
    except CtxvizError as error:
        state.open_session(catalog.FIRST_SAMPLE)
        state.notices = [(True, f"{error}. A sample is shown instead.")]
        return catalog.session_for(state.session)


def _show_title(scene: Scene) -> None:
    state, session = scene.state, scene.session
    left, right = st.columns([9, 5], vertical_alignment="center")
    with left, st.container(gap=None):
        st.container(key="session-title").text(session_title(session))
        with st.container(horizontal=True, vertical_alignment="center"):
            sample = " · a scripted sample" if catalog.is_sample(state.session) else ""
            size = counted(session.n_calls, "call")
            st.caption(f"{literal(session.name)} {session.format} · {size}{sample}", width="content")
            if session.warnings:
                with st.popover(
                    counted(len(session.warnings), "warning"), type="tertiary", icon=":material/warning:"
                ):
                    st.text("\n".join(session.warnings))
            show_follow_switch(state)
    with right:
        show_uploader(state)
    show_notices(state)
