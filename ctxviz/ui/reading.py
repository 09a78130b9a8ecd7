"""Reading a block's text: in place, or in a drawer that is in view wherever the pick was made."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from ctxviz.analysis.breaks.changes import Excerpt
from ctxviz.analysis.search import needed_at, place_of
from ctxviz.analysis.wording import name_calls
from ctxviz.model import Block, Kind, Thread
from ctxviz.report.page.html import highlighted
from ctxviz.report.search import block_story
from ctxviz.report.tables import Table, title_of
from ctxviz.ui.elements import table
from ctxviz.ui.scene import Scene
from ctxviz.ui.state import State

Item = TypeVar("Item")

_DRAWER = "drawer"
_TEXT_PAGE = 40_000
_LEAD_IN_CHARACTERS, _LEAD_IN_LINES = 200, 3


def open_drawer(state: State, title: str, draw: Callable[[], object], picked_in: str = "") -> None:
    """`title` is Markdown, so it must hold no log text. `picked_in` names a table."""
    state.kept[_DRAWER] = (state.session, state.view), title, draw, picked_in


def close_drawer(state: State) -> None:
    state.kept.pop(_DRAWER, None)


def show_drawer(state: State) -> None:
    if _DRAWER not in state.kept:
        return
    place, title, draw, picked_in = state.kept[_DRAWER]

    def close() -> None:
        close_drawer(state)
        if picked_in:
            # Or else a second click on the same cell would do nothing.
            st.session_state[f"{picked_in}-table"] = {"selection": {"cells": []}}

    if place == (state.session, state.view):
        st.dialog(title, width="medium", position="right", on_dismiss=close)(lambda: draw())()
    else:
        close_drawer(state)


def table_with_drawer(
    state: State, content: Table[Item], title: str, draw: Callable[[Item], object], **options: Any
) -> None:
    """A pick selects the row's evidence, and opens it."""

    def pick(item: Item) -> None:
        if content.evidence:
            state.select(*content.evidence(item))
        open_drawer(state, title, partial(draw, item), content.name)

    table(content, on_pick=pick, **options)


def show_block(scene: Scene, source: int, phrase: str = "", *, height: int = 440) -> None:
    """A recorded span, with what became of it on each side, and the phrase's first match in view."""
    show_story(scene, scene.thread, source)
    block = scene.thread.spans[source].block
    show_text(block, f"drawn-{source}", height, place_of(phrase, block.text))


def show_story(scene: Scene, thread: Thread, source: int) -> None:
    st.text(title_of(thread, source))
    span, needed = thread.spans[source], needed_at(thread, source)
    lines = [
        f"{span.block.kind.words.capitalize()}, {span.tokens:,} tokens (estimated). "
        f"Needed at {name_calls(needed) if needed else 'no call'} (a proxy)."
    ]
    lines += [
        f"**{side.name}:** {block_story(side.run.timeline, source)}." for side in scene.sides_in(thread)
    ]
    st.caption("  \n".join(lines))


def show_text(block: Block, key: str, height: int, mark: tuple[int, int] = (0, 0)) -> None:
    """Streamlit cannot scroll to the mark, so the text starts just before it."""
    text, (start, end) = block.text, mark
    if not text:
        st.info(_why_no_text(block))
        return
    lead_in = text[max(start - _LEAD_IN_CHARACTERS, 0) : start]
    first = start - len("\n".join(lead_in.split("\n")[-_LEAD_IN_LINES:]))
    if first and st.toggle("From the start", key=f"text-start-{key}"):
        first = 0
    n_pages = -(-(len(text) - first) // _TEXT_PAGE)
    if n_pages > 1:
        first += _TEXT_PAGE * (st.pagination(n_pages, key=f"text-page-{key}-{first}") - 1)
    page = text[first : first + _TEXT_PAGE]
    if first < end and start < first + _TEXT_PAGE:
        marked = highlighted(Excerpt(page, max(start - first, 0), end - first))
        st.container(height=height, border=False).html(marked)
    else:
        st.code(page, None, wrap_lines=True, height=height)


def _why_no_text(block: Block) -> str:
    if block.kind is Kind.UNLOGGED:
        return "The provider counted these tokens, but the log does not show them."
    if block.pixels:
        return "An image of {} × {} pixels.".format(*block.pixels)
    return "The log holds no text for this block."
