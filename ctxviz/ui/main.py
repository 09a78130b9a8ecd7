"""The frame around every page: navigation, and the look and behaviour that Streamlit has no setting for."""

from pathlib import Path

import streamlit as st
from streamlit import net_util

from ctxviz.model import CtxvizError
from ctxviz.report.charts.style import SLOT_COLOURS
from ctxviz.ui import catalog
from ctxviz.ui.echoes import ask_for_receipt
from ctxviz.ui.elements import literal
from ctxviz.ui.instructions import show_instructions_page
from ctxviz.ui.link import follow_url, forget_held_text, mirror_in_url
from ctxviz.ui.profile import show_profile_page
from ctxviz.ui.sessions.page import show_sessions_page
from ctxviz.ui.sign_in import let_in, show_account
from ctxviz.ui.state import current_state, forget_deleted

_RULES = """
/* The empty band above the page would push the chart off a small screen, as would a two-line uploader. */
[data-testid="stMainBlockContainer"] { padding: 4.2rem 2rem 3rem }
[data-testid="stSidebarHeader"] { height: 2.2rem; margin-bottom: 0 }
[data-testid="stFileUploaderDropzone"] { flex-direction: row !important; align-items: center !important }
[data-testid="stFileUploaderDropzone"] > span { width: auto !important }
/* This toolbar would cover the filters, and search one page alone. A toast would cover the uploader. */
.st-key-listing [data-testid="stElementToolbar"] { display: none }
[data-testid="stToastContainer"] { top: auto !important; bottom: 1rem }
/* Only page.js presses these. */
[class*="st-key-tick-"] { display: none }
/* Hidden: the holders of scripts and of the redraw's number (see echoes.py). */
[data-testid="stLayoutWrapper"]:has(> .st-key-script, > .st-key-scroll) { display: none }
/* What is scrolled to must not end up under the top bar. */
[class*="st-key-"] { scroll-margin-top: 4.2rem }
/* The headline shares the first screen with the chart. */
.st-key-session-title [data-testid="stText"] * {
    font-size: 1.15rem; font-weight: 600;
    white-space: nowrap !important; overflow: hidden; text-overflow: ellipsis
}
.st-key-answers [data-testid="stColumn"] > div > div > div { padding: 0.6rem 0.8rem }
.st-key-answers h3 { font-size: 1.5rem }
.st-key-answers :is(h3, h5) { padding: 0.1rem 0 0.2rem }
.st-key-answers [data-testid="stMarkdownContainer"], .st-key-answers [data-testid="stCaptionContainer"] {
    margin-bottom: 0
}
.st-key-answers p { margin-bottom: 0; font-size: 0.875rem; line-height: 1.35 }
.st-key-answers button { min-height: 1.9rem; padding-block: 0 }
.st-key-figures { padding-block: 0.5rem }
/* The views of the window stand apart from the questions. */
.st-key-view button:nth-last-child(4) { margin-right: 1rem; border-radius: 0 0.5rem 0.5rem 0 }
.st-key-view button:nth-last-child(3) { border-radius: 0.5rem 0 0 0.5rem }
/* The stack's legend is a list of buttons, which would each be as tall as a text field. */
:is(.st-key-legend, .st-key-trail) .stButton button { min-height: 0; padding: 0; white-space: nowrap }
.st-key-legend button p { font-size: 0.8rem; line-height: 1.3rem }
.st-key-legend button p > span:first-child:not(:only-child) { font-size: 1.25rem; line-height: 1 }
/* A fade on each outdated element slows every redraw. One timer dims them all, if the wait is long. */
[data-stale="true"] { opacity: var(--outdated, 1) !important; transition: none !important }
[data-test-script-state="running"] { animation: dim 0s 0.5s forwards }
@keyframes dim { to { --outdated: 0.35 } }
"""
# The slots' colours are added in CSS, since a screen reader would spell out markup in a label.
_SWATCHES = "".join(
    f'.st-key-ratio-{slot.label} label p::before {{ content: "■ "; color: {colour} }}'
    for slot, colour in SLOT_COLOURS.items()
)
_STYLE = f"<style>{_RULES}{_SWATCHES}</style>"
_SCRIPT = f"<script>{Path(__file__).with_name('page.js').read_text(encoding='utf-8')}</script>"


def forbid_address_lookups() -> None:
    """Streamlit asks an outside service for this machine's address, and has no setting against it.

    It does so to print the address, and to judge a request from an unlisted origin.
    """
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]


def main() -> None:
    forbid_address_lookups()
    st.set_page_config("ctxviz", layout="wide", initial_sidebar_state=330)
    st.html(_STYLE)
    # No icons: the browser would fetch the open page's from a font host, for its tab.
    pages = [
        st.Page(show_profile_page, title="Profile", default=True),
        st.Page(show_sessions_page, title="Sessions", url_path="sessions"),
        st.Page(show_instructions_page, title="Instruction files", url_path="instructions"),
    ]
    is_let_in = let_in()
    page = st.navigation(pages, position="top" if is_let_in else "hidden")
    if not is_let_in:
        return
    state = current_state()
    wanted, state.next_page = state.next_page, ""
    if wanted and wanted != page.title:
        st.switch_page(next(each for each in pages if each.title == wanted))
    hidden = st.container(key="script")
    hidden.html(_SCRIPT, unsafe_allow_javascript=True)
    follow_url(state)
    try:
        forget_held_text(forget_deleted(state))
        page.run()
    except CtxvizError as error:
        st.error(literal(catalog.explained(error)))
    show_account()
    mirror_in_url(state)
    with hidden:
        ask_for_receipt()
