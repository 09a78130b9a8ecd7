"""Sessions side by side, as recorded. Two are read as before and after a change."""

from collections.abc import Sequence
from string import ascii_uppercase

import streamlit as st

from ctxviz.analysis.findings import SEVERITIES, Finding, session_findings
from ctxviz.analysis.run import Replay, replay
from ctxviz.analysis.wording import counted
from ctxviz.model import Session, memoized
from ctxviz.report.charts.spending import paired_slots_figures
from ctxviz.report.summaries import headline_figures
from ctxviz.report.tables import Column, Table
from ctxviz.report.verdicts import billed, reported_hits
from ctxviz.store import SessionRow
from ctxviz.ui import catalog
from ctxviz.ui.elements import chart, literal, prose, show_change, table
from ctxviz.ui.session_names import started
from ctxviz.ui.sessions.listing import open_row
from ctxviz.ui.sessions.selection import Selection, load_sessions
from ctxviz.ui.state import State
from ctxviz.ui.views.findings import show_finding

_MOST_SESSIONS = 6
_CHARTS_IN_A_ROW = 3
_TABLE_PIXELS, _HEADING_PIXELS = 1200, 360


def show_side_by_side(state: State, selection: Selection) -> None:
    if not 2 <= selection.size <= _MOST_SESSIONS:
        st.info(
            f"Tick from 2 to {_MOST_SESSIONS} rows to see them side by side, such as a run before a change "
            "and those after it."
        )
        return
    rows = sorted(
        selection.first(_MOST_SESSIONS),
        key=lambda row: (row.started.timestamp() if row.started else 0, row.calls),
    )
    if len(rows) == 2 and st.toggle("Swap before and after", help="The one that started first is before."):
        rows.reverse()
    recordings = list(map(_recording, load_sessions(rows)))
    rows = rows[: len(recordings)]
    names = catalog.names_of(rows)
    if len(rows) == 2:
        _show_figures(*recordings)
        _show_charts(state, ["Before", "After"], names, rows, recordings)
        _show_findings(*(_findings(each.session) for each in recordings))
    else:
        letters = list(ascii_uppercase[: len(rows)])
        _show_table([f"{letter}. {name}" for letter, name in zip(letters, names, strict=True)], recordings)
        _show_charts(state, letters, names, rows, recordings)


def _show_charts(
    state: State, labels: list[str], names: list[str], rows: list[SessionRow], recordings: list[Replay]
) -> None:
    figures = paired_slots_figures([recording.threads[0] for recording in recordings])
    n_across = 2 if len(rows) == 4 else min(len(rows), _CHARTS_IN_A_ROW)
    places = [place for _ in range(0, len(rows), n_across) for place in st.columns(n_across)]
    for place, label, name, row, figure in zip(places, labels, names, rows, figures, strict=False):
        with place:
            _show_title(state, label, name, row)
            chart(figure, f"{label.lower()}-chart", f"{label}: tokens per slot by call")


def _show_table(names: list[str], recordings: list[Replay]) -> None:
    """A column for each session, and a line for each figure and each rule that fired in any."""
    totals = [each.totals for each in recordings]
    lines = [["Calls", *(f"{each.calls:,}" for each in totals)], ["Billed", *map(billed, totals)]]
    lines.append(["Cache hit rate · reported", *map(reported_hits, recordings)])
    for figures in zip(*map(headline_figures, recordings), strict=True):
        if len({figure.basis for figure in figures}) == 1:
            lines.append([f"{figures[0].label} · {figures[0].basis}", *(each.text for each in figures)])
        else:
            lines.append([figures[0].label, *(f"{each.text} · {each.basis}" for each in figures)])
    found = [_findings(each.session) for each in recordings]
    for rule, title in {finding.rule: finding.title for findings in found for finding in findings}.items():
        severities = [
            [finding.severity for finding in findings if finding.rule == rule] for findings in found
        ]
        lines.append(
            [f"Finding: {title}", *(max(each, key=SEVERITIES.index, default="–") for each in severities)]
        )
    pixels = (_TABLE_PIXELS - _HEADING_PIXELS) // len(names)
    columns = [Column("As recorded, over all threads", pixels=_HEADING_PIXELS)]
    columns += [Column(name, help=literal(name), pixels=pixels) for name in names]
    table(Table("side-by-side", columns, lines, tuple), rows=len(lines))


@memoized
def _recording(session: Session) -> Replay:
    return replay(session, "recorded")


@memoized
def _findings(session: Session) -> list[Finding]:
    return session_findings(_recording(session))


def _show_title(state: State, label: str, name: str, row: SessionRow) -> None:
    with st.container(gap=None):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**{label}** :gray[· {started(row)} · {counted(row.calls, 'call')}]", width="content"
            )
            st.button(
                "Open",
                f"open-{label}",
                type="tertiary",
                icon=":material/arrow_forward:",
                on_click=open_row,
                args=(state, row),
            )
        st.caption(literal(name), wrap=False)


def _show_figures(before: Replay, after: Replay) -> None:
    was, now = headline_figures(before), headline_figures(after)
    is_one_unit = (before.totals.modelled_cost_usd is None) == (after.totals.modelled_cost_usd is None)
    with st.container(horizontal=True, border=True, key="pair-figures"):
        for old, new in zip(was, now, strict=True):
            show_change(old, new, ("before", "after"), is_comparable=is_one_unit or new.label != "Cost")
    bills = " before and ".join(billed(each.totals) for each in (before, after))
    hits = " before and ".join(map(reported_hits, (before, after)))
    st.caption(
        prose(
            "After against before, as recorded, over all threads. Cost and cache figures are modelled, and "
            f"losses are estimated. The peak is {was[0].basis} before, and {now[0].basis} after. "
            f"Billed: {bills} after. Reported hit rate: {hits} after. "
            "Two runs also differ by task and by chance."
        )
    )


def _show_findings(before: Sequence[Finding], after: Sequence[Finding]) -> None:
    was, now = ({finding.rule for finding in findings} for findings in (before, after))
    groups = [
        (
            "Findings that went",
            "Rules that fired before, and not after.",
            [f for f in before if f.rule not in now],
        ),
        (
            "Findings that came",
            "Rules that fired after, and not before.",
            [f for f in after if f.rule not in was],
        ),
        (
            "Findings that stayed",
            "Rules that fired in both, as they stand after.",
            [f for f in after if f.rule in was],
        ),
    ]
    for place, (title, help_text, findings) in zip(st.columns(3), groups, strict=True):
        with place:
            st.subheader(f"{title}: {len(findings)}", anchor=False, help=help_text)
            if not findings:
                st.caption("None.")
            for finding in findings:
                with st.container(border=True, gap="xsmall"):
                    show_finding(finding)
