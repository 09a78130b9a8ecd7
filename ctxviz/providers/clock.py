"""Which cache each call uses, and when that cache is cold.

The engine, a live agent, the prices and the diagnosis of breaks all go by this one clock.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ctxviz.model import Call, Flags, Floats, Ints, Thread, memoized, read_only
from ctxviz.model.columns import call_models, call_times, reported_usage
from ctxviz.model.memo import per_call
from ctxviz.providers.models import cache_name
from ctxviz.providers.rules import HOUR, CacheRules, cache_rules

_IN_MEMORY_SECONDS = 600
"""OpenAI's lifetime for a request that turns extended retention off."""
_WHAT_IFS_KEPT = 8
_kind_of_cache = attrgetter("provider", "style", "lifetime_seconds")


class CacheWhatIf(NamedTuple):
    """A cache that is supposed in place of the recorded one. `Assumptions` describes the fields."""

    lifetime_seconds: int | None = None
    model: str = ""
    no_cache: bool = False
    adds_markers: bool = False


RECORDED_CACHE = CacheWhatIf()


class Lane(NamedTuple):
    """The calls that share a cache: each model has its own on each cloud."""

    rules: CacheRules
    calls: Ints
    is_as_recorded: bool = True
    """The recording's markers and lifetimes hold, as they don't in another kind of cache."""
    charges_writes: bool = True


class CacheState(NamedTuple):
    """What a policy can know of the cache just before a call."""

    warm_from: int
    """The earlier call whose prompt is still cached, or -1 if the cache is cold."""
    read_multiplier: float
    write_multiplier: float
    """Both are multiples of the input price."""


class Clock(NamedTuple):
    """Each array has one value per call."""

    lanes: list[Lane]
    """A call that had no cache, or did not ask for one, is in none."""
    unasked: list[Lane]
    """Calls that did not ask for their model's cache. They pay full price, but a policy times them
    as if they had asked, because a live agent's policy cannot tell either."""
    is_switch: Flags
    """The call goes to another model, or cloud, than the call just before."""
    lifetimes: Ints
    """Seconds for which what the call writes stays cached."""
    previous: Ints
    """The last earlier call of its lane, or -1."""
    idle: Floats
    """Seconds since that call; 0 if that is unknown."""
    is_expired: Flags

    @property
    def warm_from(self) -> Ints:
        """The earlier call whose prompt is still cached, or -1 if the cache is cold."""
        return np.where(self.is_expired, -1, self.previous)

    def states(self) -> list[CacheState]:
        # Without a cache, a token costs the same whether or not it was sent before.
        read, write = np.ones((2, len(self.previous)))
        for rules, calls, *_ in (*self.lanes, *self.unasked):
            read[calls], write[calls] = rules.read_multiplier, rules.write_multiplier
            write[calls[1:][self.lifetimes[calls[:-1]] >= HOUR]] = rules.hour_write_multiplier
        return list(map(CacheState, self.warm_from.tolist(), read.tolist(), write.tolist()))


def cache_clock(thread: Thread, what_if: CacheWhatIf = RECORDED_CACHE) -> Clock:
    """The clock of a recorded thread."""
    return _clocks(thread)(what_if)


def live_states(
    model: str, first: int, times: Sequence[float | None], hour_from: int | None
) -> list[CacheState]:
    """The states of a live agent's calls from number `first` on.

    `times` start with the call before those, if there is one. The cache waits an hour for the
    calls from `hour_from` on.
    """
    rules, start = cache_rules(model), max(first - 1, 0)
    calls = np.arange(len(times))
    lanes = [] if rules.style == "none" else [Lane(rules, calls)]
    lifetimes = np.full(len(times), rules.lifetime_seconds)
    if hour_from is not None:
        lifetimes[start + calls + 1 >= hour_from] = HOUR
    is_switch = np.zeros(len(times), np.bool_)
    states = _timed(lanes, [], is_switch, np.array(times, np.float64), lifetimes).states()[first - start :]
    return [
        state._replace(warm_from=state.warm_from + start) if state.warm_from >= 0 else state
        for state in states
    ]


def _timed(lanes: list[Lane], unasked: list[Lane], is_switch: Flags, times: Floats, lifetimes: Ints) -> Clock:
    previous = np.full(len(times), -1)
    for lane in (*lanes, *unasked):
        previous[lane.calls[1:]] = lane.calls[:-1]
    idle = np.where(previous >= 0, np.fmax(times - times[previous], 0), 0)
    return read_only(Clock(lanes, unasked, is_switch, lifetimes, previous, idle, idle > lifetimes[previous]))


@memoized
def _clocks(thread: Thread) -> Callable[[CacheWhatIf], Clock]:
    return lru_cache(_WHAT_IFS_KEPT)(partial(_clock, _Requests(thread)))


