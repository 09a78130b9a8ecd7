"""The Sessions page, top to bottom, and tuning one policy on its selection."""

from functools import partial

import streamlit as st

from ctxviz.analysis.wording import counted
from ctxviz.store import Store
from ctxviz.ui import catalog
from ctxviz.ui.access import is_shared
from ctxviz.ui.elements import bind, literal, reveal, show_notices
from ctxviz.ui.sessions.discovery import show_discover_button, show_import, watch_import
from ctxviz.ui.sessions.listing import show_listing
from ctxviz.ui.sessions.overview import show_overview
from ctxviz.ui.sessions.selection import (
    Selection,
    clear_filters,
    load_sessions,
    show_costliest_projects,
    show_filters,
)
from ctxviz.ui.sessions.side_by_side import show_side_by_side
from ctxviz.ui.state import State, current_state
from ctxviz.ui.uploads import show_uploader
from ctxviz.ui.views.advice import show_advice_across
from ctxviz.ui.views.tune import ask_for_search, show_search

_MOST_TUNED_ON = 12
_MOST_NOTICES_UNFOLDED = 3


def show_sessions_page() -> None:
    state, store = current_state(), catalog.store()
    running = watch_import(state)
    n_stored = store.search(limit=0).total
    _show_top(state, n_stored)
    if running:
        show_import(running)
    if running and not n_stored:
        return
    if not n_stored:
        discover = "" if is_shared() else "press **Discover** to look in your agents' usual folders, "
        st.info(f"No sessions are stored yet. Upload a log, {discover}or run `ctxviz import PATH`.")
        return
    _offer_update(store)
    _show_store_notices(store)
    query = show_filters(store.choices())
    show_costliest_projects(query)
    n_matching = store.search(query.filter, limit=0).total
    if not n_matching:
        st.info("No session matches. Use fewer words or wider limits: an unknown figure passes no limit.")
        st.button("Clear the search and filters", on_click=clear_filters)
        return
    selection = Selection(query, n_matching, query.among(state.picked))
    show_listing(state, selection)
    state.across = state.across if state.across in _VIEWS else State.across
    st.segmented_control(
        "Across the selection",
        list(_VIEWS),
        required=True,
        width="stretch",
        label_visibility="collapsed",
        **bind("across", state.across, partial(_open_view, state)),
    )
    _VIEWS[state.across](state, selection)
    reveal(state)


def _open_view(state: State, view: str) -> None:
    state.across, state.revealed = view, "across"


def _show_top(state: State, n_stored: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.header("Sessions", anchor=False, width="content")
        st.caption(f"{counted(n_stored, 'session')} kept in {literal(catalog.store_location())}", wrap=False)
        if not is_shared():
            show_discover_button(state)
        show_uploader(state, then_open=False)
    with st.container(gap="xsmall"):
        show_notices(state)


def _offer_update(store: Store) -> None:
    if not (n_outdated := store.outdated()):
        return
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.markdown(f"An earlier release worked out the figures of {counted(n_outdated, 'session')}.")
        is_asked = st.button("Update them")
    if is_asked:
        bar = st.progress(0.0, "Updating figures…")
        store.rebuild(progress=lambda share, _: bar.progress(share, "Updating figures…"))
        st.rerun()


def _show_store_notices(store: Store) -> None:
    if notices := store.notices():
        label = f"{counted(len(notices), 'warning')} about stored logs"
        with st.expander(label, expanded=len(notices) <= _MOST_NOTICES_UNFOLDED, icon=":material/warning:"):
            st.text("\n".join(notices))


def _show_tuner(state: State, selection: Selection) -> None:
    rows = selection.first(_MOST_TUNED_ON)
    subject = hash(tuple((row.id, row.calls, row.cost) for row in rows))
    is_cut = len(rows) < selection.size
    scope = f"the first {len(rows)} of {selection}" if is_cut else str(selection)
    remark = f"At most {_MOST_TUNED_ON} are loaded here; `ctxviz tune PATH...` takes any number." * is_cut
    ask_for_search(state, subject, "Tune on these", scope, remark)
    show_search(state, subject, lambda: load_sessions(rows))


_VIEWS = {
    "Totals": show_overview,
    "Advice": show_advice_across,
    "Side by side": show_side_by_side,
    "Tune": _show_tuner,
}
