"""A quick look at every session, with no replay: whose it is, what it cost, and how the agent was set."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctxviz.advice.agents import AGENTS
from ctxviz.advice.caching import BreakExample, BreakKind, bought_lifetime, break_examples, main_model
from ctxviz.advice.comparison import Spending
from ctxviz.advice.prefix import Part, shown_parts, used_parts
from ctxviz.analysis.assumptions import Assumptions
from ctxviz.analysis.findings.audience import READY_MADE, agent_of
from ctxviz.analysis.run import Run, replay
from ctxviz.analysis.shares import is_billed
from ctxviz.model import Floats, Session, Timeline
from ctxviz.model.columns import call_times
from ctxviz.model.index import CallKeys, call_keys
from ctxviz.providers import thread_window
from ctxviz.readers import Loaded, read_paths

Source = Session | Path | Callable[[], Session]
"""A function, such as one that loads from the store, must be picklable if an executor is to call it."""


class Profile(NamedTuple):
    """What a worker sends in the place of a session."""

    agent: str
    project: str
    keys: CallKeys
    per_call: list[Floats]
    """Per thread, three rows: dollars, time and prompt tokens. NaN is unknown."""
    model: str
    window: int
    peak: int
    """Of the main thread, like the model and the window."""
    compacts_at: float | None
    """The threshold, in its setting's unit, that the main thread's compactions imply."""
    longest_results: dict[str, int]
    """By the name of each cap, in its unit."""
    lifetimes: dict[str, int]
    """By a thread's role: the cache lifetime that was bought last, where one can be."""
    searches_tools: bool
    shown: set[Part]
    used: set[Part]
    breaks: dict[BreakKind, BreakExample]


class Surveyed(NamedTuple):
    """A session's profile, and the calls that count in it rather than in a fork."""

    source: Source
    place: int
    """Among the sessions of its source."""
    profile: Profile
    own: list[list[int]]
    spending: Spending
    n_calls: int

    @classmethod
    def of(cls, source: Source, place: int, profile: Profile, own: list[list[int]]) -> "Surveyed":
        rows = [figures[:, numbers] for figures, numbers in zip(profile.per_call, own, strict=True)]
        usd, times, tokens = np.hstack(rows)
        is_priced, times = np.isfinite(usd), times[np.isfinite(times)]
        first, last = (float(times.min()), float(times.max())) if len(times) else (None, None)
        sums = int(is_priced.sum()), float(usd[is_priced].sum()), int(tokens[is_priced].sum())
        return cls(source, place, profile, own, Spending(first, last, *sums, profile.model), len(usd))


def read_source(source: Source, model: str | None) -> Loaded:
    if isinstance(source, Path):
        return read_paths([source], model=model)
    return Loaded([source if isinstance(source, Session) else source()])


def profile_of(session: Session, assumptions: Assumptions) -> Profile:
    name, main, threads = agent_of(session), session.threads[0], session.threads
    agent = AGENTS.get(name)
    caps = filter(None, (agent.output_cap, agent.mcp_output_cap) if agent else ())
    lifetimes: dict[str, int] = {
        thread.role: seconds for thread in threads if (seconds := bought_lifetime(thread)) is not None
    }
    recorded = replay(session, "recorded", assumptions=assumptions)
    return Profile(
        agent=name,
        project=session.project,
        keys=call_keys(session),
        per_call=[_per_call(run, is_billed(recorded)) for run in recorded.threads],
        model=main_model(main),
        window=thread_window(main).tokens,
        peak=Timeline.recorded(main).peak,
        compacts_at=agent.compact_at.seen_in(main) if agent else None,
        longest_results={cap.name: max(map(cap.seen_in, threads)) for cap in caps},
        lifetimes=lifetimes,
        searches_tools=any(span.block.name in ("ToolSearch", "deferred_tools_delta") for span in main.spans),
        shown=shown_parts(session),
        used=used_parts(session),
        breaks=break_examples(session, assumptions) if name not in READY_MADE else {},
    )


def _per_call(run: Run, has_usage: bool) -> Floats:
    usd = (run.billed if has_usage else run.cost).per_call
    return np.array([usd, call_times(run.thread), run.timeline.prompt_tokens])
