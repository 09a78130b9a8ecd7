"""What the cache served, and why it broke."""

from collections.abc import Sequence

import streamlit as st

from ctxviz.advice.caching import SHORT_LIFETIME, bought_lifetime
from ctxviz.analysis.breaks import CacheBreak, group_breaks
from ctxviz.analysis.cache import Agreement, agreement
from ctxviz.analysis.findings.cures import cure_for_break
from ctxviz.analysis.wording import counted, dollars
from ctxviz.report.charts.over_calls import cache_figure
from ctxviz.report.costs import breaks_in_words
from ctxviz.report.page.html import highlighted
from ctxviz.report.tables import breaks_table, span_title
from ctxviz.ui.elements import call_chart, prose, table
from ctxviz.ui.inspector import show_call
from ctxviz.ui.scene import LONGER_CACHE, Drawing, Scene
from ctxviz.ui.scrubber import show_scrubber
from ctxviz.ui.trial import offer_stage, try_change


def show_cache(scene: Scene) -> Drawing:
    broken = {found.call for side in scene.sides for found in side.breaks}
    call_chart(
        cache_figure(scene.sides, scene.call), "cache-chart", "Cache reads and rewrites by call", broken
    )
    yield
    show_scrubber(scene)
    side, whose = scene.side, scene.side.name + scene.in_thread
    breaks = breaks_table(side)
    here = [
        (each, found) for each in (side, *scene.sides) for found in each.breaks if found.call == scene.call
    ]
    if here:
        _show_break(scene, here[0][1], f"{here[0][0].name}: why the cache broke at call {scene.call + 1:,}")
    elif breaks.items:
        worst = max(breaks.items, key=lambda found: found.extra_relative)
        _show_break(
            scene, worst, f"No break at call {scene.call + 1:,}. The costliest is at call {worst.call + 1:,}"
        )
    else:
        st.info(f"{whose}: the cache never broke by more than 5% of a prompt and 1,024 tokens.")
    n_minor = len(side.breaks) - len(breaks.items)
    if side.breaks:
        st.subheader(prose(f"{whose}: {breaks_in_words(breaks.items)}"), anchor=False)
        st.markdown(prose("\n".join(_group_lines(breaks.items))))
        with_minor = bool(n_minor) and st.toggle(f"Include {counted(n_minor, 'minor one')}")
        table(breaks_table(side, with_minor=with_minor), rows=6, answered_in="break")
    if match := agreement(scene.thread):
        st.caption(_agreement_in_words(match))
    show_call(scene)


def _agreement_in_words(match: Agreement) -> str:
    return (
        f"On this recording the cache rules alone predict reads of {match.predicted_tokens:,} tokens, and "
        f"the provider reported {match.reported_tokens:,}. They agree within 1,024 tokens on "
        f"{match.close_calls:,} of {match.calls:,} calls. Where they differ, the recording and every replay "
        "follow the provider."
    )


def _group_lines(breaks: Sequence[CacheBreak]) -> list[str]:
    lines = []
    for group in group_breaks(breaks):
        detail = f" (a {group.volatile})" if group.volatile else " (key order)" if group.is_key_order else ""
        line = (
            f"- `{group.cause}`{detail}: {counted(len(group.breaks), 'break')}, "
            f"{group.lost_tokens:,} tokens rewritten, extra cost {dollars(group.extra_usd)}."
        )
        saving = (
            f" Moving it to the end would save {dollars(group.saving_usd)} (modelled)."
            if group.saving_usd
            else ""
        )
        lines.append(line + saving)
    return lines


def _show_break(scene: Scene, found: CacheBreak, heading: str) -> None:
    with st.container(border=True, gap="xsmall", key="break"):
        st.subheader(heading, anchor=False)
        basis = "reported" if found.is_reported else "modelled"
        inferred = " :orange-badge[inferred]" if found.is_inferred and found.cause != "unexplained" else ""
        cost = (
            f"**{found.lost_tokens:,} tokens** rewritten ({basis}), extra cost **{dollars(found.extra_usd)}**"
        )
        st.markdown(prose(f"`{found.cause}`{inferred} · {cost}"))
        st.text(found.explanation)
        if found.character is not None:
            if "at character" not in found.explanation:
                title = span_title(found.timeline, found.span)
                st.text(f"The prompts part at character {found.character:,} of “{title}”.")
            for column, call, excerpt in zip(
                st.columns(2), (found.call, found.call + 1), (found.before, found.after), strict=True
            ):
                column.caption(f"Call {call:,}")
                column.html(highlighted(excerpt))
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**Fix:** {prose(found.fix)}", width="stretch")
            _offer_fix(scene, found)


def _offer_fix(scene: Scene, found: CacheBreak) -> None:
    """Only a fix that a replay can stand for. The others would save the break's extra cost."""
    state = scene.state
    if found.cause == "expired" and bought_lifetime(scene.thread) == SHORT_LIFETIME:
        meaning = "Replay with a 1-hour cache, whose writes cost more."
        st.button("Try it", "try-break", meaning, on_click=try_change, args=(state, LONGER_CACHE))
    elif stage := cure_for_break(found, state.policy):
        offer_stage(state, stage, "break")