class _Requests:
    """What each recorded call says about its cache, as columns. NaN is a figure that the log lacks."""

    def __init__(self, thread: Thread) -> None:
        usage = reported_usage(thread)
        self.models, self.model = call_models(thread)
        self.time, self.has_usage = call_times(thread), usage.is_reported
        self.read, self.written, self.written_1h = usage.cache_read, usage.cache_write, usage.cache_write_1h
        self.marked_seconds = _marked_seconds(thread)
        self.lifetimes = self._lifetimes(thread)

    def grouped(self, group_of: Callable[[str], object]) -> list[Ints]:
        """The calls whose models fall in each group."""
        numbers: dict[object, int] = {}
        by_model = [numbers.setdefault(group_of(model), len(numbers)) for model in self.models]
        groups = np.array(by_model, np.int64)[self.model]
        return [np.flatnonzero(groups == number) for number in numbers.values()]

    def model_of(self, group: Ints) -> str:
        return self.models[int(self.model[group[0]])]

    def _lifetimes(self, thread: Thread) -> Ints:
        lifetimes = np.zeros(len(thread.calls), np.int64)
        for group in self.grouped(lambda model: _kind_of_cache(cache_rules(model))):
            rules = cache_rules(self.model_of(group))
            if rules.style == "breakpoints":
                lifetimes[group] = self._marked_lifetimes(group, rules.lifetime_seconds)
            else:
                is_short = _is_in_memory(thread)[group]
                lifetimes[group] = np.where(is_short, _IN_MEMORY_SECONDS, rules.lifetime_seconds)
        return lifetimes

    def _marked_lifetimes(self, group: Ints, usual: int) -> Floats:
        """As the markers or the reported writes show. A call that shows neither repeats the last that did."""
        written, written_1h, marked = self.written[group], self.written_1h[group], self.marked_seconds[group]
        by_usage = np.where(2 * written_1h > written, HOUR, usual) * ((written > 0) & (written_1h >= 0))
        shown = np.append(usual, np.where(marked > 0, marked, by_usage))
        return np.asarray(shown[np.maximum.accumulate(np.arange(len(shown)) * (shown > 0))][1:])


def _clock(requests: _Requests, what_if: CacheWhatIf) -> Clock:
    lanes, unasked, lifetimes = [], [], requests.lifetimes.copy()
    is_switch = np.zeros(len(lifetimes), np.bool_)
    for calls in requests.grouped(lambda model: cache_name(what_if.model or model)):
        is_switch[calls] = np.diff(calls, prepend=-1) > 1
        lane = _lane(requests, calls, what_if)
        if what_if.no_cache or lane.rules.style == "none":
            continue
        if what_if.adds_markers and lane.is_as_recorded and lane.rules.is_opt_in:
            lifetimes[calls] = (
                lifetimes[calls] if what_if.lifetime_seconds is None else what_if.lifetime_seconds
            )
            lanes.append(Lane(lane.rules, calls, is_as_recorded=False))
        elif what_if.lifetime_seconds is not None:
            # To ask for a lifetime is to ask for a cache, even where the recording used none.
            lifetimes[calls] = what_if.lifetime_seconds
            lanes.append(lane)
        elif not lane.is_as_recorded:
            lifetimes[calls] = lane.rules.lifetime_seconds
            lanes.append(lane)
        else:
            is_cached = _is_cached(requests, lane)
            lanes += [lane._replace(calls=calls[is_cached])] if is_cached.any() else []
            unasked.append(lane._replace(calls=calls[~is_cached]))
    return _timed(lanes, unasked, is_switch, requests.time, lifetimes)


def _lane(requests: _Requests, calls: Ints, what_if: CacheWhatIf) -> Lane:
    recorded = cache_rules(requests.model_of(calls))
    rules = cache_rules(what_if.model) if what_if.model else recorded
    if _kind_of_cache(recorded) != _kind_of_cache(rules):
        return Lane(rules, calls, is_as_recorded=False)
    # Where a log reports reads and never a write, the bill that it gives has no write fee either.
    charges_writes = (requests.written[calls] > 0).any() or not (requests.read[calls] > 0).any()
    return Lane(rules, calls, charges_writes=bool(charges_writes))


def _is_cached(requests: _Requests, lane: Lane) -> Flags:
    """Per call of the lane. A cache that must be asked for, or may not exist, is off if it is never used."""
    read, marked = requests.read[lane.calls], requests.marked_seconds[lane.calls]
    was_used = (read > 0) | (requests.written[lane.calls] > 0)
    is_in_use = was_used.any() or np.isnan(read).all()
    if not lane.rules.is_opt_in:
        return np.full(len(read), is_in_use or lane.rules.provider != "unknown")
    # Bare requests with no marker at all may have been logged before a client or gateway set them.
    is_bare = not (marked > 0).any() and not requests.has_usage[lane.calls].any()
    return np.asarray(is_bare | was_used | np.where(np.isnan(marked), is_in_use, marked > 0))


@per_call
def _marked_seconds(calls: Sequence[Call]) -> Floats:
    """The shortest lifetime among a call's markers; 0 if it has none, NaN if the log cannot show any."""
    seconds = np.full(len(calls), np.nan)
    marked = {index: call.markers for index, call in enumerate(calls) if call.markers is not None}
    seconds[list(marked)] = [min((life for _, life in markers), default=0) for markers in marked.values()]
    return seconds


@per_call
def _is_in_memory(calls: Sequence[Call]) -> Flags:
    retentions = (call.settings and call.setting("prompt_cache_retention") for call in calls)
    return np.array([retention in ("in_memory", "in-memory") for retention in retentions], np.bool_)
