"""Policies side by side, in the same window."""

from collections.abc import Callable
from functools import lru_cache, partial

import streamlit as st

from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.run import Run
from ctxviz.analysis.totals import Totals
from ctxviz.engine import PRESETS, Policy, replay_thread
from ctxviz.engine.hindsight import hindsight_timeline
from ctxviz.model import Thread, memoized
from ctxviz.report.charts.frontier import COMPARE_HEIGHT, HINDSIGHT, YOURS, compared_groups, frontier_figure
from ctxviz.report.summaries import policies_table
from ctxviz.ui.elements import bind, chart, table
from ctxviz.ui.saved_policies import listed_policies
from ctxviz.ui.scene import Drawing, Scene, short_lived
from ctxviz.ui.state import State, preset_like

_AT_FIRST = ["keep-all", "fifo", "batched", "smart", "mask-observations", "langchain-trim", HINDSIGHT]
_RATIOS = "compared ratios"
_TOTALS_KEPT = 64


def show_compare(scene: Scene) -> Drawing:
    state = scene.state
    # The others stay where they are while a slider moves, so that the move shows against them.
    if "compared" not in st.session_state or _RATIOS not in state.kept:
        _share_ratios(state)
    model = state.policy.replace(ratios=state.kept[_RATIOS])
    policies = _policies_like(model)
    options = [*policies, HINDSIGHT]
    chosen = [name for name in (_AT_FIRST if state.compared is None else state.compared) if name in options]
    totals = partial(_kept_totals(scene.thread), assumptions=state.assumptions)
    choice = st.container()
    with st.spinner("Replaying the policies…"):
        others = [(name, totals(policies.get(name, model), name == HINDSIGHT)) for name in chosen]
    recorded, yours = ("recorded", scene.recorded.totals), (YOURS, scene.under_sidebar.totals)
    groups = compared_groups(recorded, yours, others)

    def load(name: str) -> None:
        state.use_policy(policies.get(name, state.policy))

    chart(
        frontier_figure(groups, COMPARE_HEIGHT),
        "compare-chart",
        "Cost against faults for each policy",
        lambda point: load(groups[point["curve_number"]].points[point["point_index"]][0]),
        axes="compared policies",
    )
    yield
    choice.multiselect(
        "Compare the recording and your policy with",
        options,
        help="All run in the sidebar's window. Hindsight sees the future, and shows how few "
        "faults were possible.",
        **bind("compared", chosen, lambda names: setattr(state, "compared", tuple(names))),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        scope = "**This thread alone**, modelled" if scene.in_thread else "Modelled"
        advice = f"{scope}. Down and to the left is better. Click a point or a row to load that policy."
        if scene.trial:
            advice += " Your policy is the sidebar's, without the change that you are trying."
        if model.ratios == state.policy.ratios:
            st.caption(advice)
        else:
            st.caption(f"{advice} The others still have the ratios {model.ratios}.", width="stretch")
            st.button("Give them my ratios", on_click=_share_ratios, args=(state,))
    table(policies_table([recorded, yours, *others], recorded[1]), rows=20, on_pick=lambda row: load(row[0]))


def _share_ratios(state: State) -> None:
    state.kept[_RATIOS] = state.policy.ratios


def _policies_like(model: Policy) -> dict[str, Policy]:
    presets = {name: preset_like(model, name) for name in PRESETS if name != "recorded"}
    return presets | {name: policy.sized(model.window) for name, policy in listed_policies().items()}


@memoized
def _kept_totals(thread: Thread) -> Callable[..., Totals]:
    @lru_cache(_TOTALS_KEPT)
    def totals(policy: Policy, with_hindsight: bool, assumptions: Assumptions) -> Totals:
        timeline_of = hindsight_timeline if with_hindsight else replay_thread
        timeline = timeline_of(thread, policy, assumptions.cache)
        return short_lived(Run(timeline, policy, assumptions)).totals.plain()

    return totals
