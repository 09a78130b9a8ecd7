"""The search for a better policy."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import streamlit as st

from ctxviz.analysis.wording import counted, dollars
from ctxviz.engine import Policy
from ctxviz.model import Session, Slot
from ctxviz.report.charts.frontier import HINDSIGHT, Group, frontier_figure
from ctxviz.report.charts.style import HARM, NEUTRAL, REPLAYED, SLOT_COLOURS, faded
from ctxviz.report.verdicts import cost_change, fault_range
from ctxviz.tune import Point, Tuning, tune
from ctxviz.tune.results import caveats, describe, verdict
from ctxviz.ui.elements import bind, chart, literal, prose
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.state import State, policy_to_beat
from ctxviz.ui.views.export import show_policy_download

_RIVALS = {"recording": "The recording", "policy": "The sidebar's policy"}


class _Kept(NamedTuple):
    settings: Hashable
    window: int | None
    """The one that the user had set."""
    policy: Policy
    """The sidebar's, at the time of the search."""
    tuning: Tuning


def show_tune(scene: Scene) -> Drawing:
    yield
    state = scene.state
    tuning = kept_tuning(state, state.session)
    label = "Search again" if tuning else "Find a better policy"
    if ask_for_search(state, label, "every thread of this session"):
        tuning = run_tuner(state, state.session, [scene.session])
    if tuning:
        show_tuning(state, tuning, scene.replayed.budget.window)


def ask_for_search(state: State, label: str, scope: str, remark: str = "") -> bool:
    """Shows the goal's controls and the button, and says whether that was pressed."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        is_asked = st.button(label, type="primary", icon=":material/tune:")
        st.selectbox(
            "Compare with",
            list(_RIVALS),
            format_func=_RIVALS.__getitem__,
            width=220,
            **bind("tune-against", state.tune_against, partial(setattr, state, "tune_against")),
        )
        if state.tune_against == "recording":
            aim = "the lowest cost within the fault limit, with no more user text lost than in the recording"
            st.number_input(
                "Fault limit, % of calls",
                0.0,
                100.0,
                step=0.5,
                format="%g",
                width=190,
                help="The share of all calls that may have a fault, beyond those in the recording.",
                **bind("tune-fault-limit", state.fault_percent, partial(setattr, state, "fault_percent")),
            )
        else:
            aim = f"the fewest faults at no more cost than {literal(policy_to_beat(state).name)}"
    window = _users_window(state)
    kept = (
        f"The sidebar's window of {window:,} tokens, its reserve and its pins stay as they are."
        if window
        else "It tries smaller windows too. The sidebar's reserve and pins stay as they are."
    )
    st.caption(f"Tries some hundreds of policies on {scope}, for {aim}. {kept} {remark}")
    return is_asked


def _users_window(state: State) -> int | None:
    """A window that came with a policy loaded from the search is not one that the user set."""
    kept: _Kept | None = state.kept.get("tuning")
    if kept and state.policy in (kept.policy, *(point.policy for point in kept.tuning.points)):
        return kept.window
    return state.policy.window


def _settings(state: State, subject: Hashable) -> Hashable:
    """What a tuner's result depends on. A kept result is dropped when any of it changes."""
    policy, goal = state.policy, (state.tune_against, state.fault_percent)
    return subject, goal, _users_window(state), policy.ratios.output, policy.rules, state.assumptions


def kept_tuning(state: State, subject: Hashable) -> Tuning | None:
    kept: _Kept | None = state.kept.get("tuning")
    return kept.tuning if kept and kept.settings == _settings(state, subject) else None


def run_tuner(state: State, subject: Hashable, sessions: Sequence[Session]) -> Tuning:
    bar = st.progress(0.0, "Replaying policies…")
    shown = 0.0

    def advance(share: float) -> None:
        nonlocal shown
        if share - shown >= 0.02:
            shown = share
            bar.progress(min(share, 1.0), f"Replaying policies… {share:.0%}")

    window, policy = _users_window(state), policy_to_beat(state)
    beat, limit = (None, state.fault_percent / 100) if state.tune_against == "recording" else (policy, None)
    base = policy.replace(window=window)
    tuning = tune(
        sessions, base=base, beat=beat, fault_limit=limit, assumptions=state.assumptions, progress=advance
    )
    bar.empty()
    state.kept["tuning"] = _Kept(_settings(state, subject), window, state.policy, tuning)
    return tuning


