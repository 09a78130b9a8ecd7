"""The two kinds of prompt cache, simulated over successive requests to one model."""

from bisect import bisect_left
from itertools import islice
from typing import NamedTuple

import numpy as np

from ctxviz.model import Flags, Floats, Ints
from ctxviz.providers.rules import HOUR, CacheRules


class Markers(NamedTuple):
    """Each array has one value per cache marker, by request and then in prompt order."""

    request: Ints
    tokens: Ints
    """Up to and including the marked block."""
    position: Ints
    """The marked block's number, as the lookback counts blocks."""
    lifetime: Ints


class Requests(NamedTuple):
    """Successive requests to one model. Each array has one value per request."""

    tokens: Ints
    """The part of the prompt that may be cached."""
    intact: Ints
    """How many leading tokens are as in the previous request."""
    idle: Floats
    """Seconds since the previous request."""
    lifetime: Ints
    warm: Ints
    """Leading tokens that something other than these requests has cached."""
    limit: Ints
    """The most that can be read, whatever the cache holds."""


class Served(NamedTuple):
    read: Ints
    written: Ints
    written_1h: Ints
    stored: Ints
    """What the next request could read if it only added to this one."""


def simulate_breakpoints(rules: CacheRules, requests: Requests, markers: Markers) -> Served:
    is_long_enough = markers.tokens >= max(rules.minimum_tokens, 1)
    markers = Markers(*(column[is_long_enough] for column in markers))
    ends, ends_1h = np.zeros((2, len(requests.tokens)), np.int64)
    np.maximum.at(ends, markers.request, markers.tokens)
    np.maximum.at(ends_1h, markers.request, markers.tokens * (markers.lifetime >= HOUR))
    hits = _hits(requests, markers, rules.lookback or np.inf) if len(markers.request) else 0
    read = np.minimum(np.maximum(hits, requests.warm), np.minimum(requests.limit, ends))
    return Served(read, ends - read, np.maximum(ends_1h - read, 0), ends)


def _hits(requests: Requests, markers: Markers, lookback: float) -> Ints:
    """Per request: the longest cached prefix that its markers find.

    Every entry is a prefix of the latest prompt, so the cache is a sorted list of markers.
    """
    counts = np.bincount(markers.request, minlength=len(requests.tokens))
    stops, shortest_life = counts.cumsum(), markers.lifetime.min()
    table = np.array(markers[1:])
    lasts = table.take(stops - 1, axis=1)
    is_routine = _only_moves_on(requests, markers, counts, lookback) & (requests.idle <= shortest_life)
    hits = np.append(0, lasts[0, :-1]) * is_routine

    others = np.flatnonzero(~is_routine)
    last_markers = zip(*lasts[:, is_routine].tolist(), strict=True)
    other_markers = zip(*table[:, ~is_routine[markers.request]].tolist(), strict=True)
    entries: list[tuple[int, ...]] = []
    previous = -1
    columns = (others, requests.intact[others], requests.idle[others], counts[others])
    for request, intact, idle, count in zip(*(column.tolist() for column in columns), strict=True):
        entries += islice(last_markers, request - previous - 1)
        del entries[bisect_left(entries, (intact + 1,)) :]
        if idle > shortest_life:
            entries = [entry for entry in entries if entry[2] >= idle]
        hits[request], previous = _serve(entries, list(islice(other_markers, count)), lookback), request
    return np.asarray(hits)


def _only_moves_on(requests: Requests, markers: Markers, counts: Ints, lookback: float) -> Flags:
    """Per request: whether it just moves its last marker a little past the entry that the one before wrote.

    Most requests do. Such a request reads that entry and adds one, so it needs no search.
    """
    lasts = counts.cumsum() - 1
    ends, positions = markers.tokens[lasts], markers.position[lasts]
    is_alone = (counts == 1) | (markers.tokens.take(lasts - 1, mode="clip") < ends)
    wrote_entry = (counts > 0) & (ends > requests.intact) & is_alone
    moves_on = np.zeros(len(counts), np.bool_)
    moves_on[1:] = wrote_entry[:-1] & (requests.intact[1:] >= ends[:-1]) & (counts[1:] == counts[:-1])
    moves_on[1:] &= (np.diff(ends) > 0) & (np.diff(positions) < lookback)
    before = np.arange(len(markers.request)) - counts[markers.request]
    has_changed = (markers.tokens != markers.tokens[before]) | (markers.lifetime != markers.lifetime[before])
    has_changed[lasts] = False
    moves_on[markers.request[has_changed]] = False
    return moves_on


def _serve(entries: list[tuple[int, ...]], markers: list[tuple[int, ...]], lookback: float) -> int:
    """Adds one request's entries to the cache, and returns the tokens that it found there."""
    hit = just_written = 0
    # Last marker first, so that none finds what this same request writes.
    for marker in reversed(markers):
        tokens, position, life = marker
        place = bisect_left(entries, (tokens + 1,))
        found = entries[place - 1] if place else (0, 0, 0)
        if not hit and position - found[1] < lookback and tokens != just_written:
            hit = found[0]
        just_written = tokens
        if found[0] < tokens:
            entries.insert(place, marker)
        elif found[2] < life:
            entries[place - 1] = marker
    return hit


def simulate_longest_prefix(rules: CacheRules, requests: Requests) -> Served:
    def whole_steps(tokens: Ints) -> Ints:
        return np.where(tokens >= rules.minimum_tokens, tokens - tokens % rules.step_tokens, 0)

    stored = whole_steps(requests.tokens)
    held = np.zeros_like(stored)
    is_alive = requests.idle[1:] <= requests.lifetime[:-1]
    held[1:] = np.minimum(stored[:-1], whole_steps(requests.intact[1:])) * is_alive
    read = np.minimum(np.maximum(held, requests.warm), np.minimum(requests.limit, requests.tokens))
    return Served(read, np.zeros_like(read), np.zeros_like(read), stored)
