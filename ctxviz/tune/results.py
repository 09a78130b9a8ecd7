"""What a search found, how its points compare, and that in words."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, structs

from ctxviz.analysis.totals import Totals
from ctxviz.analysis.wording import counted, dollars, percent, short_tokens
from ctxviz.engine import Policy
from ctxviz.engine.stages import Evict
from ctxviz.engine.stages.base import Stage
from ctxviz.report.verdicts import COUNTS_MARKERS, cost_change

WORTHWHILE_SAVING = 0.005
"""A policy with as many faults has to save this share of the cost to win."""
_ROUNDING = 1e-12


class Point(NamedTuple):
    name: str
    policy: Policy | None
    """None for the hindsight baseline, which cannot be run."""
    totals: Totals
    """Summed over the sessions that were tuned on."""
    held_out: Totals | None = None
    """Summed over the sessions that had no say in the search."""


class Tuning(Struct, frozen=True):
    """Costs are modelled, and faults are the upper end where a modelled summary leaves them open."""

    points: list[Point]
    """Every policy tried that keeps the user's reserve, pins and rules, and window if one is set."""
    frontier: list[Point]
    """Those that can run and that no other beats on both cost and faults, cheapest first."""
    first_choice: Point | None
    """The best on the sessions tuned on. Its held-out totals are an independent test."""
    winner: Point | None
    """The first choice or, if that is worse than `beat` on the held-out sessions, the best that is not."""
    beat: Point
    """What the others are compared with: a policy, or the recording held to the user's window."""
    fault_limit: float | None
    """Against the recording: the share of calls that may gain a fault. None against a policy."""
    recording: Point
    presets: list[Point]
    hindsight: Point
    tuned_on: list[str]
    held_out: list[str]
    """The sessions' names."""
    refused: list[str]
    """Why each log that gave nothing was left out."""
    seed: int
    is_cut_short: bool
    """If the time limit ended the search, another run may end elsewhere."""
    adds_markers: bool
    """Whether the policies' costs count cache markers that `beat`, being a recording, lacks."""

    @property
    def carries_over(self) -> bool | None:
        """Whether the first choice is no worse on the held-out sessions. None if either is missing."""
        if not (self.first_choice and self.held_out):
            return None
        return holds_up(self.first_choice, self.beat, self.fault_limit)


def is_within(totals: Totals, limits: Totals) -> bool:
    """Whether it can run, with no more overflows and no more user text lost."""
    return bool(
        totals.can_run
        and totals.overflow_calls <= limits.overflow_calls
        and totals.user_text_lost <= limits.user_text_lost + _ROUNDING
    )


def is_no_worse(totals: Totals, other: Totals, fault_limit: float | None = None) -> bool:
    """With a `fault_limit`, that share of the calls may gain a fault.

    The cost of what cannot run is not on offer, so it sets no bound. Without a limit, nor do its losses.
    """
    if not other.can_run and fault_limit is None:
        return bool(totals.can_run)
    costs_no_more = totals.comparable_cost <= other.comparable_cost
    costs_no_more &= (totals.modelled_cost_usd or 0) <= (other.modelled_cost_usd or 0)
    return (
        is_within(totals, other)
        and totals.fault_calls - other.fault_calls <= (fault_limit or 0) * other.calls + _ROUNDING
        and (costs_no_more or not other.can_run)
    )


def beats(totals: Totals, other: Totals, fault_limit: float | None = None) -> bool:
    saves = totals.comparable_cost < other.comparable_cost * (1 - WORTHWHILE_SAVING)
    return is_no_worse(totals, other, fault_limit) and (
        saves or totals.fault_calls < other.fault_calls or not other.can_run
    )


def holds_up(point: Point, beat: Point, fault_limit: float | None = None) -> bool:
    """Whether it is no worse on the held-out sessions, if there are any."""
    if point.held_out is None or beat.held_out is None:
        return True
    if beat.totals.can_run:
        return is_no_worse(point.held_out, beat.held_out, fault_limit)
    return is_no_worse(point.held_out, beat.held_out.plain(can_run=False), fault_limit)


def winner_of(points: Iterable[Point], beat: Totals, fault_limit: float | None = None) -> Point | None:
    """The lowest cost within a `fault_limit`; without one, the fewest faults. Then the fewest stages."""
    winners = [point for point in points if beats(point.totals, beat, fault_limit)]
    if fault_limit is not None:
        return min(winners, key=_by_cost, default=None)
    if not beat.can_run:
        winners = [
            point for point in winners if point.totals.comparable_cost <= beat.comparable_cost
        ] or winners
    return min(winners, key=lambda point: (point.totals.fault_calls, *_by_cost(point)), default=None)


