"""The views, grouped by the question that they answer, and the switch between them."""

from collections.abc import Callable

import streamlit as st

from ctxviz.ui.elements import bind
from ctxviz.ui.scene import Drawing, Scene
from ctxviz.ui.views import (
    advice,
    cache,
    compare,
    cost,
    evictions,
    export,
    findings,
    positions,
    search,
    slots,
    threads,
    tune,
)

View = Callable[[Scene], Drawing]

GROUPS: dict[str, dict[str, View]] = {
    "Slots": {"Slots": slots.show_slots},
    "Evictions": {"Evictions": evictions.show_evictions},
    "Positions": {"Positions": positions.show_positions},
    "Cache": {"Cache": cache.show_cache},
    "Search": {"Search": search.show_search},
    "What cost most?": {"Cost": cost.show_cost, "Threads": threads.show_threads},
    "What to change?": {"Advice": advice.show_advice, "Findings": findings.show_findings},
    "Which policy?": {"Compare": compare.show_compare, "Tune": tune.show_tune, "Export": export.show_export},
}
"""The views of the window are the heart of the product, so each is one click away."""
VIEWS = {name: view for views in GROUPS.values() for name, view in views.items()}


def group_of(view: str) -> str:
    return next(group for group, views in GROUPS.items() if view in views)


def show_view_switch(scene: Scene) -> None:
    state, group = scene.state, group_of(scene.state.view)
    last_seen: dict[str, str] = state.kept.setdefault("view by group", {})
    last_seen[group] = state.view

    def open_group(name: str) -> None:
        state.open_view(last_seen.get(name) or next(iter(GROUPS[name])))

    st.segmented_control(
        "View",
        list(GROUPS),
        required=True,
        width="stretch",
        label_visibility="collapsed",
        **bind("view", group, open_group),
    )
    if len(GROUPS[group]) > 1:
        choice = bind(f"view-of-{list(GROUPS).index(group)}", state.view, state.open_view)
        st.pills(group, list(GROUPS[group]), required=True, label_visibility="collapsed", **choice)
