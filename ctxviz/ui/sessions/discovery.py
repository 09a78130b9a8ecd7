"""Importing from the agents' usual folders. Nothing in them is read until the user has seen the list.

The import has its own thread, since any click interrupts a page's script. A team's server offers none.
"""

import threading
from pathlib import Path

import streamlit as st

from ctxviz.errors import with_formats_once
from ctxviz.model import CtxvizError
from ctxviz.store import EditedCopy, Store, discover
from ctxviz.ui import catalog
from ctxviz.ui.elements import literal
from ctxviz.ui.state import State
from ctxviz.ui.uploads import EDITED_COPIES

_WATCH_SECONDS = 1
_WATCHED = "watched import"
_STOPPED = "The import stopped part-way, so the list and totals are incomplete"


class RunningImport(threading.Thread):
    def __init__(self, store: Store, folders: list[Path], restored: list[Path]) -> None:
        super().__init__(daemon=True)
        self._store, self._folders, self._restored = store, folders, restored
        self.share, self.file = 0.0, ""
        self.is_stop_asked = self.is_told = False
        self.outcome = [(True, f"{_STOPPED}; the server's log has the details.")]
        self.edited: list[EditedCopy] = []

    def run(self) -> None:
        try:
            report = self._store.import_paths(self._folders, progress=self._advance, restore=self._restored)
        except CtxvizError as error:
            self.outcome = [(True, f"{_STOPPED}: {error}")]
            return
        refusals = with_formats_once(map(str, report.refused))
        self.outcome = [(False, f"{report.summary()}."), *((True, line) for line in refusals)]
        self.edited = report.edited

    def _advance(self, share: float, file: str) -> None:
        self.share, self.file = min(share, 1.0), file
        if self.is_stop_asked and share < 1:
            raise CtxvizError("you stopped it. Discover imports the rest.")


_latest: RunningImport | None = None
"""Shared by all tabs, so that an import stays in sight when the tab that started it is closed."""


def show_discover_button(state: State) -> None:
    help_text = "List the usual log folders of the agents on this machine. Nothing is read until you agree."
    if st.button("Discover", icon=":material/folder_open:", help=help_text, disabled=_is_importing()):
        _offer(state, discover())


@st.dialog("Logs on this machine", width="medium")
def _offer(state: State, folders: list[Path]) -> None:
    if not folders:
        st.info(
            "None of the usual folders of Claude Code, Codex, Gemini CLI, OpenCode, Copilot CLI, pi, "
            "OpenHands or mini-SWE-agent exists here. Upload a log, or run `ctxviz import PATH`."
        )
        return
    st.markdown(
        "These places exist, and nothing in them has been read. Importing copies their logs into the store."
    )
    chosen = [folder for folder in folders if st.checkbox(literal(str(folder)), True)]
    is_restoring = st.toggle("Bring back the sessions that I deleted")
    st.caption("For gigabytes of logs `ctxviz import --discover` is quicker, since it uses several cores.")
    if st.button("Import", type="primary", disabled=not chosen):
        _start(chosen, chosen if is_restoring else [])
        state.kept[_WATCHED], state.notices = _latest, []
        st.rerun()


def _is_importing() -> bool:
    return _latest is not None and _latest.is_alive()


def _start(folders: list[Path], restored: list[Path]) -> None:
    global _latest
    if not _is_importing():
        _latest = RunningImport(catalog.store(), folders, restored)
        _latest.start()


def watch_import(state: State) -> RunningImport | None:
    """The import under way, if any. Call this before reading the store, or a partial list may look whole."""
    if _is_importing():
        state.kept[_WATCHED] = _latest
        return _latest
    if _latest and (state.kept.pop(_WATCHED, None) or not _latest.is_told):
        state.notices, _latest.is_told = list(_latest.outcome), True
        # Only this tab's uploader offers to replace the logs that were edited since they were stored.
        state.kept.setdefault(EDITED_COPIES, []).extend(_latest.edited)
        _latest.edited = []
    return None


@st.fragment(run_every=_WATCH_SECONDS)
def show_import(running: RunningImport) -> None:
    if not running.is_alive():
        st.rerun()
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        doing = f"Importing {literal(running.file)}" if running.file else "Listing the logs…"
        st.progress(running.share, f"**The list and totals are incomplete until this ends.** {doing}")
        st.button(
            "Stop", on_click=setattr, args=(running, "is_stop_asked", True), disabled=running.is_stop_asked
        )
