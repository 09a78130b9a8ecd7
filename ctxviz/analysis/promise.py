"""For a log that was made under a policy: what a replay of that policy promises, beside the bill."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ctxviz.analysis.assumptions import Assumptions, per_assumptions
from ctxviz.analysis.cost import billed_cost, modelled_cost
from ctxviz.analysis.run import Run, policy_problem
from ctxviz.engine import Policy
from ctxviz.model import Thread


class Promise(NamedTuple):
    """Both costs are of the same calls: those with usage and a price. Without any, they are None."""

    policies: tuple[str, ...]
    calls: int
    promised_cost_usd: float | None
    billed_cost_usd: float | None

    @property
    def gap(self) -> float | None:
        """By how much the bill exceeds the promise, as a share of the promise."""
        return (self.billed_cost_usd or 0) / self.promised_cost_usd - 1 if self.promised_cost_usd else None


def promise_of(runs: Iterable[Run]) -> Promise | None:
    """Over the threads that ran under a policy. None if none did."""
    found = (_promise(run.thread, run.assumptions.only_prices) for run in runs if run.thread.policy)
    if not (parts := list(filter(None, found))):
        return None
    policies = tuple(dict.fromkeys(name for part in parts for name in part.policies))
    if not (n_calls := sum(part.calls for part in parts)):
        return Promise(policies, 0, None, None)
    promised = sum(part.promised_cost_usd or 0 for part in parts)
    return Promise(policies, n_calls, promised, sum(part.billed_cost_usd or 0 for part in parts))


@per_assumptions
def _promise(thread: Thread, prices: Assumptions) -> Promise | None:
    from ctxviz.live.rerun import rerun  # Few logs need it.

    if policy_problem(thread):
        return None
    policy = Policy.from_toml(thread.policy)
    # A summariser's calls are not in this bill.
    cost = modelled_cost(rerun(thread, policy), prices)
    costs = np.array([cost.per_call - cost.extra, billed_cost(thread, prices).per_call])
    known = costs[:, np.isfinite(costs).all(axis=0)]
    return Promise((policy.name,), known.shape[1], *known.sum(axis=1).tolist())
