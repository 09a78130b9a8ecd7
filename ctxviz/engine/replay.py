"""The engine, which takes one call at a time, and its run over a recorded thread."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from msgspec import structs

from ctxviz.engine.budget import Budget
from ctxviz.engine.feed import Embed, Feed, Step
from ctxviz.engine.policy import Policy
from ctxviz.engine.recovery import Recoverer
from ctxviz.engine.rules import Rule, standing
from ctxviz.engine.stages.base import Runnable
from ctxviz.engine.thinking import ThinkingGuard
from ctxviz.engine.trimming import Trimmer
from ctxviz.engine.window import Summarize, Window
from ctxviz.model import Kind, Reason, Slot, Span, Thread, Timeline, memoized, natural_departures
from ctxviz.model.columns import call_times
from ctxviz.providers import (
    RECORDED_CACHE,
    CacheState,
    CacheWhatIf,
    cache_clock,
    thread_input_cap,
    thread_window,
)

_VARIANTS_KEPT = 4
_NEARLY_FULL, _FAR_FROM_FULL = 0.8, 0.7
_IDLE_SECONDS = 600


class Engine:
    def __init__(
        self,
        feed: Feed,
        budget: Budget,
        stages: Sequence[Runnable],
        *,
        pin_task: bool,
        recall: bool = False,
        summarize: Summarize | None = None,
    ) -> None:
        self.window = Window(feed, budget, pin_task=pin_task, summarize=summarize)
        self.window.has_recall = recall
        self.overflows: list[int] = []
        self._actions = [action for stage in stages for action in stage.start(self.window)]
        self._trimmers = [action for action in self._actions if isinstance(action, Trimmer)]
        self._limit = budget.limit
        self._drop_invalid_thinking = ThinkingGuard(self.window)

    def step(self, step: Step, cache: CacheState, fetched: Sequence[int] = ()) -> None:
        self.window.begin(step, cache, fetched)
        for action in self._actions:
            action()
        if step.binds_thinking:
            self._drop_invalid_thinking()
        if sum(self.window.used) > self._limit:
            self._borrow()
            if step.binds_thinking:
                self._drop_invalid_thinking()
            if sum(self.window.used) > self._limit:
                self.overflows.append(step.call)

    def _borrow(self) -> None:
        """Make room for protected blocks, always in the slot that is fullest for its budget."""
        window, lenders = self.window, list(self._trimmers)
        while lenders and sum(window.used) > self._limit:
            fullest = max(lenders, key=Trimmer.fill)
            if not fullest.give_way():
                lenders.remove(fullest)
        for name, span in list(window.own.items()) if self._trimmers else ():
            if span.block.kind is Kind.SUMMARY and sum(window.used) > self._limit:
                window.withdraw(name, Reason.OLDEST)
                window.set_aside[name] = span


def replay_thread(
    thread: Thread,
    policy: Policy,
    what_if: CacheWhatIf = RECORDED_CACHE,
    *,
    embed: Embed | None = None,
    stages: Sequence[Runnable] | None = None,
    recovers: bool = True,
) -> Timeline:
    """The timeline that the policy would have produced with that cache. `stages` replace its own.

    Without `recovers` nothing comes back after a fault, which is what an `Assembler` would have kept.
    """
    if policy.as_recorded:
        return _held_to_window(recording(thread, policy.rules), policy)
    feed = feed_of(thread, policy.rules, embed, keeps_compactions=policy.keeps_compactions)
    stages = policy.stages if stages is None else stages
    engine = Engine(feed, budget_for(thread, policy), stages, pin_task=policy.pin_task, recall=policy.recall)
    agent, missed = Recoverer(thread, engine.window), list[int]()
    for step, cache in zip(feed.steps, _prepared(thread).cache_states(what_if), strict=True):
        engine.step(step, cache, missed)
        if recovers:
            missed = agent.missed(step.call)
    if policy.keeps_compactions:
        _add_never_sent(engine.window, Timeline.recorded(thread))
    return engine.window.timeline(thread, engine.overflows, agent.recoveries)


def budget_for(thread: Thread, policy: Policy) -> Budget:
    budget = policy.budget(policy.window or thread_window(thread).tokens)
    return budget.capped(thread_input_cap(thread, budget.window))


def recording(thread: Thread, rules: tuple[Rule, ...] = ()) -> Timeline:
    """The recorded timeline, with slots as the rules assign them."""
    moves_blocks = any(rule.slot for rule in rules)
    return _prepared(thread).recording(rules) if moves_blocks else Timeline.recorded(thread)


def feed_of(
    thread: Thread,
    rules: tuple[Rule, ...] = (),
    embed: Embed | None = None,
    *,
    keeps_compactions: bool = False,
) -> Feed:
    """Every step of the thread, by default with its own compactions undone. Made once per set of rules."""
    prepared = _prepared(thread)
    return (prepared.feed_as_recorded if keeps_compactions else prepared.feed)(rules, embed)


def manual_compactions(thread: Thread) -> set[int]:
    """The calls before which the user compacted by hand, or the agent did because the user was away.

    Where a log does not say who did, it was the user if it came between turns with the window not yet full.
    """

    def is_early(call: int, fill: float) -> bool:
        before, after = thread.calls[call - 1 : call + 1]
        size = Timeline.recorded(thread).prompt_tokens[call - 1]
        return after.turn > before.turn and size < fill * thread_window(thread).tokens

    def was_idle(call: int) -> bool:
        before, after = call_times(thread)[call - 1 : call + 1]
        return bool(after - before > _IDLE_SECONDS) and is_early(call, _FAR_FROM_FULL)

    return {
        event.call
        for event in thread.events
        if event.kind == "compaction" and 0 < event.call < len(thread.calls)
        if ("manual" in event.detail if event.detail else is_early(event.call, _NEARLY_FULL))
        or was_idle(event.call)
    }


class _Prepared:
    """What the replays of a thread share, for the latest few sets of rules and what-ifs."""

    def __init__(self, thread: Thread) -> None:
        self.recording = lru_cache(_VARIANTS_KEPT)(partial(_remapped, thread))
        self.feed = lru_cache(_VARIANTS_KEPT)(partial(_whole_feed, thread))
        self.feed_as_recorded = lru_cache(_VARIANTS_KEPT)(partial(_feed_as_recorded, thread))
        self.cache_states = lru_cache(_VARIANTS_KEPT)(lambda what_if: cache_clock(thread, what_if).states())


@memoized
def _prepared(thread: Thread) -> _Prepared:
    return _Prepared(thread)


def _remapped(thread: Thread, rules: tuple[Rule, ...]) -> Timeline:
    spans = [structs.replace(span, slot=standing(span, rules).slot) for span in thread.spans]
    recorded = Timeline.recorded(thread)
    return Timeline(thread, spans, recorded.end, recorded.reason, is_recording=True)


def _held_to_window(recorded: Timeline, policy: Policy) -> Timeline:
    """A recording ran in its own window, so only a window that the user sets can make it overflow."""
    if policy.window is None:
        return recorded
    overflows = np.flatnonzero(recorded.prompt_tokens > policy.budget(policy.window).limit).tolist()
    return Timeline(
        recorded.thread, recorded.spans, recorded.end, recorded.reason, overflows=overflows, is_recording=True
    )


def _whole_feed(thread: Thread, rules: tuple[Rule, ...], embed: Embed | None) -> Feed:
    feed, spans = Feed(rules, embed, is_shared=True), _with_unlogged_history(thread)
    manual = manual_compactions(thread)
    for call, departures in zip(thread.calls, natural_departures(thread), strict=True):
        arrived = [span for index in call.arrivals if not (span := spans[index]).stand_in]
        departed = [(span, reason) for index, reason in departures if not (span := spans[index]).stand_in]
        step = feed.advance(call, arrived, departed)
        step.asks_to_compact = step.call in manual
    return feed


def _feed_as_recorded(thread: Thread, rules: tuple[Rule, ...], embed: Embed | None) -> Feed:
    feed, spans = Feed(rules, embed, is_shared=True), thread.spans
    for call in thread.calls:
        reasons = dict(call.departures)
        arrived = [spans[index] for index in call.arrivals if index not in reasons]
        feed.advance(call, arrived, [(spans[index], reason) for index, reason in reasons.items()])
    return feed


def _add_never_sent(window: Window, recorded: Timeline) -> None:
    """Blocks that came just before a compaction. No stage saw them, but a later reply may miss them."""
    for span in recorded.where(recorded.start == recorded.end):
        window.exits.append((len(window.spans), span.start, recorded.why_left(span.source)))
        window.spans.append(span)


def _with_unlogged_history(thread: Thread) -> list[Span]:
    """A resumed log omits the earlier conversation, which passes for prefix until a compaction takes it."""
    spans, recorded = list(thread.spans), Timeline.recorded(thread)
    is_history = (recorded.kind == Kind.UNLOGGED) & (recorded.reason == Reason.COMPACTED)
    for index in np.flatnonzero(is_history & (recorded.slot == Slot.SYSTEM)):
        spans[index] = structs.replace(spans[index], slot=Slot.HISTORY)
    return spans
