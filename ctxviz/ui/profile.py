"""The main page: one thread of one session, recorded against replayed, under a verdict and its figures."""

import time
from functools import partial

import streamlit as st

from ctxviz.analysis.run import Run
from ctxviz.analysis.wording import counted, short_tokens
from ctxviz.model import CtxvizError, Session, Slot
from ctxviz.report.summaries import headline_figures
from ctxviz.report.verdicts import SAME_AGENT, billed, promised_beside_billed, stated_by_log, verdict
from ctxviz.ui import catalog
from ctxviz.ui.catalog import UNSTORED
from ctxviz.ui.elements import bind, literal, prose, show_change, show_notices
from ctxviz.ui.following import follow, show_follow_switch
from ctxviz.ui.scene import Scene
from ctxviz.ui.scrubber import play
from ctxviz.ui.sidebar import show_sidebar
from ctxviz.ui.state import State, current_state
from ctxviz.ui.trial import show_trial
from ctxviz.ui.uploads import show_uploader
from ctxviz.ui.views import VIEWS

_HEAD_START_SECONDS = 0.05
"""The browser lays out all that has arrived before it draws a chart, so the rest is held back this long."""
_ROUND_WINDOWS = [1000 * size for size in (1, 2, 4, 8, 16, 32, 64, 128, 200, 400, 1000)]


def show_profile_page() -> None:
    state = current_state()
    scene = Scene.of(state, _open_session(state))
    state.view = state.view if state.view in VIEWS else State.view
    drawing = VIEWS[state.view](scene)

    # The places are laid out first, so that the chart can be sent before anything else.
    top, views, view = st.container(gap="xsmall"), st.container(), st.container()
    with view:
        next(drawing)
    time.sleep(_HEAD_START_SECONDS)
    with top:
        _show_top(scene)
    views.segmented_control(
        "View",
        list(VIEWS),
        required=True,
        width="stretch",
        label_visibility="collapsed",
        **bind("view", state.view, partial(setattr, state, "view")),
    )
    show_sidebar(scene)
    with view:
        next(drawing, None)
    if state.is_playing:
        play(state, scene.call, len(scene.thread.calls))
    if state.is_following:
        follow(state, scene.session)


def _open_session(state: State) -> Session:
    if state.session == UNSTORED and UNSTORED in state.kept:
        upload: Session = state.kept[UNSTORED]
        return upload
    state.session = state.session or catalog.default_key()
    try:
        return catalog.session_for(state.session)
    except CtxvizError as error:
        state.open_session(catalog.FIRST_SAMPLE)
        state.notices = [(True, f"{error}. A sample is shown instead.")]
        return catalog.session_for(state.session)


def _show_top(scene: Scene) -> None:
    state, session = scene.state, scene.session
    left, right = st.columns([9, 5])
    with left, st.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            sample = " · a scripted sample" if catalog.is_sample(state.session) else ""
            size = counted(len(scene.thread.calls), "call")
            st.caption(f"{literal(session.name)} {session.format} · {size}{sample}", width="content")
            if session.warnings:
                with st.popover(
                    counted(len(session.warnings), "warning"), type="tertiary", icon=":material/warning:"
                ):
                    st.text("\n".join(session.warnings))
            show_follow_switch(state)
        _show_verdict(scene)
    with right:
        show_uploader(state)
    with st.container(gap="xsmall"):
        show_notices(state)
        show_trial(scene)
    _show_figures(scene)


def _show_verdict(scene: Scene) -> None:
    run, state = scene.replayed, scene.state
    sentence = verdict(scene.recorded.totals, run.totals, run.policy, run.budget.window)
    if promise := promised_beside_billed([scene.recorded]):
        sentence = f"{promise} {sentence}"
    st.markdown(f"##### {prose(sentence)}", anchors=False)
    if not run.totals.evictions and run.policy.stages and (window := _window_that_binds(run)):
        st.button(
            f"The window is so large that nothing is evicted. Try {window:,} tokens",
            icon=":material/compress:",
            on_click=partial(state.edit_policy, window=window),
        )


def _window_that_binds(run: Run) -> int | None:
    """A round size that the prompt would outgrow, though the system slot fits with room to spare."""
    share = run.budget.limit / run.budget.window
    system = int(run.timeline.slot_tokens[:, Slot.SYSTEM].max())
    peak = run.totals.peak_prompt_tokens
    binding = [size for size in _ROUND_WINDOWS if size * share < peak and size < run.budget.window]
    if binding and binding[-1] * share > system + (peak - system) / 3:
        return binding[-1]
    exact = int((system + 0.7 * (peak - system)) / max(share, 0.01))
    return exact if 0 < exact < run.budget.window and peak > system else None


def _show_figures(scene: Scene) -> None:
    sides = scene.sides
    recorded, shown = (headline_figures(side.run.totals, side.size_basis) for side in (sides[0], sides[-1]))
    with st.container(horizontal=True, border=True, key="figures"):
        for before, after in zip(recorded, shown, strict=True):
            if len(sides) == 1:
                st.metric(f"{after.label} :gray[· {after.basis}]", prose(after.text), help=after.help)
            else:
                show_change(before, after, ("recorded", "replayed"), is_judged=scene.replayed.totals.can_run)
    st.caption(prose(" ".join(_notes(scene))))


def _notes(scene: Scene) -> list[str]:
    totals, assumptions = scene.recorded.totals, scene.state.assumptions
    notes = [
        f"Cost and cache figures are modelled, the recorded peak is {scene.sides[0].size_basis}, "
        "and losses are estimated."
    ]
    if totals.billed_cost_usd is not None:
        scope = " for this thread" if len(scene.session.threads) > 1 else ""
        notes.append(f"Billed{scope}, from reported usage: **{billed(totals)}**.")
    if stated := stated_by_log(totals):
        notes.append(stated)
    if totals.unpriced_calls:
        notes.append(
            f"No price is known for {counted(totals.unpriced_calls, 'call')}: set one under "
            "Prices and what-ifs."
        )
    if assumptions.is_what_if:
        notes.append("**A what-if applies to both modelled sides.**")
    if len(scene.sides) > 1:
        notes.append(SAME_AGENT.partition(". ")[0] + ".")
    if scene.recorded.budget.window != scene.replayed.budget.window:
        notes.append(f"The recording's window was {short_tokens(scene.recorded.budget.window)}.")
    return notes
