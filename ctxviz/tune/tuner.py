"""Runs a search over sessions, round by round."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial

from ctxviz.analysis.assumptions import AS_RECORDED, Assumptions
from ctxviz.analysis.run import as_recorded
from ctxviz.engine import DEFAULT_POLICY, PRESETS, Policy
from ctxviz.model import CtxvizError
from ctxviz.readers import sources_of
from ctxviz.tune.executors import InlineExecutor
from ctxviz.tune.panel import Given, Job, Panel
from ctxviz.tune.results import Point, Tuning, frontier_of, holds_up, winner_of
from ctxviz.tune.search import Search

TIME_LIMIT = 120.0
TRIALS = 240
FAULT_LIMIT = 0.02
_ROUNDS = 5
_ROUND_SHARE, _LAST_ROUND_SHARE = 0.5, 0.8
"""The most of the time left that a round is planned to take, going by the pace of the one before."""


def tune(
    sessions_or_paths: Given | Iterable[Given],
    *,
    base: Policy | None = None,
    beat: Policy | None = None,
    fault_limit: float | None = None,
    assumptions: Assumptions = AS_RECORDED,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
    executor: Executor | None = None,
    progress: Callable[[float], object] | None = None,
    trials: int = TRIALS,
    model: str | None = None,
) -> Tuning:
    """Search for the cheapest policy that loses little more than the recording did.

    It may add faults to `fault_limit` of the calls, 0.02 by default, and lose no more user text.
    With `beat`, search instead for the fewest faults at no more cost than that policy.
    Every policy tried has the reserve, pins and rules of `base`, which is `beat` by default, and its
    window if it has one. Otherwise the window is searched too.
    Without an executor the work is done in this thread. `progress` is given the share done. The presets and
    the baselines are always replayed, whatever the time limit. `model` fills in calls that name none.
    """
    if seed < 0 or trials < 0 or not time_limit >= 0:
        raise CtxvizError("the seed, the number of trials and the time limit must be zero or more")
    if fault_limit is not None and beat:
        raise CtxvizError("a fault limit is against the recording, so it cannot go with a policy to beat")
    if fault_limit is not None and not 0 <= fault_limit <= 1:
        raise CtxvizError("the fault limit must be from 0% to 100% of the calls")
    limit = None if beat else FAULT_LIMIT if fault_limit is None else fault_limit
    started = time.time()
    deadline = started + time_limit
    base = (base or beat or Policy.preset(DEFAULT_POLICY)).replace(keeps_compactions=False)
    beat = beat.sized(beat.window or base.window) if beat else as_recorded(base).sized(base.window)
    panel = Panel(sources_of(sessions_or_paths), executor or InlineExecutor())
    shown = 0.0

    def report(round_number: int, share: float) -> None:
        nonlocal shown
        shown = max(shown, (round_number + share) / (_ROUNDS + 1))
        if progress:
            progress(shown)

    known = [as_recorded(base), beat, *(_preset(name, base) for name in PRESETS if name != "recorded")]
    *sums, best_possible = panel.open(Job(known, assumptions, model, hindsight=base), partial(report, 0))
    recording, rival, *presets = (Point(p.name, p, *pair) for p, pair in zip(known, sums, strict=True))
    points = [point for point in dict.fromkeys([rival, *presets]) if _keeps_settings(point.policy, base)]

    windows = None if base.window else panel.windows
    search, is_cut_short = Search(base, rival.totals, seed, limit, windows), False
    seconds_a_policy = (time.time() - started) / len(known)
    for number in range(_ROUNDS):
        started, wanted = time.time(), (trials + number) // _ROUNDS
        # A policy counts only once every session has had it, so a round that the deadline cuts is lost.
        spare = (deadline - started) * (_LAST_ROUND_SHARE if number == _ROUNDS - 1 else _ROUND_SHARE)
        count = wanted if wanted * seconds_a_policy < spare else int(max(spare, 0) / (seconds_a_policy or 1))
        is_cut_short |= count < wanted
        if not (policies := search.propose(points, count)):
            continue
        sums = panel.judge(Job(policies, assumptions, model, deadline), partial(report, number + 1))
        seconds_a_policy = (time.time() - started) / len(policies)
        points += [Point(p.name, p, *pair) for p, pair in zip(policies, sums, strict=False)]
        is_cut_short |= len(sums) < len(policies)
    report(_ROUNDS, 1.0)
    return Tuning(
        points=points,
        frontier=frontier_of(points),
        first_choice=winner_of(points, rival.totals, limit),
        winner=winner_of((point for point in points if holds_up(point, rival, limit)), rival.totals, limit),
        beat=rival,
        fault_limit=limit,
        recording=recording,
        presets=presets,
        hindsight=Point("hindsight", None, *best_possible),
        tuned_on=panel.tuned_names,
        held_out=panel.held_out_names,
        refused=panel.refused,
        seed=seed,
        is_cut_short=is_cut_short,
        adds_markers=beat.as_recorded and panel.lacks_markers,
    )


def _preset(name: str, base: Policy) -> Policy:
    """With the user's settings, except those that make the preset what it is."""
    return base.replace(name=name, **{"as_recorded": False, "stages": ()} | PRESETS[name].settings)


def _keeps_settings(policy: Policy | None, base: Policy) -> bool:
    def settings(of: Policy) -> object:
        return of.window, of.ratios.output, of.pin_task, of.rules, of.recall

    return policy is not None and not policy.as_recorded and settings(policy) == settings(base)
