"""A thread or a session under one policy, with cost beside loss."""

from dataclasses import dataclass
from functools import cached_property
from math import isclose
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from ctxviz.analysis.assumptions import AS_RECORDED, Assumptions
from ctxviz.analysis.cache import CacheUse, simulate_cache
from ctxviz.analysis.cache.markers import lacks_markers
from ctxviz.analysis.cost import Cost, billed_cost, modelled_cost, stated_usd
from ctxviz.analysis.faults import FaultCounts, count_faults
from ctxviz.analysis.pricing import unpriced_tiers
from ctxviz.analysis.totals import Totals
from ctxviz.analysis.wording import dollars
from ctxviz.engine import DEFAULT_POLICY, Budget, Policy, budget_for, replay_thread
from ctxviz.engine.feed import Embed
from ctxviz.model import PolicyError, Session, Thread, Timeline
from ctxviz.model.columns import call_models

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One thread's timeline under a policy. Each figure is worked out when it is first asked for."""

    timeline: Timeline
    policy: Policy
    assumptions: Assumptions = AS_RECORDED

    def __post_init__(self) -> None:
        # Run live, a policy places cache markers, so that is what it would cost.
        adds_markers = not self.timeline.is_recording and lacks_markers(self.thread)
        if adds_markers != self.assumptions.adds_markers:
            object.__setattr__(self, "assumptions", replace(self.assumptions, adds_markers=adds_markers))

    @classmethod
    def of(
        cls,
        thread: Thread,
        policy: Policy,
        assumptions: Assumptions = AS_RECORDED,
        embed: Embed | None = None,
    ) -> "Run":
        return cls(replay_thread(thread, policy, assumptions.cache, embed=embed), policy, assumptions)

    @property
    def thread(self) -> Thread:
        return self.timeline.thread

    @cached_property
    def budget(self) -> Budget:
        return budget_for(self.thread, self.policy)

    @property
    def fill(self) -> float:
        """The largest prompt, as a share of the window."""
        return self.timeline.peak / self.budget.window

    @property
    def cache(self) -> CacheUse:
        return simulate_cache(self.timeline, self.assumptions)

    @property
    def cost(self) -> Cost:
        return modelled_cost(self.timeline, self.assumptions)

    @property
    def billed(self) -> Cost:
        """What really happened, so no what-if applies."""
        return billed_cost(self.thread, self.assumptions.only_prices)

    @property
    def faults(self) -> FaultCounts:
        return count_faults(self.timeline)

    @property
    def totals(self) -> Totals:
        # Not kept, since a run and its totals would then hold each other until the collector came.
        return Totals.of(self)


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """Every thread of a session under one policy. It assumes that the agent would have acted the same.

    `totals` has the figures over all threads, and `threads` has a `Run` with per-call arrays for each.
    `calls`, `blocks` and `breaks` are DataFrames, in which calls count from 1 and secrets are masked.
    """

    session: Session
    policy: Policy
    assumptions: Assumptions
    threads: tuple[Run, ...]

    @cached_property
    def totals(self) -> Totals:
        return Totals.over([run.totals for run in self.threads])

    @cached_property
    def recorded(self) -> "Replay":
        """The recording under the same model of cache and cost: what a replay is to be compared with."""
        return replay(self.session, as_recorded(self.policy), assumptions=self.assumptions)

    @property
    def baseline(self) -> "Replay":
        """`recorded`, unless this is itself the recording, perhaps held to a window of the user's."""
        return self if self.policy.as_recorded else self.recorded

    @cached_property
    def calls(self) -> "DataFrame":
        """A row for each call, with its figures. `attrs["basis"]` says where each comes from."""
        from ctxviz.report.frames import calls_frame

        return calls_frame(self)

    @cached_property
    def blocks(self) -> "DataFrame":
        """A row for each stay of a block in the prompt, with its estimated size and modelled cost."""
        from ctxviz.report.frames import blocks_frame

        return blocks_frame(self)

    @cached_property
    def breaks(self) -> "DataFrame":
        """A row for each cache break but the minor ones."""
        from ctxviz.report.frames import breaks_frame

        return breaks_frame(self)

    @property
    def price_basis(self) -> str:
        """Whose prices the billed cost is at."""
        is_own = {bool(self.assumptions.price_for(model)) for model in self._models}
        return (
            "list prices"
            if not any(is_own)
            else "your prices"
            if all(is_own)
            else "your prices and list prices"
        )

    @property
    def warnings(self) -> list[str]:
        """The log's, and those about prices: a stated cost that differs, a missing tier, an unused price."""
        models = {*self._models, *filter(None, [self.assumptions.model])}
        used = set(map(self.assumptions.price_for, models))
        problems = {policy_problem(thread) for thread in self.session.threads if thread.policy} - {""}
        return [*self.session.warnings, *sorted(problems), *self._disputed_cost(), *self._missing_tiers()] + [
            f"the price for {price.model!r} is not used: no call goes to that model"
            if price.model
            else "the price with no model is not used: to replace a listed price, write MODEL=IN,OUT"
            for price in self.assumptions.prices
            if price not in used
        ]

    def _missing_tiers(self) -> list[str]:
        return [
            f"no price is known for {model!r} in the {tier!r} tier, so its standard price is used"
            for model, tier in sorted({each for run in self.threads for each in unpriced_tiers(run.thread)})
        ]

    def _disputed_cost(self) -> list[str]:
        pairs = [(stated_usd(run.thread), run) for run in self.threads]
        costs = [
            np.array([usd, run.billed.per_call])[:, np.isfinite(usd)]
            for usd, run in pairs
            if np.isfinite(usd).any()
        ]
        stated, billed = np.hstack(costs).sum(axis=1) if costs else (0.0, 0.0)
        # With a call that has no billed cost, there is nothing to compare.
        if np.isnan(billed) or isclose(stated, billed, rel_tol=0.01, abs_tol=0.0005):
            return []
        ours = f"their usage comes to {dollars(billed)} at {self.price_basis}"
        return [f"the log states that its calls cost {dollars(stated)}, and {ours}"]

    @cached_property
    def _models(self) -> set[str]:
        return {model for thread in self.session.threads for model in call_models(thread).names}

    def _repr_html_(self) -> str:
        from ctxviz.report.notebook import replay_html

        return replay_html(self)

    def __repr__(self) -> str:
        return f"<Replay of {self.session.name!r} under {self.policy.name!r}: {self.totals}>"


def policy_problem(thread: Thread) -> str:
    """Why the policy that the thread ran under cannot be read, as when a newer ctxviz wrote it."""
    try:
        Policy.from_toml(thread.policy, "the log's policy")
    except PolicyError as error:
        return f"{error}; its promise is not shown"
    return ""


def as_recorded(policy: Policy) -> Policy:
    """The recording in its own window, with that policy's rules."""
    return Policy.preset("recorded").replace(rules=policy.rules, ratios=policy.ratios)


def replay(
    session: Session,
    policy: Policy | str = DEFAULT_POLICY,
    *,
    assumptions: Assumptions = AS_RECORDED,
    embed: Embed | None = None,
) -> Replay:
    """Run a session through a policy, which may be given as a preset's name or a file's path.

    `assumptions` holds your own prices and what-ifs about the cache. `embed` turns texts into vectors,
    for the stages that rank by relevance.
    """
    chosen = Policy.find(policy) if isinstance(policy, str) else policy
    runs = tuple(Run.of(thread, chosen, assumptions, embed) for thread in session.threads)
    return Replay(session, chosen, assumptions, runs)
