"""Findings about room in the window: a long conversation, a full window, a crowded system slot."""

from collections.abc import Iterator

import numpy as np

from ctxviz.analysis.findings.case import Case, costliest_first
from ctxviz.analysis.findings.cures import addition, loading_on_use, trimming
from ctxviz.analysis.findings.finding import Finding, worded
from ctxviz.analysis.health.checks import FULL, LONG_PROMPT, cut_off_calls, is_window_known, refusals
from ctxviz.analysis.wording import counted, name_calls, percent, short_tokens
from ctxviz.engine.stages import AnyStage, Evict, Pool, Shrink
from ctxviz.model import Ints, Kind, Slot

_ANXIETY = "context-anxiety"
_NEARLY_FULL = 0.95
_RECENT_CALLS, _FEW_CALLS_LEFT = 20, 10

_OVERFLOW_RULE = "overflow"

_SERIOUS_SYSTEM_SHARE, _CRITICAL_SYSTEM_SHARE = 0.3, 0.5
"""Shares of the window. A recording had no budget, so its system slot is reported only from the first."""
_SYSTEM_PARTS = {
    Kind.SYSTEM: "system text",
    Kind.TOOL_DEFINITION: "tool definitions",
    Kind.INSTRUCTION_FILE: "instruction files",
    Kind.UNLOGGED: "not shown in the log",
}


def long_conversation(case: Case) -> Iterator[Finding]:
    """A large window lets a conversation grow long past the point where a compaction would pay."""
    if case.peak <= LONG_PROMPT:
        return
    carried = np.minimum(case.prompts, np.append(0, case.prompts[:-1]))
    beyond = (carried - LONG_PROMPT).clip(0)
    costs = case.unclaimed_carrying * beyond / np.maximum(carried, 1)
    if not case.matters(costs.sum()):
        return
    case.claim_carrying(costs)
    calls = np.flatnonzero(case.prompts > LONG_PROMPT).tolist()
    text = (
        f"The prompt was over {LONG_PROMPT:,} tokens for {counted(len(calls), 'call')} from "
        f"{name_calls(calls[:1])}, and reached {short_tokens(case.peak)}. Every call pays for all of it "
        "again. The figures are for the part beyond that size."
    )
    yield Finding.of(
        "long-conversation",
        "A long conversation is carried on every call",
        worded(text),
        case.advice(
            "long-conversation",
            f"Hold the agent to a smaller window. `ctxviz replay --window {LONG_PROMPT}` shows the "
            "saving and the faults.",
        ),
        tokens=case.peak - LONG_PROMPT,
        calls=tuple(calls),
        **case.priced(costs.sum()),
    )


def context_anxiety(case: Case) -> Iterator[Finding]:
    yield from _fill(case)
    if calls := cut_off_calls(case.run):
        is_full = case.prompts[calls].max() > FULL * case.run.budget.window
        cause = "with the window nearly full" if is_full else "though the window had room"
        yield Finding.of(
            _ANXIETY,
            "Replies cut off",
            worded(f"The reply hit its token limit at {name_calls(calls)}, {cause}."),
            case.advice("nearly-full", "Keep a larger reserve.")
            if is_full
            else case.advice("cut-off", "Raise the output limit, or ask for the work in parts."),
            severity="high" if is_full else "medium",
            basis="reported",
            calls=tuple(calls),
        )


def _fill(case: Case) -> Iterator[Finding]:
    budget, prompts = case.run.budget, case.prompts
    full = np.flatnonzero(prompts > FULL * budget.window)
    # In a window that the user chose, a prompt past the limit is an overflow, which has its own rule.
    if not len(full) or not is_window_known(case.run) or case.peak > budget.window:
        return
    call = int(prompts.argmax())
    growth = _growth(prompts[: call + 1])
    calls_left = int((budget.window - case.peak) / growth) if growth else None
    is_short = case.peak > _NEARLY_FULL * budget.window or (
        calls_left is not None and calls_left <= _FEW_CALLS_LEFT
    )
    # A ready-made agent is meant to fill its window and then compact.
    is_handled = case.agent and any(e.kind == "compaction" and e.call > call for e in case.thread.events)
    if not is_short or is_handled:
        return
    eaten = case.peak - budget.limit
    text = worded(
        f"The window was over {FULL:.0%} full at {name_calls(full.tolist())}. At {name_calls([call])} the "
        "prompt took "
        f"{percent(case.peak / budget.window)} and left {short_tokens(budget.window - case.peak)} tokens for "
        "the reply",
        f", {short_tokens(eaten)} short of the reserve"
        if not case.timeline.is_recording and eaten > 0
        else "",
        ".",
        f" Growing by {short_tokens(growth)} tokens a call, it had room for about "
        f"{counted(calls_left, 'more call')}."
        if calls_left is not None
        else "",
    )
    yield Finding.of(
        _ANXIETY,
        "The window is nearly full",
        text,
        case.advice(
            "nearly-full",
            "Trim or compact earlier, at a break in the task, so that it is not cut in the middle.",
        ),
        severity="high" if case.peak > _NEARLY_FULL * budget.window else "medium",
        tokens=case.peak,
        basis="reported" if case.timeline.is_recording and case.thread.calls[call].usage else "estimated",
        calls=tuple(dict.fromkeys([call, *full.tolist()])),
        cure=trimming(case.run.policy),
    )


