"""Any text of the session, and when it entered, left and was needed."""

from functools import partial

import streamlit as st

from ctxviz.analysis.search import Hit, place_of, search
from ctxviz.analysis.wording import counted
from ctxviz.facts.names import thread_titles
from ctxviz.model import Thread
from ctxviz.report.search import hit_title, hits_table, phrase_story
from ctxviz.ui.elements import bind, literal
from ctxviz.ui.reading import close_drawer, show_drawer, show_story, show_text, table_with_drawer
from ctxviz.ui.scene import Drawing, Scene


def show_search(scene: Scene) -> Drawing:
    state = scene.state
    st.text_input(
        "Search the session",
        type="search",
        placeholder="Any text, in every thread: a name, a path, something you said",
        label_visibility="collapsed",
        **bind("query", state.query, partial(setattr, state, "query")),
    )
    yield
    if not state.query.strip():
        st.caption("Press Enter to find the exact text, in upper or lower case, in every prompt and reply.")
    elif hits := search(scene.session, state.query):
        _show_hits(scene, hits)
    else:
        st.info(f"No block holds {literal(state.query)}.")
    show_drawer(state)


def _show_hits(scene: Scene, hits: list[Hit]) -> None:
    phrase, session = scene.state.query, scene.session
    threads = list(dict.fromkeys(hit.thread for hit in hits))
    names = (
        dict(zip(session.threads, thread_titles(session), strict=True)) if len(session.threads) > 1 else {}
    )
    told = scene.thread if scene.thread in threads else threads[0]
    found = f"**{counted(len(hits), 'block')}**"
    if names:
        found += f" in {counted(len(threads), 'thread')}. In {literal(names[told])}:"
    stories = (f"{side.name}: {phrase_story(side.run.timeline, phrase)}." for side in scene.sides_in(told))
    st.markdown("  \n".join([found, *stories]))
    content = hits_table(
        hits,
        phrase,
        [side.name for side in scene.sides],
        lambda thread: [side.run.timeline for side in scene.sides_in(thread)],
        names,
    )
    table_with_drawer(scene.state, content, "A hit", partial(_show_hit, scene, phrase, names), rows=8)


def _show_hit(scene: Scene, phrase: str, names: dict[Thread, str], hit: Hit) -> None:
    if hit.source >= 0:
        show_story(scene, hit.thread, hit.source)
    else:
        st.text(hit_title(hit))
        st.caption(f"The reply of call {hit.call + 1:,}, which no prompt held.")
    show_text(hit.block, "hit", 400, place_of(phrase, hit.block.text))
    where = f" of {literal(names[hit.thread])}" if names else ""
    if st.button(f"Show call {hit.call + 1:,}{where}", icon=":material/arrow_forward:"):
        state = scene.state
        if hit.thread is not scene.thread:
            state.open_thread(scene.session.threads.index(hit.thread))
        state.select(hit.call, hit.source)
        state.open_view("Slots")
        close_drawer(state)
        st.rerun()
