"""The "Try it" buttons: each makes one change to what is shown, and a banner says what it did."""

from functools import partial

import streamlit as st

from ctxviz.advice.advisor import change_behind
from ctxviz.advice.plans import Action
from ctxviz.analysis.findings.cures import with_cure
from ctxviz.analysis.positions import tracked
from ctxviz.analysis.run import Replay
from ctxviz.analysis.wording import dollars
from ctxviz.engine import Policy
from ctxviz.engine.stages import AnyStage, Sandwich, StablePrefix
from ctxviz.report.verdicts import cost_change, fault_range
from ctxviz.ui.elements import prose
from ctxviz.ui.scene import LONGER_CACHE, Scene
from ctxviz.ui.state import TOP, State, named_truly


def offer_action(scene: Scene, action: Action, key: str) -> None:
    """A button for advice on the open session. Breaks that only the agent's code can mend have no replay."""
    state = scene.state
    _, change = change_behind(action, scene.session, state.assumptions.prices)
    if change.policy:
        start = partial(_try_policy, state, change.policy)
    elif not change.mended:
        start = partial(try_change, state, action.id)
    elif all(kind.volatile for kind in change.mended):
        start = partial(try_stage, state, StablePrefix())
    else:
        return
    st.button("Try it", f"try-{key}", "Lay a replay with this change beside the recording.", on_click=start)


def offer_stage(state: State, stage: AnyStage, key: str) -> None:
    meaning = f"Add the {stage.stage_name()} stage, and see cost and faults change."
    st.button("Try it", f"try-{key}", meaning, on_click=try_stage, args=(state, stage))


def try_change(state: State, name: str) -> None:
    """`name` is an action's id or LONGER_CACHE. The sidebar's policy stays as it is."""
    state.end_trial()
    state.tried, state.side, state.revealed = name, "Replayed", TOP


def try_stage(state: State, stage: AnyStage) -> None:
    if stage not in state.policy.stages:
        _try_policy(state, named_truly(with_cure(state.policy, stage)))
    state.revealed = TOP
    if isinstance(stage, Sandwich) and stage.instruction:
        state.quoting_stages.setdefault(state.session, []).append(stage)


def _try_policy(state: State, policy: Policy) -> None:
    # After a second press, Undo must not go back to the policy that the first one made.
    if policy != (before := state.policy):
        state.use_policy(policy)
        state.before_trial = before
    state.revealed = TOP


def show_trial(scene: Scene) -> bool:
    """The banner, if something is being tried."""
    state = scene.state
    if trial := scene.trial:
        is_advice = state.tried != LONGER_CACHE
        against = "against a replay of today's settings, " * is_advice
        outcome = changes(scene, trial.before, trial.after)
        st.markdown(f"**{prose(trial.title)}:** {against}{outcome}", width="stretch")
        if is_advice and state.view != "Advice":
            st.button("How to do it", on_click=state.open_view, args=("Advice",))
        st.button("Undo", on_click=state.end_trial)
    elif before := state.before_trial:
        added = [stage.stage_name() for stage in state.policy.stages if stage not in before.stages]
        is_one_more = state.policy.name.startswith(before.name) and len(added) == 1
        verb = "added" if len(state.policy.stages) > len(before.stages) else "changed"
        title = f"With {added[0]} {verb}" if is_one_more else "With the advised policy"
        st.markdown(f"**{title}:** {changes(scene, scene.under(before), scene.replay)}", width="stretch")
        st.button("Keep", on_click=partial(state.use_policy, state.policy))
        st.button("Undo", on_click=state.end_trial)
    return bool(trial or state.before_trial)


def changes(scene: Scene, before: Replay, after: Replay) -> str:
    """In Markdown, for the whole session. Calls buried are summed over all that this thread tracks."""
    state, old, new = scene.state, before.totals, after.totals
    costs = f" from {dollars(old.modelled_cost_usd)} to **{dollars(new.modelled_cost_usd)}**"
    parts = [
        f"cost{costs if new.modelled_cost_usd is not None else ''} ({cost_change(old, new):+.0%})",
        f"calls that miss something from {fault_range(old)} to **{fault_range(new)}**",
    ]
    # The recording has no reserve to overflow into.
    if old.overflow_calls != new.overflow_calls and not before.policy.as_recorded:
        parts.append(f"overflows from {old.overflow_calls:,} to **{new.overflow_calls:,}**")
    if any(isinstance(stage, Sandwich) for stage in after.policy.stages):
        timelines = (each.threads[state.thread].timeline for each in (before, after))
        was, now = (
            sum(track.calls_buried for track in tracked(timeline, state.phrases, state.tracked_blocks))
            for timeline in timelines
        )
        parts.append(f"calls buried, over all that is tracked, from {was:,} to **{now:,}**")
    return prose(f"{', '.join(parts)}. All modelled.")