def show_tuning(state: State, tuning: Tuning, window: int | None = None) -> None:
    """`window` is written into the policy that the user downloads, unless that has its own."""
    st.markdown(prose(f"**{verdict(tuning)}** {' '.join(caveats(tuning))}"))
    known = [*tuning.frontier, *tuning.points, *tuning.presets]
    has_loaded_one = state.policy != state.kept["tuning"].policy
    loaded = next((point for point in known if has_loaded_one and point.policy == state.policy), None)
    safest = tuning.frontier[-1] if tuning.frontier and not tuning.beat.totals.can_run else tuning.beat
    shown = loaded or tuning.winner or safest
    presets = [point for point in tuning.presets if point.totals.can_run]
    limit = max(point.totals.comparable_cost for point in (*presets, tuning.recording, *tuning.frontier))
    tried = [
        point for point in tuning.points if point.totals.can_run and point.totals.comparable_cost <= limit
    ]
    series = [
        (tried, Group("tried", (), faded(NEUTRAL, 0.45), size=5)),
        (tuning.frontier, Group("frontier", (), SLOT_COLOURS[Slot.HISTORY], size=8, is_line=True)),
        (presets, Group("presets", (), SLOT_COLOURS[Slot.SYSTEM], "diamond", 9)),
        ([p for p in tuning.presets if not p.totals.can_run], Group("cannot run", (), HARM, "x", 8)),
        ([tuning.recording], Group("recorded", (), NEUTRAL, "square", 12)),
        ([tuning.hindsight], Group(HINDSIGHT, (), NEUTRAL, "star", 14)),
        (
            [tuning.beat] * (tuning.fault_limit is None),
            Group("to beat", (), SLOT_COLOURS[Slot.TOOLS], "diamond", 12),
        ),
        ([shown], Group("shown here", (), REPLAYED, "circle-open", 20)),
    ]
    groups = [
        group._replace(points=[(point.name, point.totals) for point in points]) for points, group in series
    ]
    left, right = st.columns([2, 1])
    with left:
        chart(
            frontier_figure(groups),
            "frontier-chart",
            "Cost against faults for the policies tried",
            lambda point: _load(state, series[point["curve_number"]][0][point["point_index"]]),
        )
        st.caption(
            f"Summed over every thread of {counted(len(tuning.tuned_on), 'session')}. Click a "
            "point to make it your policy."
        )
    with right, st.container(border=True):
        _show_point(state, tuning, shown, window)


def _load(state: State, point: Point) -> None:
    if point.policy and not point.policy.as_recorded:
        state.use_policy(point.policy)


def _show_point(state: State, tuning: Tuning, point: Point, window: int | None) -> None:
    totals = point.totals
    if point is tuning.beat and tuning.fault_limit is not None:
        st.markdown("Click a point to see what that policy would cost and lose.")
        return
    st.markdown("**The best found**" if point is tuning.winner else "**This policy**")
    lines = [_saving(point, tuning.beat, "the policy to beat")] if tuning.fault_limit is None else []
    lines.append(_saving(point, tuning.recording, "the recording"))
    if totals.recovery_cost_usd:
        lines.append(f"Its cost includes {dollars(totals.recovery_cost_usd)} for recovery (modelled)")
    edits = "blind edits unknown" if totals.blind_edits is None else f"{totals.blind_edits:,} blind edits"
    lines += [
        f"Would lose: faults in **{fault_range(totals)}** of {totals.calls:,} calls "
        f"({totals.reuse_faults:,} reuses, "
        f"{edits}), and {totals.user_text_lost:.0%} of the "
        "user's text (estimated)",
        f"Overflows: {totals.overflow_calls:,}",
    ]
    st.markdown(prose("\n".join(f"- {line}" for line in lines)))
    if point.policy and not point.policy.as_recorded:
        st.text(describe(point.policy))
        with st.container(horizontal=True):
            st.button("Load it", on_click=partial(_load, state, point), disabled=point.policy == state.policy)
            show_policy_download(point.policy.sized(point.policy.window or window), "tuned-toml")
        st.code(
            'policy = ctxviz.Policy.load("policy.toml")\nassembler = ctxviz.Assembler(policy, MODEL)\n'
            "prompt = assembler.step(messages)",
            wrap_lines=True,
        )


def _saving(point: Point, rival: Point, name: str) -> str:
    if not point.totals.can_run:
        return f"It cannot run, so it claims no saving against {name}"
    change, before, after = (
        cost_change(rival.totals, point.totals),
        rival.totals.modelled_cost_usd,
        point.totals.modelled_cost_usd,
    )
    amount = (
        f"{abs(change):.0%}"
        if before is None or after is None
        else f"{dollars(abs(before - after))} ({abs(change):.0%})"
    )
    return f"{'Saves' if change <= 0 else 'Costs a further'} **{amount}** against {name} (modelled)"
