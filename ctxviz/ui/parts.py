"""Opening a part of the prompt: the legend that does it, and the trail that leads back."""

from functools import partial
from itertools import groupby
from typing import get_args

import streamlit as st

from ctxviz.analysis.contents import KIND_DEPTH, Level, Part, Path, Split, split
from ctxviz.analysis.wording import last_part, short_tokens
from ctxviz.model import Ints
from ctxviz.report.charts.over_calls import THE_REST
from ctxviz.report.charts.style import NEUTRAL, PART_LABEL_LENGTH, colour_of
from ctxviz.report.masking import shortened
from ctxviz.ui.elements import bind, literal
from ctxviz.ui.scene import Scene
from ctxviz.ui.state import State


def parts_of(scene: Scene) -> Split:
    state = scene.state
    return split([side.run.timeline for side in scene.sides], state.part + state.subject, state.level)


def open_part(state: State, path: Path) -> None:
    state.part, state.subject = path[:KIND_DEPTH], path[KIND_DEPTH:]


def show_trail(state: State, opened: Path) -> None:
    """The way back from an opened part. With none open, the choice of level stands in its place."""
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="trail"):
        if not opened:
            choice = bind("level", state.level, partial(setattr, state, "level"))
            st.segmented_control(
                "Split the prompt",
                get_args(Level),
                required=True,
                size="small",
                format_func="By {}".format,
                label_visibility="collapsed",
                **choice,
            )
        for depth, step in enumerate(("All", *opened) if opened else ()):
            name = step if depth <= KIND_DEPTH else _log_text(last_part(step) or step)
            label = f"**{name}**" if depth == len(opened) else f":primary[{name}] ›"
            st.button(
                label, f"trail-{depth}", on_click=open_part, args=(state, opened[:depth]), type="tertiary"
            )


def show_legend(scene: Scene, parts: Split) -> None:
    """The parts from the top of the stack down, with their tokens at the selected call. A click opens one."""
    sizes = [parts.tokens_at(side.run.timeline, scene.call) for side in scene.sides]

    def entry(key: str, label: str, places: list[int], path: Path) -> None:
        text = f"{label} :gray[{_figures(sizes, places)}]"
        st.button(text, key, on_click=open_part, args=(scene.state, path or parts.opened), type="tertiary")

    with st.container(gap=None, key="legend"):
        st.caption(f"Tokens at call {scene.call + 1:,}. Click one to open it.")
        if parts.opened:
            entry("part-rest", f"{_swatch(NEUTRAL, '□')} {THE_REST}", [len(parts.parts)], parts.opened[:-1])
        for slot, group in groupby(reversed(list(enumerate(parts.parts))), lambda pair: pair[1].slot):
            members = dict(group)
            has_heading = not parts.opened and scene.state.level == "kind"
            if has_heading:
                entry(f"slot-{slot.label}", f"**{slot.label}**", list(members), (slot.label,))
            for place, part in members.items():
                entry(
                    f"part-{place}",
                    f"{_swatch(colour_of(part))} {_name(part, has_heading)}",
                    [place],
                    part.path,
                )


def _name(part: Part, is_under_its_slot: bool) -> str:
    if part.rank is not None:
        return _log_text(part.name)
    return part.path[-1] if is_under_its_slot else part.name


def _log_text(name: str) -> str:
    return literal(shortened(name, PART_LABEL_LENGTH))


def _figures(sizes: list[Ints], places: list[int]) -> str:
    return " → ".join(short_tokens(of_side[places].sum()) for of_side in sizes)


def _swatch(colour: str, shape: str = "■") -> str:
    return f':color[{shape}]{{foreground="{colour}"}}'
