"""Policies as files, and by name in the store. Nothing saved is replaced or deleted without a question."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import streamlit as st

from ctxviz.engine import Policy
from ctxviz.model import CtxvizError
from ctxviz.ui import catalog
from ctxviz.ui.access import is_shared
from ctxviz.ui.elements import literal
from ctxviz.ui.state import State

_QUESTION, _REFUSAL = "policy question", "policy refusal"


class _Question(NamedTuple):
    text: str
    yes: str
    act: Callable[[], None]


def listed_policies() -> dict[str, Policy]:
    """The saved ones, under names that no preset has."""
    return {f"saved: {name}": policy for name, policy in catalog.saved_policies().items()}


def show_policy_download(policy: Policy, key: str) -> None:
    st.download_button(
        "policy.toml",
        policy.to_toml(),
        "policy.toml",
        key=key,
        on_click="ignore",
        type="primary",
        icon=":material/download:",
    )


def show_policy_files(state: State) -> None:
    st.file_uploader(
        "Open a policy file", key="policy-file", on_change=partial(_open_file, state), max_upload_size=1
    )
    saved = catalog.saved_policies()
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        if saved:
            name = st.selectbox("Saved policies", list(saved))
            st.button("Open", on_click=state.use_policy, args=(saved[name],))
            st.button("Delete…", on_click=_ask_to_delete, args=(state, name))
    show_saving(state, state.policy)


def show_saving(state: State, policy: Policy) -> None:
    # A form, so that leaving the field saves nothing, and the same name can be given twice.
    with (
        st.form("save-policy", border=False),
        st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"),
    ):
        st.text_input("Save this policy as", key="policy-name", placeholder="A name")
        st.form_submit_button("Save", on_click=_in_store, args=(state, partial(_ask_or_save, state, policy)))
    if refusal := state.kept.pop(_REFUSAL, None):
        st.error(literal(refusal))
    if question := state.kept.get(_QUESTION):
        with st.container(border=True, key="policy-question"):
            st.markdown(question.text)
            with st.container(horizontal=True):
                st.button(question.yes, type="primary", on_click=_in_store, args=(state, question.act))
                st.button("Cancel", on_click=_drop_question, args=(state,))


def _open_file(state: State) -> None:
    if file := st.session_state["policy-file"]:
        try:
            mended: list[str] = []
            state.use_policy(Policy.from_toml(file.getvalue(), file.name, on_mend=mended.append))
            state.notices = [(True, note) for note in mended]
        except CtxvizError as error:
            state.notices = [(True, str(error))]


def _drop_question(state: State) -> None:
    state.kept.pop(_QUESTION, None)


def _in_store(state: State, act: Callable[[], None]) -> None:
    """A callback runs before the page, where nothing else would catch its error."""
    _drop_question(state)
    try:
        act()
    except CtxvizError as error:
        state.kept[_REFUSAL] = catalog.explained(error)


def _ask_or_save(state: State, policy: Policy) -> None:
    name = st.session_state["policy-name"].strip()
    if catalog.store().has_policy(name):
        text = f"A saved policy is already called {literal(name)}. Replace it{_for_whom()} with this one?"
        state.kept[_QUESTION] = _Question(text, "Replace it", partial(_save, state, policy, name))
    else:
        _save(state, policy, name)


def _save(state: State, policy: Policy, name: str) -> None:
    catalog.store().save_policy(policy, name)
    state.notices = [(False, f"Saved as {name}. It is in the Profile page's Policy list.")]


def _ask_to_delete(state: State, name: str) -> None:
    text = f"Delete the saved policy {literal(name)}{_for_whom()}? That cannot be undone."
    state.kept[_QUESTION] = _Question(text, "Delete it", partial(_delete, state, name))


def _delete(state: State, name: str) -> None:
    if catalog.store().has_policy(name):
        catalog.store().delete_policy(name)
        state.notices = [(False, f"Deleted the policy {name}.")]
    else:
        state.notices = [(False, f"The policy {name} was already deleted.")]


def _for_whom() -> str:
    return " for the whole team" if is_shared() else ""
