"""Findings about the prompt cache: a marker left behind, volatile values, and other costly breaks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ctxviz.analysis.breaks import BreakGroup, CacheBreak, Cause
from ctxviz.analysis.breaks.causes import VOLATILE_FIX
from ctxviz.analysis.cache import CacheUse, reported_cache
from ctxviz.analysis.cache.plan import cache_plan
from ctxviz.analysis.cost import modelled_cost
from ctxviz.analysis.findings.case import Case
from ctxviz.analysis.findings.cures import PREFIX_KINDS, cure_for_break, trimming, trims_eagerly
from ctxviz.analysis.findings.finding import Finding, Text, worded
from ctxviz.analysis.health.usage import sent_spans
from ctxviz.analysis.pricing import pricing
from ctxviz.analysis.wording import name_calls, short_tokens
from ctxviz.facts.volatile import Volatile, changed_values, find_volatile
from ctxviz.model import Flags, Form, Kind, Span, Thread
from ctxviz.model.columns import call_models
from ctxviz.providers import cache_rules

_LOCATED = 3

RULE, TITLE = "volatile-prefix", "A changing value breaks the cache"
_VERSIONS_COMPARED = 3
_TIME_OF_DAY = re.compile(r":\d\d")

_NOTICEABLE_COST_SHARE, _NOTICEABLE_IF_INTENDED = 0.03, 0.1
STUCK_MARKER_FIX = "On every call, put `cache_control` on the last block of the last message."
_FEWEST_STUCK_CALLS, _FEWEST_RESENT_TOKENS = 3, 1024
_HOUR, _LONG_PAUSE = 3600, 1200

_TITLES: dict[Cause, str] = {
    "model_changed": "Model switches lose the cache",
    "tools_changed": "Changing tools break the cache",
    "system_changed": "Changing system text breaks the cache",
    "messages_changed": "Edited messages break the cache",
    "settings_changed": "Changing settings break the cache",
    "image_added": "An image broke the cache",
    "thinking_dropped": "Dropped thinking breaks the cache",
    "compacted": "Compactions rewrite the cache",
    "evicted": "Evictions break the cache",
    "rewound": "Rewinds lose the cache",
    "expired": "The cache expired while idle",
    "lookback_exceeded": "Cache markers too far apart",
    "provider_miss": "The provider missed its own cache",
    "unlogged_prefix_changed": "The unlogged prefix changed",
}


def stuck_marker(case: Case) -> Iterator[Finding]:
    """The cached prefix stays the same while the conversation grows behind it."""
    reported = reported_cache(case.thread)
    use = reported if case.timeline.is_recording and reported.is_known.all() else case.run.cache
    stays = marker_stays(case.thread, use)
    resent = np.append(0, use.uncached[:-1] * stays)
    calls = np.flatnonzero(resent >= _FEWEST_RESENT_TOKENS)
    if len(calls) < _FEWEST_STUCK_CALLS:
        return
    prices = pricing(case.thread, case.run.assumptions)
    rates, unit = prices.rates(case.prompts), np.nan_to_num(prices.unit) if case.bill.is_priced else 1.0
    costs = resent * (rates.input - rates.cache_read) * unit
    if not case.matters(costs.sum()):
        return
    # Where the log shows no markers, the bill takes this loss for cache breaks.
    case.claim_breaks(set(np.flatnonzero(resent).tolist()))
    case.claim_carrying((costs - case.bill.per_call.breaks).clip(0))
    behind = np.flatnonzero(np.append(stays, False) | np.append(False, stays))
    tokens = int(use.uncached[behind].sum())
    text = (
        f"The cached prefix stayed at {short_tokens(use.read[calls[0]])} tokens while the conversation grew, "
        f"so {tokens:,} tokens were sent uncached behind the last cache marker, at "
        f"{name_calls(behind.tolist())}. The cost is what a read would have saved on the "
        f"{short_tokens(resent.sum())} that had been sent before."
    )
    yield Finding.of(
        "stuck-cache-marker",
        "The cache marker never moves",
        worded(text),
        case.advice("stuck-marker", STUCK_MARKER_FIX),
        tokens=tokens,
        calls=tuple(calls[::-1].tolist()),
        **case.priced(costs.sum()),
    )


def marker_stays(thread: Thread, use: CacheUse) -> Flags:
    """Per call but the first: whether it cached nothing new, though more was sent than the call before."""
    models = call_models(thread)
    needs_markers = np.array([cache_rules(name).style == "breakpoints" for name in models.names])
    stays = (use.read[1:] > 0) & (use.written[1:] == 0) & (use.read[1:] == (use.read + use.written)[:-1])
    return np.asarray(stays & (np.diff(use.uncached) > 0) & needs_markers[models.of_call[1:]])


def cost_of(case: Case, breaks: Sequence[CacheBreak]) -> float:
    return sum(found.extra_usd or 0 if case.bill.is_priced else found.extra_relative for found in breaks)


def break_fields(case: Case, breaks: Sequence[CacheBreak]) -> dict[str, Any]:
    worst = sorted(breaks, key=lambda found: -found.lost_tokens)
    spans = np.array([found.span for found in worst[:_LOCATED] if found.edit], dtype=np.int64)
    return (
        case.priced(cost_of(case, breaks))
        | case.evidence(spans, (found.call for found in worst))
        | {"tokens": sum(found.lost_tokens for found in breaks)}
        | {"basis": "reported" if all(found.is_reported for found in breaks) else "modelled"}
    )


def volatile_prefix(case: Case) -> Iterator[Finding]:
    breaks = [found for group in case.break_groups if group.volatile for found in group.breaks]
    if not breaks:
        yield from () if case.agent else _not_yet_costly(case)
        return
    worst = max(breaks, key=lambda found: found.lost_tokens)
    span, fields = case.timeline.spans[worst.span], break_fields(case, breaks)
    before, after = (excerpt.text[excerpt.start : excerpt.end] for excerpt in (worst.before, worst.after))
    text = worded(
        f"A changing {worst.volatile} in ",
        case.name(span.source) if span.source >= 0 else "the policy's own text",
        Text(f" (“{before}” became “{after}”)", ""),
        f" broke the cache at {name_calls(fields['calls'])}, and {short_tokens(fields['tokens'])} tokens "
        "were processed again.",
    )
    cure = cure_for_break(worst, case.run.policy)
    yield Finding.of(RULE, TITLE, text, case.advice("volatile", worst.fix), cure=cure, **fields)


def _not_yet_costly(case: Case) -> Iterator[Finding]:
    """The prompt is too short to be cached, or the log shows only one version of its system text."""
    timeline = case.timeline
    for index in sent_spans(timeline, *PREFIX_KINDS)[: 2 * _VERSIONS_COMPARED].tolist():
        span = timeline.spans[index]
        if values := _values_in(case, span) if span.form is Form.WHOLE else []:
            text = worded(
                f"There is a {values[0].kind} ",
                Text(f"({values[0].value}) ", ""),
                "in ",
                case.name(span.source),
                f" at {name_calls([span.start])}. No loss was measured here, but whenever it changes, "
                "nothing after it can be read from the cache.",
            )
            advice = VOLATILE_FIX.format(kind=values[0].kind)
            evidence = case.evidence(np.array([index]))
            yield Finding.of(RULE, "A changing value in the prefix", text, advice, severity="low", **evidence)
            return


def _values_in(case: Case, span: Span) -> list[Volatile]:
    text, replaces = span.block.text, case.thread.spans[span.source].replaces
    if replaces >= 0:
        return changed_values(case.thread.spans[replaces].block.text, text)
    # Reported usage would have shown the break, had the value moved.
    if span.block.kind is not Kind.SYSTEM or (len(case.thread.calls) > 1 and case.thread.calls[-1].usage):
        return []
    lines = filter(_TIME_OF_DAY.search, text.splitlines())
    return [value for line in lines for value in find_volatile(line) if value.kind == "timestamp"]


def cache_break(case: Case) -> Iterator[Finding]:
    for group in case.break_groups:
        is_intended = group.cause in ("compacted", "evicted", "rewound")
        least = _NOTICEABLE_IF_INTENDED if is_intended else _NOTICEABLE_COST_SHARE
        if not group.volatile and not group.is_minor and case.matters(cost_of(case, group.breaks), least):
            yield _finding(case, group)


def _finding(case: Case, group: BreakGroup) -> Finding:
    fields, example = break_fields(case, group.breaks), group.example
    text = worded(
        f"{short_tokens(group.lost_tokens)} cached tokens were processed again, at "
        f"{name_calls(fields['calls'])}.",
        f" The largest loss was {short_tokens(example.lost_tokens)}, at {name_calls([example.call])}."
        if len(group.breaks) > 1
        else "",
        Text(f" {example.explanation}", f" {example.explanation}" if group.cause == "expired" else ""),
    )
    if group.cause in ("unexplained", "provider_miss") and fields["severity"] == "high":
        fields["severity"] = "medium"  # It may be the provider's doing.
    title = (
        "Reordered JSON breaks the cache"
        if group.is_key_order
        else _TITLES.get(group.cause, "Unexplained cache misses")
    )
    cure = trimming(case.run.policy) if group.cause == "evicted" and trims_eagerly(case) else None
    advice = case.advice(_topic(case, group), example.fix) if case.agent else example.fix
    return Finding.of("cache-break", title, text, advice, cure=cure, **fields)


def _topic(case: Case, group: BreakGroup) -> str:
    """Which advice fits the user of a ready-made agent."""
    if group.cause == "expired" and _hour_would_pay(case, group):
        return "short-lifetime"
    if group.cause == "expired":
        idle = cache_plan(case.thread).idle
        foreseeable = [found for found in group.breaks if idle[found.call] >= _LONG_PAUSE]
        return "long-pause" if case.matters(cost_of(case, foreseeable)) else ""
    is_in_prefix = group.cause in ("tools_changed", "system_changed", "unlogged_prefix_changed")
    changes = {event.call for event in case.thread.events if event.kind == "harness_change"}
    # With no logged change at that moment, it was the agent's own doing.
    return "prefix-changed" if is_in_prefix and group.example.call in changes else group.cause


def _hour_would_pay(case: Case, group: BreakGroup) -> bool:
    """Whether a 1-hour cache would save a good part of it, after paying for its dearer writes."""
    call, assumptions = group.example.call, case.run.assumptions
    if cache_rules(case.thread.calls[call].model).style != "breakpoints":
        return False
    longer = modelled_cost(case.timeline, replace(assumptions, lifetime_seconds=_HOUR))
    return case.run.cost.relative_total - longer.relative_total > group.extra_relative / 4
