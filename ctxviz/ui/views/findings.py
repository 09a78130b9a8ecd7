"""What is wrong, what it costs, and what to do."""

from collections.abc import Sequence

import streamlit as st

from ctxviz.analysis.findings import Finding, session_findings
from ctxviz.analysis.health import checklist, load_levels
from ctxviz.analysis.wording import counted, dollars
from ctxviz.facts.names import thread_titles
from ctxviz.report.charts.over_calls import rot_figure
from ctxviz.report.summaries import findings_table, levels_table
from ctxviz.ui.elements import call_chart, csv_button, literal, prose, table
from ctxviz.ui.inspector import show_call
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_scrubber, show_side_switch
from ctxviz.ui.trial import offer_stage

_SEVERITY_COLOURS = {"high": "red", "medium": "orange", "low": "gray"}
_STATUS = {
    "pass": ":green-badge[:material/check: pass]",
    "fail": ":red-badge[:material/close: fail]",
    "unknown": ":gray-badge[the log can't tell]",
}


def show_findings(scene: Scene) -> Drawing:
    heading = st.container(horizontal=True, vertical_alignment="center")
    left, right = st.columns([3, 2])
    with right:
        call_chart(
            rot_figure(scene.side, scene.call), "rot-chart", "The obsolete share of the prompt by call"
        )
    yield
    findings = session_findings(scene.shown)
    with heading:
        st.subheader(f"{scene.side.name}: {counted(len(findings), 'finding')}", anchor=False)
        csv_button(findings_table(findings))
        show_side_switch(scene)
    with left:
        _list_findings(scene, findings)
    with right.container(border=True, gap="xsmall"):
        st.markdown("**Checklist**" + " for this thread" * (len(scene.session.threads) > 1))
        for check in checklist(scene.side.run):
            st.markdown(f"{_STATUS[check.status]} **{check.title}**")
            st.text(check.evidence)
    _show_loading(scene)
    show_scrubber(scene, with_sides=False)
    show_call(scene)


def _list_findings(scene: Scene, findings: Sequence[Finding]) -> None:
    if not findings:
        st.info("No rule found waste to cure here. Evictions and Cache show any losses and cache breaks.")
    for number, finding in enumerate(findings):
        with st.container(border=True, gap="xsmall"):
            show_finding(finding)
            if len(scene.session.threads) > 1:
                st.caption(f"In {literal(thread_titles(scene.session)[_thread_of(scene, finding)])}")
            _show_actions(scene, finding, number)


def show_finding(finding: Finding) -> None:
    worth = [f"{finding.tokens:,} tokens"] * bool(finding.tokens) + [dollars(finding.usd)] * bool(finding.usd)
    figures = f" · {', '.join(worth)} ({finding.basis})" if worth else ""
    badge = f":{_SEVERITY_COLOURS[finding.severity]}-badge[{finding.severity}]"
    st.markdown(prose(f"{badge} **{finding.title}** `{finding.rule}`{figures}"))
    st.text(f"{finding.message}\n→ {finding.advice}")


def _show_actions(scene: Scene, finding: Finding, number: int) -> None:
    with st.container(horizontal=True):
        if finding.calls or finding.spans:
            st.button(
                "Show the evidence", f"evidence-{number}", on_click=_show_evidence, args=(scene, finding)
            )
        if finding.cure:
            offer_stage(scene.state, finding.cure, str(number))


def _thread_of(scene: Scene, finding: Finding) -> int:
    return [thread.name for thread in scene.session.threads].index(finding.thread)


def _show_evidence(scene: Scene, finding: Finding) -> None:
    state, index, source = scene.state, _thread_of(scene, finding), finding.spans[0] if finding.spans else -1
    if index != state.thread:
        state.open_thread(index)
    state.select(
        finding.calls[0] if finding.calls else scene.session.threads[index].spans[source].start, source
    )
    if finding.rule in ("cache-break", "volatile-prefix"):
        state.view, state.revealed = "Cache", "break"
    elif finding.spans:
        state.view, state.revealed = "Positions" if "instruction" in finding.rule else "Slots", "inspector"
    else:
        state.view, state.revealed = "Cache" if "cache" in finding.rule else "Slots", "view-switch"


def _show_loading(scene: Scene) -> None:
    st.subheader("Loaded content, by how it got there", anchor=False)
    table(levels_table(load_levels(scene.side.run.timeline)))
