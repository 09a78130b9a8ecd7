"""Where the bill goes: over the whole session by file and by tool, and in one thread part by part."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from ctxviz.analysis.amounts import amount_of
from ctxviz.analysis.assumptions import Assumptions, per_assumptions
from ctxviz.analysis.bill import Bill, PartCost, drill_down, split_bill, split_billed
from ctxviz.analysis.contents import Split
from ctxviz.analysis.run import replay
from ctxviz.analysis.shares import Share, Shares, session_shares
from ctxviz.analysis.wording import counted
from ctxviz.facts.names import file_names, thread_titles
from ctxviz.model import Session, Timeline
from ctxviz.report.charts.spending import bill_figure
from ctxviz.report.masking import shortened
from ctxviz.report.tables import COUNT, DOLLARS, PERCENT, Column, Table, costliest_table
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
    "output": ("Output", "The model's replies, thinking included."),
    "recovery": ("Recovery", "The calls that would fetch blocks again after faults, at their fitted chance."),
}
_RANK_HELP = "Its calls, results and definitions, on every call that carried them. The split is estimated."


def show_cost(scene: Scene) -> Drawing:
    run, parts = scene.side.run, parts_of(scene)
    # Beside a replay the recording is modelled too, so that both have the same error.
    is_alone = len(scene.sides) == 1 and run.timeline is Timeline.recorded(run.thread)
    is_billed = is_alone and not run.assumptions.is_what_if and run.billed.total is not None
    bill = (
        split_billed(run.thread, run.assumptions) if is_billed else split_bill(run.timeline, run.assumptions)
    )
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
        _show_heading(scene, bill, "billed" if is_billed else "modelled")
        with st.container(horizontal=True, vertical_alignment="center"):
            show_trail(scene.state, parts.opened)
            show_side_switch(scene)
    with below:
        _show_charges(bill)
        if run.timeline.is_recording and not is_billed and not run.assumptions.is_what_if:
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
    for heading, shares in (("File", files), ("Tool", tools)):
        if shares.named:
            table(_ranks_table(heading, shares), rows=5)
        else:
            st.caption(f"The log shows no {heading.lower()} that cost anything.")


def _ranks_table(heading: str, shares: Shares) -> Table[Share]:
    names = file_names(row.name for row in shares.named) if heading == "File" else {}
    total = shares.total or 1
    columns = [
        Column(heading, pixels=175),
        Column(
            "Cost" if shares.is_priced else "Input tokens", DOLLARS if shares.is_priced else COUNT, _RANK_HELP
        ),
        Column("Share", PERCENT, "Of the whole session's cost."),
    ]
    return Table(
        f"costliest-{heading.lower()}s",
        columns,
        shares.named,
        lambda row: (names.get(row.name, row.name), row.cost, row.cost / total),
    )


def _show_heading(scene: Scene, bill: Bill, basis: str) -> None:
    title = literal(shortened(thread_titles(scene.session)[scene.state.thread], _TITLE_LENGTH))
    st.markdown(
        f"**This thread** {title} {scene.side.name.lower()}: **{_amount(bill, bill.total)}** ({basis})",
        help="The split is estimated. Click a bar to open it: its kinds, then their tools, then their files.",
    )


def _show_charges(bill: Bill) -> None:
    totals = {part: cost for part, cost in bill.totals.items() if cost or part != "recovery"}
    st.caption(
        " · ".join(f"{_PARTS[part][0]} **{_amount(bill, cost)}**" for part, cost in totals.items()),
        help="\n".join("- **{}**: {}".format(*_PARTS[part]) for part in totals),
    )


def _show_costliest(bill: Bill, parts: Split) -> None:
    st.subheader(f"This thread's costliest blocks{' in the opened part' * bool(parts.opened)}", anchor=False)
    st.caption("Each is charged for every call that carried it (estimated). Pick a row to read it.")
    table(costliest_table(bill, _RANKED, among=parts.places[bill.timeline] < len(parts.parts)), rows=10)
