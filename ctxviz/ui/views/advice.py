"""What to change in the agent, for one session or for a selection of stored ones."""

from functools import partial

import streamlit as st

from ctxviz.advice.advisor import advise
from ctxviz.advice.comparison import Comparison
from ctxviz.advice.plans import Action, Advice, CurvePoint, Plan
from ctxviz.advice.tables import SAVINGS_BASIS, curve_table, left_out_table, periods_table, prefix_table
from ctxviz.analysis.wording import counted, dollars
from ctxviz.report.charts.style import HARM, NEUTRAL, REPLAYED, Spec, faded, figure, plain
from ctxviz.ui import catalog
from ctxviz.ui.background import Job
from ctxviz.ui.elements import bind, chart, code_to_copy, prose, result_of, table
from ctxviz.ui.scene import Drawing, Scene, advice_on
from ctxviz.ui.sessions.selection import Selection
from ctxviz.ui.state import State
from ctxviz.ui.trial import offer_action

_FEWEST_POINTS = 3
_CODE_LINES, _CODE_HEIGHT = 10, 240


def show_advice(scene: Scene) -> Drawing:
    yield
    with st.spinner("Replaying changes…"):
        advice = advice_on(scene.session, scene.state.assumptions.prices)
    _show(advice, scene)
    st.caption("One session is thin evidence. The Sessions page advises on all that are stored.")


def show_advice_across(state: State, selection: Selection) -> None:
    rows = selection.first(selection.size)
    changed, prices = state.changed_on, state.assumptions.prices
    subject = tuple((row.id, row.calls) for row in rows), prices, changed
    sessions = [partial(catalog.store().load, row.id) for row in rows]

    def start() -> None:
        state.drop_advice()
        state.running_advice = Job(
            subject, lambda progress: advise(sessions, prices=prices, changed=changed, progress=progress)
        )
        state.running_advice.start()

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.date_input(
            "Did it work? Changed on",
            None,
            format="YYYY-MM-DD",
            width=200,
            help="With a day (UTC), the sessions before it are compared with those after it.",
            **bind("changed-on", changed, partial(setattr, state, "changed_on")),
        )
        if st.button("Compare" if changed else "Advise on these", type="primary", key="advise"):
            start()
        st.caption(f"Reads {selection}. No file of your agent's is edited.", width="stretch")
    job = state.running_advice
    if job and job.subject == subject and (advice := result_of(job, "Weighing changes", "advise")):
        _show(advice)


def _show(advice: Advice, scene: Scene | None = None) -> None:
    """With the scene of its one session, each action can be tried."""
    if advice.refused:
        st.text("\n".join(f"Left out: {reason}" for reason in advice.refused))
    for comparison in advice.comparisons:
        _show_comparison(comparison)
    for plan in advice.plans:
        _show_plan(plan, scene)
    if any(plan.actions for plan in advice.plans):
        st.caption(SAVINGS_BASIS)


def _show_plan(plan: Plan, scene: Scene | None) -> None:
    st.markdown(prose(f"**{plan.title}: {plan.verdict}**"))
    size = f"{counted(plan.sessions, 'session')} with {counted(plan.calls, 'call')}"
    joint = [plan.together.evidence] if len(plan.actions) > 1 else []
    cost = f"{size}, which cost {dollars(plan.cost_usd)}." if plan.cost_usd is not None else f"{size}."
    st.caption(prose(" ".join([cost, *joint, *plan.notes])))
    has_curve = len(plan.curve) >= _FEWEST_POINTS
    left, right = st.columns([6, 5]) if plan.actions and has_curve else [st.container()] * 2
    for number, action in enumerate(plan.actions, 1):
        with left.container(border=True, gap="xsmall"):
            _show_action(number, action, plan.saving_of(action), f"{plan.agent}-{number}")
            if scene:
                offer_action(scene, action, action.id)
    if has_curve:
        with right:
            chart(_curve_figure(plan.curve), f"curve-{plan.agent}", "Cost and faults against the threshold")
            st.caption(
                "A lower threshold loses more, so the highest that gives most of the saving is advised."
            )
            with st.expander("The curve's figures"):
                table(curve_table(plan), rows=12)
    if plan.left_out:
        st.caption("Too small, or covered by the plan")
        table(left_out_table(plan))
    if plan.prefix:
        st.caption("Paid for on every call, as far as the logs show it")
        table(prefix_table(plan))


def _show_action(number: int, action: Action, saving: str, key: str) -> None:
    kind = " :gray-badge[a habit]" if action.is_habit else ""
    st.markdown(prose(f"**{number}. {action.title}** :green-badge[{saving}]{kind}"))
    st.text(action.why)
    st.text(action.where)
    is_long = action.how.count("\n") >= _CODE_LINES
    code_to_copy(action.how, key, None, height=_CODE_HEIGHT if is_long else "content")
    st.caption(action.evidence)


def _show_comparison(comparison: Comparison) -> None:
    st.markdown(prose(f"**{comparison.headline}**"))
    table(periods_table(comparison))
    st.caption(" ".join(comparison.notes))


def _curve_figure(curve: list[CurvePoint]) -> Spec:
    def line(
        name: str, points: list[CurvePoint], field: str, colour: str, value: str, **more: object
    ) -> Spec:
        return {
            "type": "scatter",
            "name": name,
            "x": [point.tokens for point in points],
            "y": [getattr(point, field) for point in points],
            "text": [plain(point.setting) for point in points],
            "hovertext": [plain(dollars(point.cost_usd)) for point in points],
            "mode": "lines+markers",
            "line": {"color": colour},
            "cliponaxis": False,
            "hovertemplate": f"%{{text}}<br>{value}<extra></extra>",
        } | more

    cost, ring = (
        "%{hovertext}",
        {"symbol": "circle-open", "size": 18, "color": REPLAYED, "line": {"width": 2}},
    )
    advised, today = [point for point in curve if point.is_recommended], {"symbol": "square", "size": 12}
    traces = [
        line("cost", curve, "cost_usd", REPLAYED, cost),
        line(
            "fault calls added", curve, "fault_calls_added", HARM, "%{y} more calls with a fault", yaxis="y2"
        ),
        line("recommended", advised, "cost_usd", REPLAYED, cost, mode="markers", marker=ring),
        line(
            "today", curve[-1:], "cost_usd", NEUTRAL, cost, mode="markers", marker=today | {"color": NEUTRAL}
        ),
    ]
    sizes = [point.tokens for point in curve]
    steps = (1, 2, 5) if max(sizes) > 5 * min(sizes) else (1, 1.5, 2, 3, 4, 6, 8)
    marks = [step * 10**power for power in range(3, 7) for step in steps]
    ticks = {"tickvals": marks, "tickformat": "~s", "type": "log"}
    from_zero = {"rangemode": "tozero", "zerolinecolor": faded(NEUTRAL, 0.3)}
    second = {"overlaying": "y", "side": "right", "showgrid": False, "tickmode": "auto"}
    return figure(
        traces,
        340,
        xaxis={"title": {"text": "Largest prompt allowed, in tokens"}} | ticks,
        yaxis={"title": {"text": "Cost (modelled)"}, "tickformat": "$,~g"} | from_zero,
        yaxis2={"title": {"text": "Fault calls added (estimated)"}} | from_zero | second,
        hovermode="closest",
    )