def frontier_of(points: Iterable[Point]) -> list[Point]:
    frontier: list[Point] = []
    for point in sorted(points, key=_by_cost):
        totals = point.totals
        if totals.can_run and (not frontier or totals.fault_calls < frontier[-1].totals.fault_calls):
            frontier.append(point)
    return frontier


def _by_cost(point: Point) -> tuple[float, int, int]:
    return (
        point.totals.comparable_cost,
        point.totals.fault_calls,
        len(point.policy.stages) if point.policy else 0,
    )


def verdict(tuning: Tuning) -> str:
    outcome = _outcome(tuning)
    return f"{outcome} {COUNTS_MARKERS}" if tuning.winner and tuning.adds_markers else outcome


def _outcome(tuning: Tuning) -> str:
    beat = tuning.beat.totals
    if tuning.winner is None and tuning.first_choice:
        return "Nothing beats what you have on both the sessions tuned on and those held out."
    if tuning.winner is None and not tuning.frontier:
        return "No policy can run in this window: the blocks that must stay do not fit."
    if tuning.fault_limit is not None:
        return _verdict_within_limit(tuning, tuning.fault_limit)
    if tuning.winner is None:
        return (
            "Nothing beats what you have: no policy tried has fewer faults or a lower cost "
            "without more cost, faults, overflows or lost user text."
        )
    opening = (
        "The best policy found" if beat.can_run else "The policy to beat cannot run. The best one that can"
    )
    return f"{opening} has {_against(tuning.winner.totals, beat)}."


def caveats(tuning: Tuning) -> list[str]:
    """How far the result can be trusted."""
    notes = []
    if not tuning.held_out:
        what = "one session" if len(tuning.tuned_on) == 1 else "forks of one session"
        notes.append(f"Tuned on {what}, so the result may not carry over to others.")
    elif (first := tuning.first_choice) and first.held_out and (beat := tuning.beat.held_out):
        where = f"On {counted(len(tuning.held_out), 'session')} held out of the search"
        outcome = _against(first.held_out, beat) + _shortfall(first.held_out, beat)
        if tuning.carries_over:
            notes.append(f"{where}, it has {outcome}.")
        else:
            notes.append(f"{where}, the search's first choice has {outcome}, so it was passed over.")
        if tuning.winner and not tuning.carries_over:
            notes.append(
                "This is the best that also holds there, so its held-out figures are no independent test."
            )
    if tuning.is_cut_short:
        notes.append("The time limit cut the search short, so another run may give another result.")
    return notes


def cost_text(totals: Totals) -> str:
    """The figure that the search compares."""
    return (
        f"{short_tokens(totals.relative_cost)} tok"
        if not totals.compares_in_dollars
        else dollars(totals.modelled_cost_usd)
    )


def describe(policy: Policy) -> str:
    """Its window if it has one, and its stages with the settings that are not defaults."""
    parts = [f"window {policy.window:,}"] if policy.window else []
    parts += list(map(_stage_text, policy.stages)) or ["no stages"]
    if any(isinstance(stage, Evict) for stage in policy.stages):
        parts.append(f"ratios {policy.ratios}")
    return ", ".join(parts)


def _verdict_within_limit(tuning: Tuning, fault_limit: float) -> str:
    beat = tuning.beat.totals
    limits = f"adds faults to at most {100 * fault_limit:g}% of calls and loses no more user text"
    if tuning.winner:
        outcome = _against(tuning.winner.totals, beat)
        return (
            f"Against the recording, the best policy found has {outcome}. It is the cheapest that {limits}."
        )
    if beat.can_run:
        return f"Nothing beats what you have: no policy tried that {limits} costs less than the recording."
    fewest = tuning.frontier[-1].totals.fault_calls
    return (
        f"The recording does not fit this window, and no policy tried that does {limits}. "
        f"The fewest fault calls were {fewest:,} of {beat.calls:,}."
    )


def _stage_text(stage: Stage) -> str:
    fields = [field for field in structs.fields(stage) if getattr(stage, field.name) != field.default]
    settings = " ".join(f"{field.name}={getattr(stage, field.name)}" for field in fields)
    return f"{stage.stage_name()}({settings})" if settings else stage.stage_name()


def _against(totals: Totals, beat: Totals) -> str:
    change = cost_change(beat, totals)
    cost = (
        f"{percent(abs(change))} {'more' if change > 0 else 'less'}" if abs(change) >= 0.0005 else "the same"
    )
    return (
        f"{counted(totals.fault_calls, 'fault call')} against {beat.fault_calls:,}, at {cost} modelled cost"
    )


def _shortfall(totals: Totals, beat: Totals) -> str:
    worse = {
        ", and cannot run": not totals.can_run,
        ", with more overflows": totals.overflow_calls > beat.overflow_calls,
        ", with more user text lost": totals.user_text_lost > beat.user_text_lost,
    }
    return "".join(text for text, applies in worse.items() if applies)
