"""The sidebar, top to bottom: session, window, policy, ratios, and the user's prices and what-ifs."""

from functools import partial

import streamlit as st

from ctxviz.analysis.wording import counted
from ctxviz.engine import PRESETS, RATIO_PRESETS, Policy, budget_for
from ctxviz.engine.policy import MAX_WINDOW
from ctxviz.facts.names import thread_titles
from ctxviz.model import Slot
from ctxviz.providers import thread_window
from ctxviz.ui import catalog
from ctxviz.ui.elements import bind, named_choice
from ctxviz.ui.policy_controls import show_rule_controls, show_stage_controls
from ctxviz.ui.saved_policies import listed_policies
from ctxviz.ui.scene import Scene
from ctxviz.ui.state import State, preset_like
from ctxviz.ui.what_ifs import show_what_if_controls

PRICES_SECTION = "section-prices"
_CUSTOM = "custom"
_WINDOW_BASIS = {"stated": "as the log states", "model": "the model's", "assumed": "assumed"}
_SLOT_HELP = {
    Slot.SYSTEM: "System text, tool definitions and instruction files. It is never evicted.",
    Slot.MEMORY: "Memories and retrieved documents.",
    Slot.TOOLS: "Tool results.",
    Slot.HISTORY: "The conversation, with tool calls and thinking.",
    Slot.OUTPUT: "The reserve for the reply, kept empty.",
}
_EFFECTIVE = (
    "The tokens are nominal → effective: what the system slot takes beyond its share comes out of the others."
)


def show_sidebar(scene: Scene) -> None:
    state, threads = scene.state, scene.session.threads
    state.opened[state.session] = scene.session.name
    names, titles = catalog.choices(state.opened), thread_titles(scene.session)
    # An open list closes when the name of its choice changes, as it would with each new call.
    sizes = [f" ({counted(len(thread.calls), 'call')})" * (not state.is_following) for thread in threads]
    with st.sidebar.container(gap="xsmall"):
        named_choice(
            "Session",
            names,
            "session",
            state.session,
            state.open_session,
            "One log. The Sessions page has every stored one.",
        )
        named_choice(
            "Thread",
            {i: f"{i + 1}. {title}{sizes[i]}" for i, title in enumerate(titles)},
            "thread",
            state.thread,
            state.open_thread,
            "The calls that share one window. The main agent, each sub-agent and each side call has its own.",
        )
        _show_budget_controls(scene)
        for key, (title, show) in _SECTIONS.items():
            section = st.expander(title, key=key, on_change="rerun")
            if section.open:
                with section:
                    show(state)


def _show_budget_controls(scene: Scene) -> None:
    state, policy = scene.state, scene.state.policy
    window = thread_window(scene.thread)
    st.number_input(
        f"Window (recorded: {window.tokens:,}, {_WINDOW_BASIS[window.basis]})",
        1,
        MAX_WINDOW,
        value=None,
        step=1000,
        help="Tokens that the prompt and the reply share. Clear it to go back to the recording's.",
        **bind("window", policy.window or window.tokens, lambda tokens: state.edit_policy(window=tokens)),
    )
    left, right = st.columns(2, gap="xsmall")
    saved = listed_policies()
    name = next((name for name, each in saved.items() if _is_like(each, policy)), policy.name)
    left.selectbox(
        "Policy",
        list(dict.fromkeys([*PRESETS, *saved, name])),
        help="\n".join(f"- **{name}**: {preset.summary}" for name, preset in PRESETS.items()),
        **bind("policy", name, partial(_choose_policy, state, saved)),
    )
    preset = next((name for name, ratios in RATIO_PRESETS.items() if ratios == policy.ratios), _CUSTOM)
    right.selectbox(
        "Ratios",
        [*RATIO_PRESETS, _CUSTOM] if preset == _CUSTOM else list(RATIO_PRESETS),
        help="Starting points for the five sliders.",
        **bind("ratios", preset, partial(_choose_ratios, state)),
    )
    _show_sliders(scene)


def _choose_ratios(state: State, name: str) -> None:
    state.edit_policy(ratios=RATIO_PRESETS.get(name, state.policy.ratios))


def _is_like(saved: Policy, policy: Policy) -> bool:
    """As a preset does, a saved policy keeps its name while the window and the ratios are changed."""
    return saved.replace(window=policy.window, ratios=policy.ratios) == policy


def _choose_policy(state: State, saved: dict[str, Policy], name: str) -> None:
    if name in saved:
        state.use_policy(saved[name].sized(saved[name].window or state.policy.window))
    elif name in PRESETS:
        state.use_policy(preset_like(state.policy, name))


def _show_sliders(scene: Scene) -> None:
    state, budget = scene.state, budget_for(scene.thread, scene.state.policy)
    effective = budget.effective(int(scene.under_sidebar.timeline.slot_tokens[scene.call, Slot.SYSTEM]))

    def move(slot: Slot, share: int) -> None:
        state.edit_policy(ratios=state.policy.ratios.moved(slot, share))

    with st.container(gap=None):
        for slot in Slot:
            st.slider(
                f"{slot.label}: {budget.nominal[slot]:,} → {effective[slot]:,} tokens",
                0,
                100,
                format="%d%%",
                help=f"{_SLOT_HELP[slot]} {_EFFECTIVE}",
                **bind(f"ratio-{slot.label}", state.policy.ratios.shares[slot], partial(move, slot)),
            )


_SECTIONS = {
    "section-stages": ("Stages", show_stage_controls),
    "section-rules": ("Rules", show_rule_controls),
    PRICES_SECTION: ("Prices and what-ifs", show_what_if_controls),
}
