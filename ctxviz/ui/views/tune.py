"""The search for a better policy."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import streamlit as st

from ctxviz.analysis.wording import counted, dollars, percent
from ctxviz.model import Session, Slot
from ctxviz.report.charts.frontier import HINDSIGHT, Group, frontier_figure
from ctxviz.report.charts.style import HARM, NEUTRAL, REPLAYED, SLOT_COLOURS, faded
from ctxviz.report.verdicts import cost_change, fault_range
from ctxviz.tune import Point, Tuning
from ctxviz.tune.results import caveats, describe, verdict
from ctxviz.ui.background import Goal, RunningSearch
from ctxviz.ui.elements import bind, chart, literal, prose, result_of
from ctxviz.ui.saved_policies import show_policy_download, show_saving
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.state import TOP, State, policy_to_beat

_RIVALS = {"recording": "The recording", "policy": "The sidebar's policy"}
_ASKED = "subject to search"


def show_tune(scene: Scene) -> Drawing:
    yield
    state, session = scene.state, scene.session
    ask_for_search(state, state.session, "Find a better policy", "every thread of this session")
    show_search(state, state.session, lambda: [session], scene.under_sidebar.budget.window)


def ask_for_search(state: State, subject: Hashable, label: str, scope: str, remark: str = "") -> None:
    """The button and the goal's controls. `subject` stands for the sessions to search on."""
    search = _search_of(state, subject)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.button(
            "Search again" if search and search.result else label,
            key="tune",
            type="primary",
            icon=":material/tune:",
            on_click=partial(state.kept.__setitem__, _ASKED, subject),
        )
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
            aim = f"the fewest faults at no more cost than {literal(_goal(state).base.name)}"
    window = _goal(state).base.window
    kept = (
        f"The sidebar's window of {window:,} tokens, its reserve and its pins stay as they are."
        if window
        else "It tries smaller windows too. The sidebar's reserve and pins stay as they are."
    )
    st.caption(f"Tries some hundreds of policies on {scope}, for {aim}. {kept} {remark}")


def show_search(
    state: State, subject: Hashable, load: Callable[[], Sequence[Session]], window: int | None = None
) -> None:
    """Its progress or result. `window` goes into the policy that the user takes, unless that has its own."""
    # The request stands until the logs are read, since a click may interrupt that.
    if state.kept.get(_ASKED) == subject:
        started = RunningSearch(subject, _goal(state), load())
        state.drop_search()
        state.running_search = started
        started.start()
        del state.kept[_ASKED]
    if (search := _search_of(state, subject)) and (tuning := result_of(search, "Replaying policies", "tune")):
        _show_tuning(state, tuning, window, is_outdated=search.goal.settings != _goal(state).settings)


def _search_of(state: State, subject: Hashable) -> RunningSearch | None:
    search = state.running_search
    return search if search and search.subject == subject else None


def _goal(state: State) -> Goal:
    """A policy that was loaded from the search is no new goal, and its window not one that the user set."""
    base, search = policy_to_beat(state), state.running_search
    if search and search.result and _loaded(state, search.result):
        base = search.goal.base
    limit = state.fault_percent / 100 if state.tune_against == "recording" else None
    return Goal(base, limit, state.assumptions)


def _loaded(state: State, tuning: Tuning) -> Point | None:
    known = [] if state.policy.as_recorded else [*tuning.frontier, *tuning.points, *tuning.presets]
    return next((point for point in known if point.policy == state.policy), None)


def _show_tuning(state: State, tuning: Tuning, window: int | None, *, is_outdated: bool) -> None:
    outdated = ":orange[**The settings have changed since this search.**] " * is_outdated
    st.markdown(prose(f"{outdated}**{verdict(tuning)}** {' '.join(caveats(tuning))}"))
    is_untouched = state.running_search and state.policy == state.running_search.goal.base
    loaded = None if is_untouched else _loaded(state, tuning)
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
            axes=f"search {id(tuning)}",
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


def _open(state: State, point: Point, view: str) -> None:
    """On the Profile page, where its figures head the page."""
    _load(state, point)
    state.view, state.next_page, state.revealed = view or state.view, "Profile", TOP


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
    edits = (
        "blind edits unknown"
        if totals.blind_edits is None
        else counted(int(totals.blind_edits), "blind edit")
    )
    lines += [
        f"Would lose: faults in **{fault_range(totals)}** of {totals.calls:,} calls "
        f"({counted(totals.reuse_faults, 'reuse')}, {edits}), "
        f"and {percent(totals.user_text_lost)} of the user's text (estimated)",
        f"Overflows: {totals.overflow_calls:,}",
    ]
    st.markdown(prose("\n".join(f"- {line}" for line in lines)))
    if point.policy and not point.policy.as_recorded:
        st.text(describe(point.policy))
        with st.container(horizontal=True):
            st.button("Load it", on_click=partial(_open, state, point, ""))
            st.button(
                "Export",
                help="Load it, and show the code that runs it in your agent.",
                on_click=partial(_open, state, point, "Export"),
            )
            policy = point.policy.sized(point.policy.window or window)
            show_policy_download(policy, "tuned-toml")
            with st.popover("Save…"):
                show_saving(state, policy)


def _saving(point: Point, rival: Point, name: str) -> str:
    if not point.totals.can_run:
        return f"It cannot run, so it claims no saving against {name}"
    change, before, after = (
        cost_change(rival.totals, point.totals),
        rival.totals.modelled_cost_usd,
        point.totals.modelled_cost_usd,
    )
    amount = (
        percent(abs(change))
        if before is None or after is None
        else f"{dollars(abs(before - after))} ({percent(abs(change))})"
    )
    return f"{'Saves' if change <= 0 else 'Costs a further'} **{amount}** against {name} (modelled)"
