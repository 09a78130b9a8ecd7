"""The answer to "What did it forget?", for one compaction or eviction."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import streamlit as st

from ctxviz.analysis.forgetting import File, Forgetting, Instruction, name_in, removal_calls, worst_removal
from ctxviz.model import Block, Kind
from ctxviz.report import forgetting as words
from ctxviz.report.tables import Table
from ctxviz.ui.elements import literal, table
from ctxviz.ui.reading import open_drawer, show_block, show_story, show_text
from ctxviz.ui.scene import Scene

Item = TypeVar("Item")

_MOST_QUOTES, _MOST_NAMES = 3, 2
_FATE_COLOURS = {"lost": "red", "in part": "orange", "unknown": "gray", "kept": "green", "verbatim": "green"}


def show_forgetting(scene: Scene, gone: Forgetting) -> None:
    _show_heading(scene, gone)
    with st.container(key="forgetting", gap="xsmall"):
        with st.container(horizontal=True, gap="xsmall"):
            st.markdown(words.what_happened(gone), width="content")
            if gone.summary_text:
                read = (scene.state, "The summary", partial(_show_summary, gone, 600))
                st.button(":primary[Read it]", type="tertiary", on_click=open_drawer, args=read)
        _show_section(
            scene,
            ("Your instructions", words.about_instructions(gone), words.HOW_JUDGED),
            words.instructions_table(gone),
            _instruction_label,
            partial(_show_instruction, scene, gone),
            _MOST_QUOTES,
        )
        _show_section(
            scene,
            ("Files", words.about_files(gone), None),
            words.files_table(gone),
            lambda file: f"{literal(file.name)} :gray[{words.file_story(gone, file)}]",
            partial(_show_file, scene, gone),
            _MOST_NAMES,
        )
        _show_section(
            scene,
            ("Needed later", words.about_needs(gone), None),
            words.needs_table(gone),
            lambda need: f"{literal(need.name)} :gray[{need.when}]",
            lambda need: show_block(scene, need.first.source, need.first.subject),
            _MOST_NAMES,
        )


def show_in_full(gone: Forgetting) -> None:
    st.text("\n".join(words.forgetting_lines(gone, most=10)))


def _show_heading(scene: Scene, gone: Forgetting) -> None:
    calls = removal_calls(gone.timeline)
    place = int(np.searchsorted(calls, gone.call))
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        side = f"{scene.side.name.lower()} " * (len(scene.sides) > 1)
        heading = f"**What the {side}{words.noun_for(gone)} at call {gone.call + 1:,} forgot**"
        worst = ", the worst" * (len(calls) > 1 and gone.call == worst_removal(gone.timeline))
        st.markdown(f"{heading} :gray[:small[{place + 1:,} of {len(calls):,}{worst}]]", width="stretch")
        for label, icon, step in (("Earlier", "chevron_left", -1), ("Later", "chevron_right", 1)):
            st.button(
                label,
                key=f"{label}-removal",
                icon=f":material/{icon}:",
                type="tertiary",
                on_click=partial(_step, scene, gone, step),
                disabled=not 0 <= place + step < len(calls),
            )


def _step(scene: Scene, gone: Forgetting, step: int) -> None:
    calls = removal_calls(gone.timeline)
    scene.state.select(int(calls[np.clip(np.searchsorted(calls, gone.call) + step, 0, len(calls) - 1)]))


def _show_section(
    scene: Scene,
    about: tuple[str, str, str | None],
    content: Table[Item],
    label: Callable[[Item], str],
    show: Callable[[Item], object],
    most: int,
) -> None:
    """A sentence, the first few items, and a way to the rest."""
    title, sentence, help = about
    button = partial(st.button, type="tertiary", on_click=open_drawer, wrap=False)
    with st.container(gap=None):
        with st.container(horizontal=True, gap="xsmall", wrap=False):
            st.markdown(f"**{title}.** {sentence}", help=help, width="stretch")
            if len(content.items) > most:
                everything = partial(_show_all, content, show, {})
                name = f":primary[All {len(content.items):,}]"
                button(name, key=f"all-{content.name}", args=(scene.state, title, everything))
        for place, item in enumerate(content.items[:most]):
            button(label(item), key=f"{content.name}-{place}", args=(scene.state, title, partial(show, item)))


def _show_all(content: Table[Item], show: Callable[[Item], object], picked: dict[str, Item]) -> None:
    table(content, rows=7, on_pick=lambda item: picked.update(item=item))
    show(picked.get("item", content.items[0]))


def _instruction_label(instruction: Instruction) -> str:
    badge = f":{_FATE_COLOURS[instruction.match.fate]}-badge[{words.instruction_fate(instruction)}]"
    return f"{badge} {literal(f'“{words.quoted(instruction, 120)}”')}"


def _show_instruction(scene: Scene, gone: Forgetting, instruction: Instruction) -> None:
    said, match = instruction
    start = said.span.block.text.find(said.quote) if said.rank < 2 else -1
    verdict = f"**{words.instruction_fate(instruction).capitalize()}** (estimated)."
    left, right = st.columns(2) if gone.summary_text else (st.container(), None)
    with left:
        st.markdown(f"You said, at call {said.span.start + 1:,}. {verdict}", help=words.HOW_JUDGED)
        show_text(said.span.block, "said", 330, (start, start + len(said.quote)) if start >= 0 else (0, 0))
    if right:
        with right:
            has_passage = match.fate != "lost" and match.end
            st.markdown("The summary's closest passage" if has_passage else "The summary")
            _show_summary(gone, 330, (match.start, match.end) if has_passage else (0, 0))
    show_story(scene, scene.thread, said.span.source)


def _show_file(scene: Scene, gone: Forgetting, file: File) -> None:
    mention = name_in(gone.summary_text, file.name)
    st.text(file.lost.path)
    show_block(scene, file.lost.source, height=240 if mention else 440)
    if mention:
        st.markdown("In the summary")
        _show_summary(gone, 160, mention.span())


def _show_summary(gone: Forgetting, height: int, mark: tuple[int, int] = (0, 0)) -> None:
    show_text(Block(Kind.SUMMARY, gone.summary_text), "summary", height, mark)
