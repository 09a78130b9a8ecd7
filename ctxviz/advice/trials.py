"""Replays one session as the agent is set today, and with changes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ctxviz.advice.agents import AGENTS, Agent, Cap
from ctxviz.advice.caching import BreakKind, bought_lifetime, main_model, saved_by_mending
from ctxviz.advice.habits import (
    LONG_CONVERSATION,
    Clear,
    CompactOnReturn,
    Delegate,
    cold_returns,
    explorations,
    new_tasks,
)
from ctxviz.advice.prefix import LoadOnUse, Part, part_costs, parts_by_span, without_parts
from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.cost import modelled_cost
from ctxviz.analysis.faults import count_faults, user_text_lost
from ctxviz.analysis.findings.audience import READY_MADE
from ctxviz.analysis.run import Replay, Run
from ctxviz.engine import Policy, replay_thread
from ctxviz.engine.stages import Compact
from ctxviz.engine.stages.base import Runnable
from ctxviz.model import Flags, Session, Thread, Timeline, natural_ends, sum_between
from ctxviz.model.columns import call_models
from ctxviz.providers import thread_window

Habit = Literal["compact-on-return", "clear-between-tasks", "delegate-exploring"]

_UNKNOWN_AGENT = Policy.preset("claude-code").replace(stages=(Compact(0.9),))
"""Stands in for an agent whose own compaction is not modelled, so that habits can be priced."""


class Change(NamedTuple):
    """A departure from how the agent is set and used today. Each value is in its setting's unit."""

    compact_at: float | None = None
    output_cap: int | None = None
    mcp_output_cap: int | None = None
    lifetime: int | None = None
    subagent_lifetime: int | None = None
    policy: Policy | None = None
    searches_tools: bool = False
    without: frozenset[Part] = frozenset()
    habits: frozenset[Habit] = frozenset()
    mended: frozenset[BreakKind] = frozenset()

    def plus(self, other: "Change") -> "Change":
        pairs = zip(self, other, strict=True)
        return Change._make(
            old | new if isinstance(old, frozenset) and isinstance(new, frozenset) else new or old
            for old, new in pairs
        )


class Today(NamedTuple):
    """How an agent is set, going by its latest sessions. Older ones are replayed with these settings too."""

    agent: str
    compacts_at: dict[str, float]
    """By model, since a log cannot tell a low threshold from a small window. "" stands for every other."""
    lifetimes: dict[str, int]
    """By a thread's role."""

    def threshold_for(self, model: str) -> float | None:
        return self.compacts_at.get(model, self.compacts_at.get(""))


class Trial(NamedTuple):
    """A session's results, over the calls that count in it. Each list has one value per change."""

    usd: list[float]
    fault_calls: list[int]
    unfit_calls: list[int]
    """Those that overflow, or in which a policy drops words of the user's that the recording kept."""
    part_costs: dict[Part, tuple[float, int]]


def try_changes(
    session: Session,
    own: Sequence[Sequence[int]],
    today: Today,
    changes: Sequence[Change],
    assumptions: Assumptions,
) -> Trial:
    """A fork is replayed whole, so that it starts as its parent left it, but only its `own` calls count."""
    sums, parts = np.zeros((len(changes), 3)), dict[Part, tuple[float, int]]()
    for thread, numbers in zip(session.threads, own, strict=False):
        if not numbers:
            continue
        counts = np.zeros(len(thread.calls), np.bool_)
        counts[list(numbers)] = True
        sums += _Replayer(thread, counts, today, assumptions).figures(changes)
        for part, (usd, tokens) in part_costs(thread, counts, assumptions).items():
            earlier_usd, earlier_tokens = parts.get(part, (0.0, 0))
            parts[part] = usd + earlier_usd, max(tokens, earlier_tokens)
    faults, unfit = sums[:, 1:].T.astype(np.int64).tolist()
    return Trial(sums[:, 0].tolist(), faults, unfit, parts)


def replay_change(session: Session, today: Today, change: Change, assumptions: Assumptions) -> Replay:
    """The replay behind a change's figures. Mended breaks are not in it, since they change no timeline."""
    runs = tuple(
        _Replayer(thread, np.ones(len(thread.calls), np.bool_), today, assumptions).run(change, assumptions)
        for thread in session.threads
    )
    return Replay(session, runs[0].policy, assumptions, runs)


def trigger_tokens(agent: Agent, value: float | None, window: int) -> int:
    """The prompt size above which the agent compacts, with that value of its setting."""
    stage = agent.compaction if value is None else agent.compact_at.applied(agent.compaction, value)
    return stage.trigger(window)


