"""Where the bill goes: over the whole session by file and by tool, and in one thread part by part."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from ctxviz.analysis.amounts import amount_of
from ctxviz.analysis.assumptions import Assumptions, per_assumptions
from ctxviz.analysis.bill import Bill, PartCost, drill_down
from ctxviz.analysis.contents import Split
from ctxviz.analysis.run import replay
from ctxviz.analysis.shares import Shares, session_shares
from ctxviz.analysis.wording import counted
from ctxviz.facts.names import thread_titles
from ctxviz.model import Session
from ctxviz.report.charts.spending import bill_figure
from ctxviz.report.costs import ranks_table, thread_bill
from ctxviz.report.masking import shortened
from ctxviz.report.sides import Side
from ctxviz.report.tables import costliest_table
from ctxviz.report.verdicts import beside_the_bill
from ctxviz.ui.elements import chart, literal, prose, table
from ctxviz.ui.inspector import show_call
from ctxviz.ui.parts import open_part, parts_of, show_trail
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_side_switch
from ctxviz.ui.state import State

_RANKED, _TITLE_LENGTH = 200, 24
_PARTS = {
    "new_input": ("New input", "Sending each block for the first time."),
    "carrying": ("Carrying", "Sending it again on later calls, at the read price where there is a cache."),
    "breaks": ("Breaks", "What cache breaks added to that."),
    "minor": ("Minor losses", "Cache losses that are too small to be called breaks."),
    "output": ("Output", "The model's replies, thinking included."),
    "recovery": ("Recovery", "The calls that would fetch blocks again after faults, at their fitted chance."),
}


def show_cost(scene: Scene) -> Drawing:
    run, parts = scene.side.run, parts_of(scene)
    bill, basis = thread_bill(scene.side, is_alone=not scene.has_replay)
    rows = drill_down(bill, parts)
    of_session, of_thread = st.columns([2, 3], gap="medium")
    with of_thread, st.container(gap="xsmall"):
        above = st.container(gap="xsmall")
        on_click = partial(_open_bar, scene.state, rows)
        chart(bill_figure(bill, rows), "bill-chart", "This thread's cost by part of the prompt", on_click)
        below = st.container(gap="xsmall")
    yield
    with of_session, st.container(gap="xsmall"):
        _show_ranks(scene)
    with above:
        _show_heading(scene, bill, basis)
        with st.container(horizontal=True, vertical_alignment="center"):
            show_trail(scene.state, parts.opened)
            show_side_switch(scene)
    with below:
        _show_charges(bill, scene.side)
        if run.timeline.is_recording and basis != "billed" and not run.assumptions.is_what_if:
            st.caption(prose(beside_the_bill(run)))
    _show_costliest(bill, parts)
    show_call(scene)


def _open_bar(state: State, rows: Sequence[PartCost], point: dict[str, Any]) -> None:
    for row in rows[int(point["y"]) :][:1]:
        if row.part and row.part.path:
            open_part(state, row.part.path)


def _amount(bill: Bill | Shares, amount: float) -> str:
    return prose(amount_of(amount, is_priced=bill.is_priced))


@per_assumptions
def _ranks(session: Session, assumptions: Assumptions) -> tuple[Shares, Shares]:
    recording = replay(session, "recorded", assumptions=assumptions)
    return session_shares(recording, "file"), session_shares(recording, "tool")


def _show_ranks(scene: Scene) -> None:
    files, tools = _ranks(scene.session, scene.state.assumptions)
    threads = counted(len(scene.session.threads), "thread")
    st.markdown(
        f"**Whole session** as recorded, {threads}: **{_amount(files, files.total)}** ({files.basis})"
    )
    for by, shares in (("file", files), ("tool", tools)):
        if shares.named:
            table(ranks_table(by, shares), rows=5)
        else:
            st.caption(f"The log shows no {by} that cost anything.")


def _show_heading(scene: Scene, bill: Bill, basis: str) -> None:
    title = literal(shortened(thread_titles(scene.session)[scene.state.thread], _TITLE_LENGTH))
    st.markdown(
        f"**This thread** {title} {scene.side.name.lower()}: **{_amount(bill, bill.total)}** ({basis})",
        help="The split is estimated. Click a bar to open it: its kinds, then their tools, then their files.",
    )


def _show_charges(bill: Bill, side: Side) -> None:
    major = np.isin(np.arange(bill.timeline.n_calls), [found.call for found in side.major_breaks])
    losses = bill.per_call.breaks
    costs = bill.totals | {"breaks": float(losses[major].sum()), "minor": float(losses[~major].sum())}
    totals = {part: costs[part] for part in _PARTS if costs[part] or part not in ("minor", "recovery")}
    st.caption(
        " · ".join(f"{_PARTS[part][0]} **{_amount(bill, cost)}**" for part, cost in totals.items()),
        help="\n".join("- **{}**: {}".format(*_PARTS[part]) for part in totals),
    )


def _show_costliest(bill: Bill, parts: Split) -> None:
    st.subheader(f"This thread's costliest blocks{' in the opened part' * bool(parts.opened)}", anchor=False)
    st.caption("Each is charged for every call that carried it (estimated). Pick a row to read it.")
    table(costliest_table(bill, _RANKED, among=parts.places[bill.timeline] < len(parts.parts)), rows=10)
