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

_RULES, _CODE = (Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "page.js"))
# The slots' colours are added in CSS, since a screen reader would spell out markup in a label.
_SWATCHES = "".join(
    f'.st-key-ratio-{slot.label} label p::before {{ content: "■ "; color: {colour} }}'
    for slot, colour in SLOT_COLOURS.items()
)
_STYLE = f"<style>{_RULES}{_SWATCHES}</style>"
_SCRIPT = f"<script>{_CODE}</script>"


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
