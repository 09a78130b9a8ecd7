"""The page that checks instruction files such as AGENTS.md."""

from collections.abc import Sequence

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ctxviz.analysis.findings import lint_file, section_table
from ctxviz.analysis.findings.lint import UNREADABLE_NOTE, instruction_text, is_readable
from ctxviz.model import CtxvizError
from ctxviz.report.summaries import sections_table
from ctxviz.ui.elements import literal, table
from ctxviz.ui.state import State, current_state
from ctxviz.ui.views.findings import show_finding

_NAMES = ("agents.md", "claude.md", "claude.local.md", "gemini.md", ".cursorrules")
_MOST_MEGABYTES = 2
_KEPT = "instruction files"


def is_instruction_file(name: str) -> bool:
    return name.lower() in _NAMES


def add_instruction_files(state: State, files: Sequence[UploadedFile]) -> None:
    if files:
        _keep(state, files)


def _keep(state: State, files: Sequence[UploadedFile]) -> None:
    """In the place of all earlier files, and of what was wrong with them."""
    texts, errors = [], []
    for file in files:
        try:
            texts.append((file.name, instruction_text(file.name, file.getvalue())))
        except CtxvizError as error:
            errors.append(str(error))
    state.kept[_KEPT] = texts, errors


def show_instructions_page() -> None:
    state = current_state()
    st.header("Check an instruction file", anchor=False)
    st.file_uploader(
        "AGENTS.md, CLAUDE.md or .cursorrules. Upload nested ones together to find text that they repeat.",
        accept_multiple_files=True,
        key="instruction-uploads",
        max_upload_size=_MOST_MEGABYTES,
        on_change=lambda: _keep(state, st.session_state["instruction-uploads"]),
    )
    files, errors = state.kept.get(_KEPT, ([], []))
    for error in errors:
        st.error(literal(error))
    if not files:
        st.info(
            "An instruction file is sent with every call. Upload one to see its size by "
            "section, and what it lacks."
        )
    for place, (name, text) in enumerate(files):
        sections = section_table(text)
        st.subheader(
            f"{literal(name)} about {sum(section.tokens for section in sections):,} tokens (estimated)",
            anchor=False,
        )
        left, right = st.columns(2)
        with left:
            findings = lint_file(name, text, files[:place] + files[place + 1 :])
            for finding in findings:
                with st.container(border=True, gap="xsmall"):
                    show_finding(finding)
            if not is_readable(text):
                st.info(UNREADABLE_NOTE)
            elif not findings:
                st.success("Nothing to change.")
        with right:
            table(sections_table(sections)._replace(name=f"sections-{place + 1}"), rows=14)