class _Replayer:
    """Most changes leave most threads as they are, so each is first cut down to what bears on this one."""

    def __init__(self, thread: Thread, counts: Flags, today: Today, assumptions: Assumptions) -> None:
        self._thread, self._counts, self._today, self._prices = thread, counts, today, assumptions.prices
        self._agent, self._window = AGENTS.get(today.agent), thread_window(thread).tokens
        self._parts = frozenset(part for held in parts_by_span(thread).values() for part in held)
        self._recorded_lifetime = bought_lifetime(thread)
        recorded = Timeline.recorded(thread)
        uncompacted = recorded.tokens * ~recorded.stand_in
        self._peak = sum_between(recorded.start, natural_ends(thread), uncompacted, recorded.n_calls).max()
        self._compacts_at = today.threshold_for(main_model(thread))
        self._longest: dict[Cap, int] = {}

    def figures(self, changes: Sequence[Change]) -> list[tuple[float, int, int]]:
        """For each: dollars, calls with a fault, and unfit calls."""
        bearing = list(map(self._bearing, changes))
        # Parts and breaks are taken out of a finished replay, so changes that differ only in those share one.
        by_replay: dict[Change, set[Change]] = defaultdict(set)
        for change in bearing:
            by_replay[change._replace(without=frozenset(), mended=frozenset())].add(change)
        known: dict[Change, tuple[float, int, int]] = {}
        for replayed, sharing in by_replay.items():
            assumptions = Assumptions(self._prices, replayed.lifetime)
            timeline = self._run(replayed, assumptions).timeline
            known |= {change: self._figures_of(timeline, change, assumptions) for change in sharing}
            if not timeline.is_recording:
                # Its results refer back to it, and that cycle would wait for the garbage collector.
                timeline.memo.clear()
        return [known[change] for change in bearing]

    def run(self, change: Change, assumptions: Assumptions) -> Run:
        change = self._bearing(change)
        lifetime = change.lifetime or assumptions.lifetime_seconds
        run = self._run(change, replace(assumptions, lifetime_seconds=lifetime))
        if not change.without:
            return run
        return Run(without_parts(run.timeline, change.without), run.policy, run.assumptions)

    def _figures_of(
        self, timeline: Timeline, change: Change, assumptions: Assumptions
    ) -> tuple[float, int, int]:
        counts = self._counts
        faults = int(np.count_nonzero(count_faults(timeline).total[counts]))
        is_unfit = np.isin(np.arange(timeline.n_calls), timeline.overflows)
        if change.policy:
            is_unfit |= user_text_lost(timeline) > user_text_lost(Timeline.recorded(self._thread))
        if change.without:
            timeline = without_parts(timeline, change.without)
        usd = float(np.nansum(modelled_cost(timeline, assumptions).per_call[counts]))
        if change.mended:
            usd -= float(saved_by_mending(timeline, change.mended, assumptions)[counts].sum())
        return usd, faults, int(is_unfit[counts].sum())

    def _bearing(self, change: Change) -> Change:
        """The settings in force on this thread after the change, less those that do nothing here."""
        thread, agent = self._thread, self._agent
        asked = change.lifetime if thread.role == "main" or not agent else change.subagent_lifetime
        role = thread.role if thread.role == "main" else "subagent"
        lifetime = asked or self._today.lifetimes.get(role) or None
        has_one_model = len(call_models(thread).names) == 1
        return Change(
            compact_at=self._threshold(change.compact_at),
            output_cap=self._binding(agent.output_cap if agent else None, change.output_cap),
            mcp_output_cap=self._binding(agent.mcp_output_cap if agent else None, change.mcp_output_cap),
            lifetime=None if self._recorded_lifetime in (None, lifetime) else lifetime,
            policy=change.policy,
            searches_tools=change.searches_tools,
            without=change.without & self._parts,
            habits=frozenset(filter(self._has_occasion, change.habits)),
            mended=frozenset() if agent and has_one_model else change.mended,
        )

    def _threshold(self, asked: float | None) -> float | None:
        if not (agent := self._agent):
            return None
        triggers = {
            value: trigger_tokens(agent, value, self._window) for value in (None, self._compacts_at, asked)
        }
        lowest = min(triggers, key=triggers.__getitem__)
        return lowest if triggers[lowest] < self._peak else None

    def _binding(self, cap: Cap | None, value: int | None) -> int | None:
        if cap is None or value is None:
            return None
        if cap not in self._longest:
            self._longest[cap] = cap.seen_in(self._thread)
        return value if value < self._longest[cap] else None

    def _has_occasion(self, habit: Habit) -> bool:
        if self._thread.role != "main":
            return False
        if habit == "compact-on-return":
            return bool(
                self._thread.calls[-1].turn != self._thread.calls[0].turn and self._peak > LONG_CONVERSATION
            )
        return bool(new_tasks(self._thread) if habit == "clear-between-tasks" else explorations(self._thread))

    def _run(self, change: Change, assumptions: Assumptions) -> Run:
        thread = self._thread
        if self._agent:
            policy = self._agent.policy(change.compact_at, change.output_cap, change.mcp_output_cap)
        elif self._today.agent in READY_MADE:
            policy = _UNKNOWN_AGENT
        elif change.policy:
            policy = change.policy
        else:
            return Run(Timeline.recorded(thread), Policy.preset("recorded"), assumptions)
        stages: list[Runnable] = list(policy.stages)
        if "compact-on-return" in change.habits:
            stages = [CompactOnReturn(cold_returns(thread, assumptions), stages)]
        firsts: list[Runnable | None] = [
            LoadOnUse(thread) if change.searches_tools else None,
            Clear(thread) if "clear-between-tasks" in change.habits else None,
            Delegate(thread) if "delegate-exploring" in change.habits else None,
        ]
        timeline = replay_thread(thread, policy, assumptions.cache, stages=[*filter(None, firsts), *stages])
        return Run(timeline, policy, assumptions)
