"""Taking the policy to a live agent, and the report to other people."""

from functools import partial

import streamlit as st

from ctxviz.analysis.run import replay
from ctxviz.charts.page import report_page
from ctxviz.engine import Policy
from ctxviz.engine.exports import anthropic_code, assembler_code, langchain_code
from ctxviz.model import CtxvizError
from ctxviz.ui import catalog
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.state import State

_NOT_NATIVE = {
    "Anthropic context editing": "Choose anthropic-clear-tools, or a lone mask stage, to get its settings.",
    "LangChain": "Choose langchain-trim, langchain-summarize or a lone mask stage to get native code.",
}


def show(scene: Scene) -> Drawing:
    yield
    budget = scene.replayed.budget
    # With the window written out, since a live agent has no recording to take it from.
    policy = scene.state.policy.sized(budget.window)
    left, right = st.columns(2)
    with left:
        st.subheader("The policy", anchor=False)
        st.code(policy.to_toml(), "toml", height=330)
        with st.container(horizontal=True):
            show_policy_download(policy, "policy-toml")
            with st.popover("Open or save", icon=":material/folder_open:"):
                _show_policy_files(scene.state)
        _show_sharing(scene)
    with right:
        st.subheader("In your agent", anchor=False)
        if policy.as_recorded:
            st.info("The recording is not a policy that can be run. Choose another in the sidebar.")
            return
        st.code(assembler_code(scene.thread.calls[-1].model), wrap_lines=True)
        for (name, hint), code in zip(
            _NOT_NATIVE.items(), (anthropic_code(policy, budget), langchain_code(policy, budget)), strict=True
        ):
            st.markdown(f"**{name}**")
            if code:
                st.code(code, wrap_lines=True)
            else:
                st.caption(f"It has no equivalent of this policy. {hint}")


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


def _show_policy_files(state: State) -> None:
    st.file_uploader(
        "Open a policy file", key="policy-file", on_change=partial(_open_file, state), max_upload_size=1
    )
    saved = catalog.saved_policies()
    if saved:
        name = st.selectbox("Saved policies", list(saved))
        with st.container(horizontal=True):
            st.button("Open", on_click=state.use_policy, args=(saved[name],))
            st.button("Delete", on_click=catalog.store().delete_policy, args=(name,))
    st.text_input(
        "Save this policy as",
        key="policy-name",
        placeholder="A name, then Enter",
        on_change=partial(_save, state),
    )


def _open_file(state: State) -> None:
    if file := st.session_state["policy-file"]:
        try:
            state.use_policy(Policy.from_toml(file.getvalue(), file.name))
        except CtxvizError as error:
            state.notices = [(True, str(error))]


def _save(state: State) -> None:
    if name := st.session_state["policy-name"].strip():
        try:
            catalog.store().save_policy(state.policy.replace(name=name))
            state.notices = [(False, f"Saved the policy as {name}.")]
        except CtxvizError as error:
            state.notices = [(True, catalog.explained(error))]


def _show_sharing(scene: Scene) -> None:
    st.subheader("A report to share", anchor=False)
    st.caption(
        "One page with the four views and the findings, which opens offline. It holds "
        "sizes, labels and figures."
    )
    with_text = st.toggle(
        "Include transcript text", help="Quotations and commands. Recognisable secrets are masked."
    )
    session, policy, assumptions, thread = (
        scene.session,
        scene.state.policy,
        scene.state.assumptions,
        scene.state.thread,
    )
    st.download_button(
        "report.html",
        lambda: report_page(replay(session, policy, assumptions=assumptions), thread, with_text=with_text),
        "report.html",
        "text/html",
        on_click="ignore",
        icon=":material/download:",
    )
