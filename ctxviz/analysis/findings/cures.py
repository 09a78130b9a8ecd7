"""Stages that cure a finding. An estimate proposes one, and a replay decides whether it is offered.

Removing a block rewrites the cache behind it, so the obvious stage often costs more than it saves.
"""

from math import isclose

import numpy as np
from msgspec.structs import replace

from ctxviz.analysis.breaks import CacheBreak
from ctxviz.analysis.findings.case import Case
from ctxviz.analysis.health.rot import Rotten
from ctxviz.analysis.health.usage import final_ends, first_tool_calls, is_called, sent_spans
from ctxviz.analysis.run import Run
from ctxviz.engine import Policy
from ctxviz.engine.stages import AnyStage, Evict, Freshness, Pool, Progressive, Sandwich, Shrink, StablePrefix
from ctxviz.engine.stages.progressive import index_line
from ctxviz.model import Ints, Kind, Reason
from ctxviz.providers import cache_clock

_BATCH_SHARES = (1.0, 0.3, 0.15, 0.05, 0.0)
"""Batch sizes to try, as shares of the largest prompt. At 1.0, clearing waits for a cold cache."""
PREFIX_KINDS = (Kind.SYSTEM, Kind.INSTRUCTION_FILE)
_MOVABLE_KINDS = (*PREFIX_KINDS, Kind.MEMORY, Kind.REMINDER)
_MARGIN = 1.5
_LEAST_SAVING = 0.01
_MOST_BATCHES = 50
_INDEX_TOKENS = 50
_FEWEST_TO_BATCH = 5
_HIGH, _LOW = 0.9, 0.6


def with_cure(policy: Policy, cure: AnyStage) -> Policy:
    """The cure takes the place of any stage of its kind. Only reminders add up."""
    is_replaced = [s == cure if isinstance(cure, Sandwich) else type(s) is type(cure) for s in policy.stages]
    others = [stage for stage, goes in zip(policy.stages, is_replaced, strict=True) if not goes]
    return policy.replace(stages=others).with_stage(cure)


def is_proven(run: Run, cure: AnyStage) -> bool:
    """Whether a replay with the stage sends other prompts, and costs no more, recovery included."""
    cured = Run.of(run.thread, with_cure(run.policy, cure), run.assumptions)
    before, after = (each.cost.total or each.cost.relative_total for each in (run, cured))
    is_same = np.array_equal(run.timeline.prompt_tokens, cured.timeline.prompt_tokens)
    return not (is_same and isclose(before, after)) and after <= before


def addition(case: Case, stage: AnyStage) -> AnyStage | None:
    """The stage, unless the policy has one of its kind."""
    is_new = not any(type(other) is type(stage) for other in case.run.policy.stages)
    return stage if is_new else None


def freshness(case: Case, rotten: Rotten) -> AnyStage | None:
    """The stage is given the batch size that would save most."""
    kinds = set(rotten.reason.tolist())
    stage = Freshness(
        stale=Reason.STALE in kinds,
        duplicates=Reason.DUPLICATE in kinds,
        failed=Reason.FAILED_ATTEMPT in kinds,
    )
    if case.agent or not addition(case, stage):
        return None
    by_time = Rotten(*(column[np.argsort(rotten.since, kind="stable")] for column in rotten))
    sizes = [int(round(share * case.peak, -2)) for share in _BATCH_SHARES]
    saving, size = max((_saving(case, by_time, size), size) for size in sizes)
    return replace(stage, at_least=size) if saving > _LEAST_SAVING * case.total else None


def _cold_calls(case: Case) -> Ints:
    """The later calls at which a stage takes the cache to be cold, and last the number of calls."""
    is_cold = cache_clock(case.thread, case.run.assumptions.cache).warm_from < 0
    return np.flatnonzero(np.append(is_cold[1:], True)) + 1


def _saving(case: Case, rotten: Rotten, at_least: int) -> float:
    timeline, never = case.timeline, case.timeline.n_calls
    cold, ends = _cold_calls(case), final_ends(timeline, rotten.spans)
    running = np.append(0, timeline.tokens[rotten.spans].cumsum())
    dropped_at, since = np.full(len(rotten.spans), never), np.append(rotten.since, never)
    first, rewrites, batches = 0, 0.0, 0
    while first < len(rotten.spans) and batches < _MOST_BATCHES:
        filled = since[max(running.searchsorted(running[first] + at_least) - 1, first)]
        call = min(filled, cold[cold.searchsorted(since[first])])
        if call == never:
            break
        last = int(since.searchsorted(call, side="right"))
        dropped_at[first:last] = call
        rewrites += case.rewriting[call] * (ends[first:last] > call).any()
        first, batches = last, batches + 1
    return float(case.carrying(rotten.spans, dropped_at).sum() - _MARGIN * rewrites)


def shrinking(case: Case, max_tokens: int) -> AnyStage | None:
    """Under eager trimming, the room that it frees is only filled with more text to rewrite."""
    return None if trims_eagerly(case) else addition(case, Shrink(max_tokens=max_tokens))


def trims_eagerly(case: Case) -> bool:
    """Whether the policy evicts a little on every call, and breaks the cache each time."""
    is_eager = any(isinstance(stage, Evict | Pool) and stage.low > 0.85 for stage in case.run.policy.stages)
    return is_eager and int(np.count_nonzero(case.timeline.evictions)) >= _FEWEST_TO_BATCH


def cure_for_break(found: CacheBreak, policy: Policy) -> AnyStage | None:
    """A stage that the policy lacks, and that would end such breaks or make them rarer."""
    if found.volatile and found.timeline.spans[found.span].block.kind in _MOVABLE_KINDS:
        return None if any(isinstance(stage, StablePrefix) for stage in policy.stages) else StablePrefix()
    trims = any(isinstance(stage, Evict | Pool) for stage in policy.stages)
    return trimming(policy) if found.cause == "evicted" and trims else None


def trimming(policy: Policy) -> AnyStage | None:
    """Trims in large batches."""
    stages = policy.stages
    if any(isinstance(stage, Evict | Pool) and stage.low <= _LOW < stage.high for stage in stages):
        return None
    if any(isinstance(stage, Evict) for stage in stages):
        return Evict("age", high=_HIGH, low=_LOW)
    return Pool("age", high=_HIGH, low=_LOW)


def loading_on_use(case: Case) -> AnyStage | None:
    """Each tool's first use costs a request, and rewrites the cache from its definition on."""
    timeline, definitions = case.timeline, sent_spans(case.timeline, Kind.TOOL_DEFINITION)
    is_used = is_called(timeline, definitions)
    unused = definitions[~is_used]
    unused = unused[[index_line(timeline.spans[index].block) is not None for index in unused.tolist()]]
    if not len(unused):
        return None
    names = {timeline.spans[index].block.name for index in definitions[is_used].tolist()}
    loads = np.minimum([first_tool_calls(case.thread)[name] + 1 for name in names], timeline.n_calls - 1)
    loads = loads.astype(np.int64)
    cost = case.rewriting[np.flatnonzero(np.bincount(loads))].sum() + case.bill.per_call.carrying[loads].sum()
    saving = case.span_costs(unused) @ (1 - _INDEX_TOKENS / timeline.tokens[unused].clip(_INDEX_TOKENS))
    is_worth_it = saving - _MARGIN * cost > _LEAST_SAVING * case.total
    return addition(case, Progressive(("tool_definition",))) if is_worth_it else None
