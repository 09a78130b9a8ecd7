"""The top of the Profile page, for the whole session: four answers, or a replay beside the recording."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ctxviz.analysis.call_figures import size_basis
from ctxviz.analysis.contents import kinds_at
from ctxviz.analysis.findings import session_findings
from ctxviz.analysis.run import Run
from ctxviz.analysis.wording import counted, dollars, percent, short_tokens
from ctxviz.model import Slot
from ctxviz.report.charts.style import KIND_COLOURS
from ctxviz.report.costs import breaks_in_words, session_breaks, session_cost
from ctxviz.report.summaries import headline_figures
from ctxviz.report.verdicts import (
    as_reported,
    fault_range,
    promised_beside_billed,
    session_verdict,
    what_ifs_in_words,
)
from ctxviz.ui.elements import literal, prose, show_change
from ctxviz.ui.scene import Scene, advice_on
from ctxviz.ui.sidebar import PRICES_SECTION
from ctxviz.ui.state import State
from ctxviz.ui.trial import offer_action, show_trial

_KINDS_NAMED, _SHORT_ANSWER = 3, 13
_ROUND_WINDOWS = [1000 * size for size in (1, 2, 4, 8, 16, 32, 64, 128, 200, 400, 1000)]


def show_answers(scene: Scene) -> DeltaGenerator:
    """Returns the place of the last answer, which takes longest and is left to `show_best_change`."""
    questions = (
        "What did it cost?",
        "What filled the window?",
        "What went wrong?",
        "What is best to change?",
    )
    with st.container(key="answers"):
        cards = [
            column.container(border=True, gap=None, height="stretch")
            for column in st.columns(4, gap="xsmall")
        ]
    for card, question in zip(cards, questions, strict=True):
        card.caption(question)
    for card, show in zip(cards, (_show_cost, _show_contents, _show_troubles), strict=False):
        with card:
            show(scene)
    place = cards[-1].empty()
    if not scene.has_advice:
        place.caption("Weighing changes…")
    if promise := promised_beside_billed(scene.recording.threads):
        st.markdown(f"**{prose(promise)}**")
    return place


def show_best_change(scene: Scene) -> None:
    state = scene.state
    if state.is_following and not scene.has_advice:
        _answer("Not weighed while following", "It would hold up every new call.")
        _link("Weigh it now", state, "Advice")
        return
    [plan] = advice_on(scene.session, state.assumptions.prices).plans
    if plan.cost_usd is None:
        _answer("Not known without a price", "Changes are weighed by what they save.")
        return
    if not plan.actions:
        _answer("No worthwhile change found", "No change that was replayed saves enough on this session.")
        return
    best = plan.actions[0]
    faults = f"up to {counted(best.fault_calls_added, 'more call')}" if best.fault_calls_added else "no call"
    _answer(
        best.title, f"Saves **{dollars(best.saving_usd)}** (modelled), and {faults} would miss something."
    )
    with st.container(horizontal=True, gap="small", vertical_alignment="center"):
        offer_action(scene, best, "best")
        _link("How" if len(plan.actions) == 1 else f"All {len(plan.actions)}", state, "Advice")


def show_replay(scene: Scene) -> None:
    state, replay = scene.state, scene.replay
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="verdict"):
        if not show_trial(scene):
            sentence = prose(session_verdict(replay))
            st.markdown(f"{literal(replay.policy.name)} **{sentence}**", width="stretch")
            _offer_smaller_window(scene)
            st.button("Close the replay", icon=":material/close:", on_click=state.close_replay)
    with st.container(horizontal=True, border=True, key="figures"):
        for before, after in zip(headline_figures(scene.recording), headline_figures(replay), strict=True):
            show_change(before, after, ("recorded", "replayed"), is_judged=replay.totals.can_run)
    st.caption(_replay_notes(scene))


def _offer_smaller_window(scene: Scene) -> None:
    state = scene.state
    is_idle = state.policy.stages and not scene.replay.totals.evictions
    if is_idle and (window := _window_that_binds(scene.replayed)):
        st.button(
            f"Try {short_tokens(window)} tokens",
            help="The window is so large that nothing is evicted.",
            icon=":material/compress:",
            on_click=partial(state.edit_policy, window=window),
        )


def _answer(answer: str, detail: str) -> None:
    st.markdown(f"{'###' if len(answer) <= _SHORT_ANSWER else '#####'} {prose(answer)}", anchors=False)
    st.markdown(prose(detail))
    st.space("stretch")


def _link(label: str, state: State, view: str, thread: int | None = None) -> None:
    def go() -> None:
        if thread is not None and thread != state.thread:
            state.open_thread(thread)
        state.view, state.revealed = view, "break" if view == "Cache" else ""

    st.button(label, type="tertiary", icon=":material/arrow_downward:", on_click=go)


def _show_cost(scene: Scene) -> None:
    state, totals = scene.state, scene.recording.totals
    _answer(*session_cost(scene.recording, literal, "**"))
    if totals.unpriced_calls:
        st.button(
            "Set a price", type="tertiary", icon=":material/sell:", on_click=_open_prices, args=(state,)
        )
    else:
        _link("By tool and file", state, "Cost")


def _open_prices(state: State) -> None:
    st.session_state[PRICES_SECTION] = True
    state.revealed = PRICES_SECTION


def _show_contents(scene: Scene) -> None:
    run = scene.recorded
    peak = int(run.timeline.prompt_tokens.argmax())
    tokens, kinds = int(run.timeline.prompt_tokens[peak]), kinds_at(run.timeline, peak)[:_KINDS_NAMED]
    whose = "this thread's" if len(scene.session.threads) > 1 else "the"
    basis = size_basis(scene.thread, calls=slice(peak, peak + 1))
    shares = (
        f':color[■]{{foreground="{KIND_COLOURS[each.kind]}"}} {percent(each.tokens / tokens)} {each.name}'
        for each in kinds
        if each.tokens >= tokens / 100 > 0
    )
    _answer(
        f"{short_tokens(tokens)} of {short_tokens(run.budget.window)}",
        "  \n".join([f"tokens at {whose} peak ({basis}), of which about", *shares]),
    )


def _show_troubles(scene: Scene) -> None:
    """The worst finding leads. Losses and cache breaks are named even if no rule has a fix for them."""
    recording, state, totals = scene.recording, scene.state, scene.recording.totals
    findings = session_findings(recording)
    breaks = session_breaks(recording)
    lines = []
    if findings and findings[0].usd:
        worst, n_threads = findings[0], len(recording.threads)
        where = f" in {1 + len(worst.other_threads):,} of {n_threads:,} threads" * (n_threads > 1)
        lines.append(f"It cost **{dollars(worst.usd)}** ({worst.basis}){where}.")
    elif breaks:
        lines.append(f"{breaks_in_words(breaks, '**')}.")
    if totals.fault_calls:
        calls = "call" if totals.fault_calls == 1 else "calls"
        lines.append(f"{fault_range(totals)} {calls} needed something that was removed (estimated).")
    if findings:
        _answer(findings[0].title, " ".join(lines))
        _link(counted(len(findings), "finding"), state, "Findings")
    elif totals.fault_calls:
        _answer("It forgot things", " ".join(reversed(lines)))
        faults = [run.totals.fault_calls for run in recording.threads]
        _link("What it forgot", state, "Evictions", faults.index(max(faults)))
    elif breaks:
        _answer("The cache broke", " ".join(lines))
        costliest = max(breaks, key=lambda each: each.extra_relative)
        _link("Why", state, "Cache", scene.session.threads.index(costliest.timeline.thread))
    else:
        _answer("Nothing stands out", "No waste, cache break or loss was found.")


def _replay_notes(scene: Scene) -> str:
    """In Markdown."""
    totals, threads = scene.recording.totals, scene.session.threads
    scope = f"All {len(threads):,} threads. " if len(threads) > 1 else ""
    notes = [f"{scope}Costs and hit rates are modelled, and losses estimated."]
    if what_ifs := what_ifs_in_words(scene.state.assumptions, literal):
        notes.append(f"**Both sides are {what_ifs}.**")
    notes.append(prose(as_reported(scene.recording, "**")))
    if totals.unpriced_calls:
        notes.append(f"No price is known for {counted(totals.unpriced_calls, 'call')}.")
    return " ".join([*notes, "The agent is assumed to act the same."])


def _window_that_binds(run: Run) -> int | None:
    """A round size that the prompt would outgrow, though the system slot fits with room to spare."""
    share = run.budget.limit / run.budget.window
    system = int(run.timeline.slot_tokens[:, Slot.SYSTEM].max())
    peak = run.totals.peak_prompt_tokens
    binding = [size for size in _ROUND_WINDOWS if size * share < peak and size < run.budget.window]
    if binding and binding[-1] * share > system + (peak - system) / 3:
        return binding[-1]
    exact = int((system + 0.7 * (peak - system)) / max(share, 0.01))
    return exact if 0 < exact < run.budget.window and peak > system else None
