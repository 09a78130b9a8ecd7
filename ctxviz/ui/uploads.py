"""The uploader. A file that gives nothing leaves everything as it was.

It takes one line wherever it stands: what it has to say goes to the page's notices, and its question to a
dialog.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ctxviz.analysis.wording import counted
from ctxviz.errors import with_formats_once
from ctxviz.facts.names import session_title
from ctxviz.readers import Loaded, read_uploads
from ctxviz.report.masking import shortened
from ctxviz.store import EditedCopy, SessionRow, StoreError
from ctxviz.ui import catalog
from ctxviz.ui.access import is_shared
from ctxviz.ui.catalog import UNSTORED
from ctxviz.ui.elements import literal
from ctxviz.ui.instructions import add_instruction_files, is_instruction_file
from ctxviz.ui.session_names import TITLE_LENGTH
from ctxviz.ui.state import State

EDITED_COPIES = "edited copies"

_BUTTON_ALONE = """<style>
.st-key-uploader [data-testid="stFileUploaderDropzone"] {
    padding: 0; min-height: 0; background: none; border: none
}
.st-key-uploader [data-testid="stFileUploaderDropzoneInstructions"] { display: none }
</style>"""
_BUTTON_WIDTH = 94
_OUTCOMES = {
    "added": "Added “{}”, with {}.",
    "updated": "Updated “{}”, which now has {}.",
    "unchanged": "Unchanged: the store already has “{}”, with {}.",
}


def show_uploader(state: State, *, then_open: bool = True) -> None:
    try:
        place = (
            f"Uploads are kept in {literal(catalog.store_location())} until you delete them "
            "on the Sessions page."
        )
    except StoreError as error:
        place = f"Uploads are not kept: {literal(catalog.explained(error))}"
    batch = state.kept.setdefault("upload batch", 0)
    st.html(_BUTTON_ALONE)
    line = st.container(
        key="uploader",
        horizontal=True,
        vertical_alignment="center",
        gap="xsmall",
        width="content",
        wrap=False,
    )
    with line:
        files = st.file_uploader(
            "Upload logs",
            accept_multiple_files=True,
            key=f"uploads-{batch}",
            label_visibility="collapsed",
            width=_BUTTON_WIDTH,
        )
        st.caption(
            "logs to the team's store" if is_shared() else "logs to your store",
            width="content",
            help="Logs of Claude Code, Codex and other agents, API captures, traces or message lists; "
            f"also .zip, .gz or .zst. {place}",
        )
    if files:
        _take(state, files)
        if not then_open and state.next_page == "Profile" and state.session != UNSTORED:
            state.next_page = ""
        # A new key empties the uploader, which would otherwise hold on to the bytes.
        state.kept["upload batch"] += 1
        st.rerun()
    if copies := state.kept.get(EDITED_COPIES):
        title = "The stored copy is longer" if copies[0].is_earlier_state else "Replace the stored version?"
        st.dialog(title, on_dismiss=partial(state.kept.pop, EDITED_COPIES, None))(_offer_replacing)(state)


def _offer_replacing(state: State) -> None:
    copy = state.kept[EDITED_COPIES][0]
    whom = " for the whole team" if is_shared() else ""
    st.text(f"{copy.notice} Replacing erases that version{whom}, and cannot be undone.")
    with st.container(horizontal=True):
        # Keyed by the log, so that a double click does not answer for the next one.
        key = copy.prepared.log.digest
        is_keeping = st.button("Keep it", key=f"keep-{key}", type="primary")
        is_replacing = st.button("Replace it", key=f"replace-{key}")
    if is_replacing:
        _replace(state, copy)
    if is_replacing or is_keeping:
        state.kept[EDITED_COPIES].remove(copy)
        st.rerun()


def _replace(state: State, copy: EditedCopy) -> None:
    try:
        key = catalog.store().replace(copy).id
    except StoreError as error:
        state.notices = [(True, catalog.explained(error))]
        return
    if state.session in (copy.added.id, *copy.other_versions):
        state.open_session(key)
    state.notices = [(False, f"Replaced the stored version of {copy.prepared.log.name}.")]


def _take(state: State, files: Sequence[UploadedFile]) -> None:
    state.notices = []
    add_instruction_files(state, [file for file in files if is_instruction_file(file.name)])
    logs = [(file.name, file.getvalue()) for file in files if not is_instruction_file(file.name)]
    if not logs:
        state.next_page = "Instruction files"
        return
    bar = st.progress(0.0, "Reading…")
    loaded = read_uploads(
        logs, progress=lambda share, name: bar.progress(0.8 * share, f"Reading {literal(name)}")
    )
    state.notices += [(True, line) for line in with_formats_once(map(str, loaded.refused))]
    if loaded.sessions:
        bar.progress(0.9, "Storing…")
        _open(state, loaded)


def _open(state: State, loaded: Loaded) -> None:
    edited: list[EditedCopy] = []
    try:
        statuses = _keep(loaded, edited)
        rows = catalog.store().find(statuses)
    except StoreError as error:
        key, state.kept[UNSTORED] = UNSTORED, loaded.sessions[0]
        title = session_title(loaded.sessions[0])
        state.notices.append((True, f"“{title}” is open, but was not stored: {catalog.explained(error)}"))
    else:
        # A sub-agent's row is gone if it has joined a session that came later in the upload.
        stored = [(rows[key], status) for key, status in statuses.items() if key in rows]
        key = stored[0][0].id if stored else ""
        state.opened |= {row.id: row.title for row, _ in stored}
        state.notices.append((False, _outcome(stored)))
    state.kept[EDITED_COPIES] = edited
    notices = state.notices
    state.open_session(key)
    state.notices, state.next_page = notices, "Profile"


def _keep(loaded: Loaded, edited: list[EditedCopy]) -> dict[str, str]:
    """What became of each session, by id. Several files may be pieces of one."""
    statuses: dict[str, str] = {}
    for session in loaded.sessions:
        key, status = catalog.keep(session, loaded.sources[session], edited.append)
        if statuses.get(key, "unchanged") == "unchanged":
            statuses[key] = status
    return statuses


def _outcome(stored: list[tuple[SessionRow, str]]) -> str:
    if len(stored) == 1:
        [(row, status)] = stored
        return _OUTCOMES[status].format(shortened(row.title, TITLE_LENGTH), counted(row.calls, "call"))
    counts = Counter(status for _, status in stored)
    return f"Sessions: {', '.join(f'{counts[status]:,} {status}' for status in _OUTCOMES)}."
