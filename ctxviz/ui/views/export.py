"""Taking the policy to a live agent, and the report to other people."""

import streamlit as st

from ctxviz.analysis.run import replay
from ctxviz.engine import DEFAULT_POLICY
from ctxviz.engine.exports import snippets
from ctxviz.report.page import report_page
from ctxviz.ui.elements import code_to_copy
from ctxviz.ui.saved_policies import show_policy_download, show_policy_files
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.state import State, policy_to_beat, unless_deleted


def show_export(scene: Scene) -> Drawing:
    yield
    budget = scene.under_sidebar.budget
    # With the window written out, since a live agent has no recording to take it from.
    policy = scene.state.policy.sized(budget.window)
    left, right = st.columns(2)
    with left:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader("The policy", anchor=False)
            if not policy.as_recorded:
                show_policy_download(policy, "policy-toml")
            with st.popover("Open or save", icon=":material/folder_open:"):
                show_policy_files(scene.state)
        if policy.as_recorded:
            _offer_policies(scene.state)
        else:
            code_to_copy(policy.to_toml(), "policy", "toml", height=330)
        _show_sharing(scene)
    with right:
        if policy.as_recorded:
            return
        st.subheader("In your agent", anchor=False)
        for snippet in snippets(policy, budget.window, scene.thread.calls[-1].model):
            needs = f" · needs the extra `{snippet.extra}`" if snippet.extra else ""
            st.markdown(f"**{snippet.title}**{needs}")
            code_to_copy(snippet.code, snippet.title)


def _offer_policies(state: State) -> None:
    st.info("The recording is what your agent did, so there is no policy to export yet.")
    with st.container(horizontal=True):
        st.button("Search for one", type="primary", on_click=state.open_view, args=("Tune",))
        st.button(f"Start from {DEFAULT_POLICY}", on_click=state.use_policy, args=(policy_to_beat(state),))


def _show_sharing(scene: Scene) -> None:
    st.subheader("A report to share", anchor=False)
    st.caption(
        "One page with the four views and the findings, which opens offline. It holds "
        "sizes, labels and figures."
    )
    if scene.trial:
        st.caption("It is of the sidebar's policy, without the change that you are trying.")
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
        unless_deleted(
            scene.state,
            lambda: report_page(
                replay(session, policy, assumptions=assumptions), thread, with_text=with_text
            ),
        ),
        "report.html",
        "text/html",
        icon=":material/download:",
    )