def _growth(prompts: Ints) -> float:
    """Tokens a call, over the last calls that did not shrink."""
    steps = np.diff(prompts[-_RECENT_CALLS - 1 :])
    return float(steps[steps >= 0].mean()) if (steps > 0).any() else 0.0


def overflow(case: Case) -> Iterator[Finding]:
    if refused := refusals(case.run):
        calls = sorted({max(event.call - 1, 0) for event in refused})
        yield Finding.of(
            _OVERFLOW_RULE,
            "Prompts refused as too long",
            worded(
                f"The provider refused {counted(len(refused), 'prompt')} as too long, next to "
                f"{name_calls(calls)}."
            ),
            case.advice(
                "too-long",
                "Count the prompt before sending it, and trim it to the window less the reply's reserve.",
            ),
            severity="high",
            basis="reported",
            tokens=max(event.tokens or 0 for event in refused),
            calls=tuple(calls),
            cure=trimming(case.run.policy),
        )
    if len(case.timeline.overflows):
        yield _past_limit(case)


def _past_limit(case: Case) -> Finding:
    timeline, budget = case.timeline, case.run.budget
    calls = costliest_first(np.array(timeline.overflows), case.prompts[list(timeline.overflows)]).tolist()
    size, prompt = int(case.prompts[calls[0]]), timeline.at(calls[0])
    prompt = prompt[timeline.source[prompt] >= 0]
    largest = costliest_first(prompt, timeline.tokens[prompt])[:3]
    text = worded(
        f"The prompt passes the {budget.limit:,} tokens that a {budget.window:,}-token window leaves "
        "after its "
        f"reserve at {name_calls(calls)}, and reaches {size:,} at {name_calls(calls[:1])}. Its largest "
        "blocks: ",
        case.examples(largest),
        ".",
    )
    return Finding.of(
        _OVERFLOW_RULE,
        "The prompt does not fit",
        text,
        case.advice(
            "too-long",
            "Shrink large results as they arrive, trim the history, shorten the system slot, or use a larger "
            "window.",
        ),
        severity="high" if size > budget.window else "medium",
        tokens=size - budget.limit,
        basis="estimated" if timeline.is_recording else "modelled",
        cure=_cure(case, largest, size - budget.limit),
        **case.evidence(largest, calls),
    )


def _cure(case: Case, largest: Ints, excess: int) -> AnyStage | None:
    timeline, policy = case.timeline, case.run.policy
    if not timeline.evicted.any() or policy.as_recorded:
        stage = trimming(case.run.policy)
        if stage and not any(isinstance(other, Evict | Pool) for other in policy.stages):
            return stage
    kept = max(case.run.budget.limit // 20, 50)
    results = largest[timeline.kind[largest] == Kind.TOOL_RESULT]
    return (
        addition(case, Shrink(max_tokens=kept))
        if (timeline.tokens[results] - kept).clip(0).sum() >= excess
        else None
    )


def system_over_budget(case: Case) -> Iterator[Finding]:
    timeline, budget = case.timeline, case.run.budget
    call = int(timeline.slot_tokens[:, Slot.SYSTEM].argmax())
    tokens, nominal = int(timeline.slot_tokens[call, Slot.SYSTEM]), budget.nominal[Slot.SYSTEM]
    fraction = tokens / budget.window
    has_share = not case.run.policy.as_recorded
    spans = timeline.at(call)
    spans = spans[timeline.slot[spans] == Slot.SYSTEM]
    sizes = np.bincount(timeline.kind[spans], timeline.tokens[spans], len(Kind))
    # In a resumed session, what the log does not show may be the earlier conversation.
    shown = tokens - sizes[Kind.UNLOGGED]
    is_large = tokens > nominal if has_share else shown >= _SERIOUS_SYSTEM_SHARE * budget.window
    if not is_large or not (has_share or is_window_known(case.run)):
        return
    parts = ", ".join(
        f"{name} {short_tokens(sizes[kind])}" for kind, name in _SYSTEM_PARTS.items() if sizes[kind]
    )
    text = (
        f"At {name_calls([call])} the system slot holds about {short_tokens(tokens)} tokens, "
        f"{percent(fraction)} of the "
        "window"
        + (f", against a share of {case.run.policy.ratios.system}%" if has_share else "")
        + (f" ({parts})." if parts else ".")
        + " It is never evicted, so the conversation has that much less room."
    )
    yield Finding.of(
        "system-over-budget",
        "System slot over its share" if has_share else "The system slot crowds the window",
        worded(text),
        case.advice(
            "large-prefix",
            "Turn off tools and servers that the task does not need, and shorten instruction files.",
        ),
        severity="high"
        if fraction >= _CRITICAL_SYSTEM_SHARE
        else "medium"
        if fraction >= _SERIOUS_SYSTEM_SHARE
        else "low",
        tokens=tokens - nominal * has_share,
        cure=loading_on_use(case),
        **case.evidence(costliest_first(spans, timeline.tokens[spans]), [call]),
    )
