"""What is wrong, what it costs, and what to do."""

from collections.abc import Sequence

import streamlit as st

from ctxviz.analysis.findings import Finding, findings_of
from ctxviz.analysis.health import checklist, isolation, load_levels
from ctxviz.analysis.wording import counted, dollars
from ctxviz.report.charts.over_calls import rot_figure
from ctxviz.report.summaries import findings_table, isolation_table, levels_table
from ctxviz.ui.elements import call_chart, csv_button, prose, table
from ctxviz.ui.inspector import show_call
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_scrubber, show_side_switch
from ctxviz.ui.trial import start_trial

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
    findings = findings_of(scene.side.run, scene.session)
    with heading:
        st.subheader(f"{scene.side.name}: {counted(len(findings), 'finding')}", anchor=False)
        csv_button(findings_table(findings))
        show_side_switch(scene)
    with left:
        _list_findings(scene, findings)
    with right.container(border=True, gap="xsmall"):
        st.markdown("**Checklist**")
        for check in checklist(scene.side.run):
            st.markdown(f"{_STATUS[check.status]} **{check.title}**")
            st.text(check.evidence)
    _show_loading(scene)
    show_scrubber(scene, with_sides=False)
    show_call(scene)


def _list_findings(scene: Scene, findings: Sequence[Finding]) -> None:
    if not findings:
        st.success(
            "Nothing stands out in this thread. A smaller window shows how it would fare under pressure."
        )
    for number, finding in enumerate(findings):
        with st.container(border=True, gap="xsmall"):
            show_finding(finding)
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
            evidence = (scene, finding.calls, finding.spans)
            st.button(
                "Show the evidence",
                f"evidence-{number}",
                on_click=_show_evidence,
                args=(*evidence, finding.rule),
            )
        if finding.cure:
            help_text = (
                f"Add the {finding.cure.stage_name()} stage to the policy, and see cost and faults change."
            )
            st.button("Try it", f"try-{number}", help_text, on_click=start_trial, args=(scene, finding.cure))


def _show_evidence(scene: Scene, calls: Sequence[int], spans: Sequence[int], rule: str) -> None:
    source = spans[0] if spans else -1
    scene.state.select(calls[0] if calls else scene.thread.spans[source].start, source)
    is_about_cache = "cache" in rule or rule == "volatile-prefix"
    scene.state.view = "Cache" if is_about_cache else "Positions" if "instruction" in rule else "Slots"


def _show_loading(scene: Scene) -> None:
    st.subheader("Loaded content, by how it got there", anchor=False)
    table(levels_table(load_levels(scene.side.run.timeline)))
    if agents := isolation(scene.session, scene.state.assumptions):
        st.subheader("What the recorded sub-agents kept out of the main window", anchor=False)
        table(isolation_table(agents))
