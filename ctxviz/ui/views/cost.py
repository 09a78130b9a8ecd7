"""Where the bill goes."""

import streamlit as st

from ctxviz.analysis.bill import Bill, split_bill
from ctxviz.analysis.wording import counted, dollars, short_tokens
from ctxviz.model import Slot
from ctxviz.report.charts.spending import bill_figure
from ctxviz.report.tables import costliest_table
from ctxviz.report.verdicts import beside_the_bill
from ctxviz.ui.elements import chart, literal, prose, table
from ctxviz.ui.inspector import show_call
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.scrubber import show_side_switch

_RANKED = 200
_PARTS = {
    "new_input": ("New input", "Sending each block for the first time."),
    "carrying": ("Carrying", "Sending it again on later calls, at the read price where there is a cache."),
    "breaks": ("Breaks", "What cache breaks added to that."),
    "output": ("Output", "The model's replies, thinking included."),
    "recovery": ("Recovery", "The calls that would fetch blocks again after faults, at their fitted chance."),
}


def show_cost(scene: Scene) -> Drawing:
    bill = split_bill(scene.side.run.timeline, scene.state.assumptions)
    parts = st.container(horizontal=True, vertical_alignment="center")
    chart(bill_figure(bill), "bill-chart", "The bill by slot, tool, file and block")
    yield
    with parts:
        _show_parts(scene, bill)
    if scene.side.run.timeline.is_recording and not scene.state.assumptions.is_what_if:
        st.caption(prose(beside_the_bill(scene.side.run)))
    _show_costliest(bill)
    show_call(scene)


def _amount(bill: Bill, amount: float) -> str:
    return prose(dollars(amount)) if bill.is_priced else f"{short_tokens(amount)} tok"


def _show_parts(scene: Scene, bill: Bill) -> None:
    whole = _amount(bill, bill.total)
    st.metric(f"{scene.side.name} cost, modelled", whole, help="The parts add up to this.")
    for part, amount in bill.totals.items():
        if part == "recovery" and bill.timeline.is_recording:
            continue
        label, meaning = _PARTS[part]
        st.metric(f"{label} :gray[{amount / (bill.total or 1):.0%}]", _amount(bill, amount), help=meaning)
    show_side_switch(scene)


def _show_costliest(bill: Bill) -> None:
    st.subheader("The costliest blocks", anchor=False)
    st.caption(
        "Each is charged for every call that carried it (modelled). Click the chart to drill "
        "down, or pick a row."
    )
    blocks = costliest_table(bill, _RANKED)
    if top := next((item for item in blocks.items if item.slot is not Slot.SYSTEM), None):
        st.markdown(
            f"Outside the system slot, {literal(top.label.title)}, which came at call "
            f"{top.first_call + 1:,}, "
            f"cost **{_amount(bill, top.cost)}** over {counted(top.calls, 'call')}."
        )
    table(blocks, rows=10)
